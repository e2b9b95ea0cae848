"""What a test's calls say about its result: whether it counts, and what the model answered."""

from collections.abc import Sequence
from dataclasses import replace

from causeval.errors import Fault
from causeval.files import digest
from causeval.model.evals import Outcome, SeenReply
from causeval.providers.apis.bedrock import CONVERSE
from causeval.providers.apis.messages import MESSAGES
from causeval.providers.endings import PAUSED
from causeval.redact import excerpt, redact
from causeval.relay.calls import Call

# An application may end replies early on purpose, with a low token limit or by closing a stream.
_EARLY_ENDS = ("truncated", "abandoned")
_FILTERED = ("withheld", "empty-reply")
_MOST_ANSWER_CHARACTERS = 20_000


class CallFaults:
    """Finds the failed model call that voids a test's run.

    A reply that also ends early, or is also filtered, on the original prompt is normal for that test, and voids
    nothing.
    """

    def __init__(self) -> None:
        self._ending_early: set[str | None] = set()
        self._filtered_questions: set[str] = set()

    def learn(self, eval_id: str | None, calls: Sequence[Call], has_passed: bool) -> None:
        """Learn the normal faults from a run on the original prompt. An `eval_id` of None stands for shared calls."""
        if any(map(_ended_early, calls)):
            self._ending_early.add(eval_id)
        if has_passed:
            self._filtered_questions.update(map(_question, _filtered_rows(calls)))

    def first(self, eval_id: str | None, calls: Sequence[Call]) -> Fault | None:
        """The first fault that voids the run, if any.

        A call that causeval refused comes first, as it must stop the run.
        """
        if refused := next((call for call in calls if call.refused), None):
            return refused.fault
        usual = {id(call) for call in _filtered_rows(calls) if _question(call) in self._filtered_questions}
        for place, call in enumerate(calls):
            if not call.fault or id(call) in usual or (eval_id in self._ending_early and _ended_early(call)):
                continue
            if not any(_makes_up_for(later, call) for later in calls[place + 1 :]):
                # The fault is never fatal, since a test may send a wrong key on purpose.
                return Fault(call.fault.code, redact(f"a model call failed: {call.fault.message}"))
        return None


def _ended_early(call: Call) -> bool:
    return bool(call.fault and call.fault.code in _EARLY_ENDS and call.reply and call.reply.text.strip())


def _filtered_rows(calls: Sequence[Call]) -> list[Call]:
    """The calls that a filter stopped, if they are a few rows of a data set and not most of the test."""
    filtered = [call for call in calls if call.fault and call.fault.code in _FILTERED]
    return filtered if 2 * len(filtered) < len(calls) else []


def _question(call: Call) -> str:
    """A hash that identifies the call's input on every mutant.

    With no system message, the prompt may be part of the user's message, so only its last line is used.
    """
    texts = [text.text.strip() for text in call.request.of_kind("user")]
    return digest(texts if call.request.of_kind("system") else [text.rpartition("\n")[2] for text in texts])


def _makes_up_for(later: Call, failed: Call) -> bool:
    """Whether `later` is a successful retry of `failed`, and not just the same question asked again."""
    if failed.fault and failed.fault.code == PAUSED:
        return later.caller.test == failed.caller.test and later.request.model == failed.request.model
    if failed.reply or not later.reply or later.caller != failed.caller or later.request.body != failed.request.body:
        return False
    # The official SDKs number their attempts.
    headers = later.destination.headers if later.destination else ()
    return ("x-stainless-retry-count", "0") not in ((name.lower(), value) for name, value in headers)


def with_answers(outcome: Outcome, calls: Sequence[Call]) -> Outcome:
    """Add the model's answers to an outcome. `calls` must be the application's, and not a grader's."""
    replies = [call.reply for call in calls if call.reply]
    parts = []
    for reply in replies:
        parts += [reply.text.strip(), *(f"[calls {call.name}({call.arguments})]" for call in reply.tool_calls)]
    answer = excerpt(redact("\n\n".join(dict.fromkeys(filter(None, parts)))), _MOST_ANSWER_CHARACTERS)
    seen = tuple(filter(None, map(seen_reply, calls)))
    return replace(outcome, output=outcome.output or answer or None, replies=seen or outcome.replies)


def seen_reply(call: Call) -> SeenReply | None:
    """The call's reply, with any start of the answer, such as "{", that the application wrote for the model."""
    if not call.reply:
        return None
    seen, turns = call.reply.as_seen(), call.request.of_kind("user", "assistant", "tool-result")
    if call.request.api in (MESSAGES, CONVERSE) and turns and turns[-1].kind == "assistant":
        return seen._replace(text=redact(turns[-1].text) + seen.text)
    return seen
