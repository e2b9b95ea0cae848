"""Tell which of a script's model calls belong to which case. Where that is in doubt, a call belongs to none."""

import re
from bisect import bisect_left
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
    by_eval = {name: EvalActivity(own) for name, own in found.items()}
    # A case with no call of its own judges the others' answers, and so does one that carries on their conversation.
    are_separate = found.keys() == cases.keys() and not any(continued_tests(RunActivity(by_eval=by_eval)))
    if not are_separate or len(found) < 2:
        return {}
    # The first case may be blamed for a call that prepares all the others.
    first, *others = found
    return found if len(found[first]) <= min(len(found[name]) for name in others) else found | {first: []}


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
