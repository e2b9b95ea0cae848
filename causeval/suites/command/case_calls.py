"""Tell which of a script's model calls belong to which case. Where that is in doubt, a call belongs to none."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from causeval.relay.calls import Call
from causeval.suites.command.cases import ScriptCase
from causeval.suites.failures import COLOUR
from causeval.suites.watching.activity import EvalActivity, RunActivity
from causeval.suites.watching.conversations import continued_tests

# The relay notes a call's end a moment after the script has its reply, so calls may seem to overlap by this many
# seconds.
_CLOCK_SLACK = 0.05


@dataclass(frozen=True)
class CaseCalls:
    by_case: Mapping[str, Sequence[Call]] = field(default_factory=dict)
    """Each case's calls, in the order in which the cases began.

    A case with an empty list always calls the real model. If there are no entries, every case does.
    """
    is_one_conversation: bool = False
    """Whether requests hold the turns of earlier cases, as they do when an agent keeps its history."""

    def apart_from(self, wanted: Sequence[str]) -> dict[str, Sequence[Call]]:
        """The cases, with their calls, on whose replies no wanted case depends."""
        names = list(self.by_case)
        if not self.by_case.keys() >= set(wanted):
            return {}
        if self.is_one_conversation:
            wanted = names[: max(map(names.index, wanted), default=-1) + 1]
        # Cases that gave the same answer share their calls.
        live = {id(call) for name in wanted for call in self.by_case[name]}
        return {name: calls for name, calls in self.by_case.items() if calls and live.isdisjoint(map(id, calls))}


def calls_by_case(
    cases: Mapping[str, ScriptCase], calls: Sequence[Call], printed: Sequence[int], stdout: str
) -> CaseCalls:
    """Assign the calls to cases. `printed` gives, for each call, how many bytes of `stdout` came before it."""
    found = _by_printed_lines(cases, calls, printed, stdout) or _by_inputs(cases, calls)
    # A case with no call of its own may be judging the others' answers, so the assignment must cover every case.
    is_whole = found.keys() == cases.keys()
    found = found if is_whole else _by_answers(cases, calls)
    found = dict(sorted(found.items(), key=lambda pair: pair[1][0].started))
    is_one_conversation = _is_one_conversation(found) or _has_history_elsewhere(cases, found, calls)
    # A conversation can be split only between cases that run strictly one after another.
    if len(found) < 2 or (is_one_conversation and _overlap([call for own in found.values() for call in own])):
        return CaseCalls()
    if is_whole and _may_prepare_others(*found.values()):
        found[next(iter(found))] = []
    return CaseCalls(found, is_one_conversation)


def _is_one_conversation(found: Mapping[str, list[Call]]) -> bool:
    """Whether later cases are sent earlier cases' turns, within one text or as turns of any agent's request."""
    earlier: set[tuple[str, str]] = set()
    for calls in found.values():
        turns = ([text.text.strip() for text in call.request.of_kind("user", "assistant")] for call in calls)
        if any(not earlier.isdisjoint(pairwise(texts)) for texts in turns):
            return True
        for call in calls:
            if call.reply and (questions := call.request.of_kind("user")):
                earlier.add((questions[-1].text.strip(), call.reply.text.strip()))
    return any(continued_tests(RunActivity(by_eval={name: EvalActivity(calls) for name, calls in found.items()})))


def _has_history_elsewhere(
    cases: Mapping[str, ScriptCase], found: Mapping[str, list[Call]], calls: Sequence[Call]
) -> bool:
    """Whether a call that belongs to no case holds one case's question and answer, and another's question.

    An application may show its history only to a router, or to a call that rewrites a follow-up question.
    """
    answers = defaultdict(set)
    for name, own in found.items():
        for call in own:
            asked = [text.text for text in call.request.of_kind("user")]
            if question := (cases[name].input or "".join(asked[-1:])).strip():
                answers[question].add(_reply_to(call))
    owned = {id(call) for own in found.values() for call in own}
    for text in (f"{_text_of(call)}\n{_reply_to(call)}" for call in calls if id(call) not in owned):
        questions = [question for question in answers if question in text]
        if len(questions) > 1 and any(answer in text for question in questions for answer in answers[question]):
            return True
    return False


def _text_of(call: Call) -> str:
    return "\n".join(text.text for text in call.request.texts)


def _reply_to(call: Call) -> str:
    return call.reply.text.strip() if call.reply else ""


def _overlap(calls: Sequence[Call]) -> bool:
    """Whether any call began before the one in front of it had ended."""
    return any(later.started < call.started + max(call.seconds - _CLOCK_SLACK, 0) for call, later in pairwise(calls))


def _may_prepare_others(first: Sequence[Call], *others: Sequence[Call]) -> bool:
    """Whether the first case's calls may include one that sets up all the cases, since such a call comes first.

    The signs are that no other case takes the same steps, or that another case sends that call's reply.
    """

    def prompts(calls: Sequence[Call]) -> Counter[str]:
        return Counter("".join(text.text for text in call.request.of_kind("system")) for call in calls)

    if len(first) <= min(map(len, others)):
        return False
    replies = list(filter(None, map(_reply_to, first[:-1])))
    is_reply_sent = any(reply in _text_of(own[0]) for own in others for reply in replies)
    return is_reply_sent or not any(prompts(first) <= prompts(own) for own in others)


def _by_printed_lines(
    cases: Mapping[str, ScriptCase], calls: Sequence[Call], printed: Sequence[int], stdout: str
) -> dict[str, list[Call]]:
    """Assign calls by where the cases' names are printed: each just before its case's calls, or just after them."""
    if not cases or _overlap(calls):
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


def _by_inputs(cases: Mapping[str, ScriptCase], calls: Sequence[Call]) -> dict[str, list[Call]]:
    found: dict[str, list[Call]] = {}
    inputs = {name: (case.input or name).strip() for name, case in cases.items()}
    for call in calls:
        asked = [text.text.strip() for text in call.request.of_kind("user")]
        owners = [name for name, text in inputs.items() if text in asked]
        # A short name may occur in any text by chance.
        owners = owners or [name for name, text in inputs.items() if " " in text and text in "\n".join(asked)]
        if len(owners) == 1:
            found.setdefault(owners[0], []).append(call)
    return found


def _by_answers(cases: Mapping[str, ScriptCase], calls: Sequence[Call]) -> dict[str, list[Call]]:
    """Assign each case the call whose reply it reports as its answer. Cases with one answer share its calls."""
    answers = {name: (case.output or "").strip() for name, case in cases.items()}
    by_reply = defaultdict(list)
    for call in calls:
        by_reply[_reply_to(call)].append(call)
    is_clear = all(answer and len(by_reply[answer]) == count for answer, count in Counter(answers.values()).items())
    return {name: by_reply[answer] for name, answer in answers.items()} if is_clear else {}
