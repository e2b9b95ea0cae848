"""What a test's calls say about its result: whether it counts, and what the model answered."""

from collections.abc import Collection, Sequence

from causeval.errors import Fault
from causeval.model.evals import SeenReply
from causeval.redact import excerpt, redact
from causeval.relay.calls import Call
from causeval.suites.watching.rule_texts import RuleTexts

# An application may end replies early on purpose, with a low token limit or by closing a stream.
_EARLY_ENDS = ("truncated", "abandoned")
_MOST_ANSWER_CHARACTERS = 20_000


def ended_early(call: Call) -> bool:
    return bool(call.fault and call.fault.code in _EARLY_ENDS and call.reply and call.reply.text.strip())


def first_fault(calls: Sequence[Call], may_end_early: bool) -> Fault | None:
    """A refusal comes first, because it must stop the whole run."""
    if refused := next((call for call in calls if call.refused), None):
        return refused.fault
    for place, call in enumerate(calls):
        if not call.fault or (may_end_early and ended_early(call)):
            continue
        if not any(_makes_up_for(later, call) for later in calls[place + 1 :]):
            # It is never fatal, since a test may send a wrong key on purpose.
            return Fault(call.fault.code, redact(f"a model call failed: {call.fault.message}"))
    return None


def _makes_up_for(later: Call, failed: Call) -> bool:
    """Whether it is a retry that succeeded, and not the same question asked once more."""
    if failed.reply or not later.reply or later.caller != failed.caller or later.request.body != failed.request.body:
        return False
    # The official SDKs number their attempts.
    headers = later.destination.headers if later.destination else ()
    return ("x-stainless-retry-count", "0") not in ((name.lower(), value) for name, value in headers)


def without_graders(calls: Sequence[Call], rules: RuleTexts | None) -> list[Call]:
    """A grader is shown an earlier answer as material, and is not instructed by the prompt under test."""
    kept: list[Call] = []
    answers: set[str] = set()
    for call in calls:
        shown = [text.text for text in call.sent.of_kind("system", "user")]
        is_shown_an_answer = any(answer in text for answer in answers for text in shown)
        # A grader's own system text may quote the one rule that it checks.
        has_the_prompt = rules and len(rules.held_by(text.text for text in call.sent.of_kind("system"))) > 1
        if has_the_prompt or not is_shown_an_answer:
            kept.append(call)
        if call.reply and call.reply.text.strip():
            answers.add(call.reply.text.strip())
    return kept


def still_sent(calls: Sequence[Call], rules: RuleTexts, missing: Collection[str]) -> list[str]:
    """The rules that the mutant lacks and the application sent anyway."""
    sent = frozenset[str]().union(*map(rules.instructing, without_graders(calls, rules)))
    return sorted(sent.intersection(missing))


def replies_in(calls: Sequence[Call], rules: RuleTexts | None) -> tuple[SeenReply, ...]:
    return tuple(call.reply.as_seen() for call in without_graders(calls, rules) if call.reply)


def answer_in(calls: Sequence[Call], rules: RuleTexts | None) -> str | None:
    parts = []
    for reply in (call.reply for call in without_graders(calls, rules) if call.reply):
        parts += [reply.text.strip(), *(f"[calls {each.name}({each.arguments})]" for each in reply.tool_calls)]
    return excerpt(redact("\n\n".join(dict.fromkeys(filter(None, parts)))), _MOST_ANSWER_CHARACTERS) or None
