"""Tell which of a script's model calls belong to which case. Where that is in doubt, a call belongs to none."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from causeval.relay.calls import Call
from causeval.suites.command.cases import ScriptCase
from causeval.suites.failures import COLOUR
from causeval.suites.watching.activity import EvalActivity, RunActivity
from causeval.suites.watching.conversations import continued_tests

CallsByCase = dict[str, list[Call]]

# The relay notes the end of a call a moment after the script has its reply.
_CLOCK_SLACK = 0.05


def calls_by_case(
    cases: Mapping[str, ScriptCase], calls: Sequence[Call], printed: Sequence[int], stdout: str
) -> CallsByCase:
    """`printed` gives for each call how many bytes of `stdout` had been written when it was made.

    A case with an empty list must always be live. With no case at all, every case must.
    """
    found = _by_printed_lines(cases, calls, printed, stdout) or _by_inputs(cases, calls)
    # A case with no call of its own judges the others' answers.
    is_whole = found.keys() == cases.keys()
    found = found if is_whole else _by_answers(cases, calls)
    by_eval = {name: EvalActivity(own) for name, own in found.items()}
    if len(found) < 2 or any(continued_tests(RunActivity(by_eval=by_eval))):
        return {}
    return found | {next(iter(found)): []} if is_whole and _may_prepare_others(*found.values()) else found


def _may_prepare_others(first: Sequence[Call], *others: Sequence[Call]) -> bool:
    """The first case is blamed for any call that serves them all. It then sends some prompt more often than they do."""

    def prompts(calls: Sequence[Call]) -> Counter[str]:
        return Counter("".join(text.text for text in call.request.of_kind("system")) for call in calls)

    return len(first) > min(map(len, others)) and not any(prompts(first) <= prompts(own) for own in others)


def _by_printed_lines(
    cases: Mapping[str, ScriptCase], calls: Sequence[Call], printed: Sequence[int], stdout: str
) -> CallsByCase:
    """A script that takes one case after another names each just before its calls, or just after them."""
    if not cases or any(later.started < call.started + call.seconds - _CLOCK_SLACK for call, later in pairwise(calls)):
        return {}
    names = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(cases, key=len, reverse=True)))})(?!\w)")
    named_at: dict[str, int] = {}
    for line in re.finditer(rb".+", stdout.encode()):
        for found in names.finditer(COLOUR.sub("", line[0].decode())):
            named_at.setdefault(found[0], line.start())
    # The calls before the first name, between each two names, and after the last.
    stretches: list[list[Call]] = [[] for _ in range(len(named_at) + 1)]
    positions = list(named_at.values())
    for size, call in zip(printed, calls, strict=True):
        stretches[bisect_left(positions, size)].append(call)
    own = stretches[:-1] if stretches[0] else stretches[1:]
    is_clear = len(named_at) == len(cases) and all(own) and not (stretches[0] and stretches[-1])
    return dict(zip(named_at, own, strict=True)) if is_clear else {}


def _by_inputs(cases: Mapping[str, ScriptCase], calls: Sequence[Call]) -> CallsByCase:
    found: CallsByCase = {}
    inputs = {name: (case.input or name).strip() for name, case in cases.items()}
    for call in calls:
        asked = [text.text.strip() for text in call.request.of_kind("user")]
        owners = [name for name, text in inputs.items() if text in asked]
        # A short name may occur in any text by chance.
        owners = owners or [name for name, text in inputs.items() if " " in text and text in "\n".join(asked)]
        if len(owners) == 1:
            found.setdefault(owners[0], []).append(call)
    return found


def _by_answers(cases: Mapping[str, ScriptCase], calls: Sequence[Call]) -> CallsByCase:
    """The call whose reply a case reports as its answer. Cases with the same answer get all the calls that gave it."""
    answers = {name: (case.output or "").strip() for name, case in cases.items()}
    by_reply = defaultdict(list)
    for call in calls:
        by_reply[call.reply.text.strip() if call.reply else ""].append(call)
    is_clear = all(answer and len(by_reply[answer]) == count for answer, count in Counter(answers.values()).items())
    return {name: by_reply[answer] for name, answer in answers.items()} if is_clear else {}
