"""Work out from the first pass which tests send which rules, and warn of the calls that could not be watched."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from causeval.model.base import Notice
from causeval.model.reach import Reach
from causeval.model.runner import Runner
from causeval.redact import excerpt
from causeval.relay.calls import CAUSES, NOT_LIVE, Call
from causeval.suites.watching.activity import FirstPass
from causeval.suites.watching.watcher import Watcher

# With these request fields, part of the model's input is kept at the provider, where we cannot read it.
_STORED_INPUT = (
    "cachedContent",
    "cached_content",
    "previous_response_id",
    "previous_interaction_id",
    "conversation",
    "prompt",
    "promptVariables",
)


def reach_of(watcher: Watcher, runner: Runner) -> Reach:
    seen, rules = watcher.first_pass, watcher.rules
    if seen is None or rules is None or watcher.budget.refusal:
        return Reach()
    is_all_seen = all(missed.cause in NOT_LIVE for missed in seen.unwatched)
    if not (seen.calls or (seen.unwatched and is_all_seen)):
        return Reach()
    tests = [case.id for case in runner.evals]
    own = {eval_id: rules.sent_in(seen.of(eval_id).calls) for eval_id in tests}
    by_anyone, for_everyone = rules.sent_in(seen.unowned.calls), rules.sent_in(seen.shared.calls)
    sharing = {member for eval_id in tests if len(group := runner.together_with([eval_id])) > 1 for member in group}
    skippable = [eval_id for eval_id in tests if eval_id not in sharing and _is_fully_seen(seen, eval_id)]
    if seen.shared.has_unseen_calls or not seen.has_hook:
        skippable = []
    senders = {
        rule_id: [test for test in tests if rule_id in own[test]]
        or [test for test in tests if rule_id in by_anyone and test in seen.outcomes]
        for rule_id in rules.findable
    }
    # A test that broke, or lost a call, may have stopped short of the request that holds a rule.
    has_run_through = all(
        test in seen.outcomes and (seen.outcomes[test].status != "no-evidence" or not seen.of(test).calls)
        for test in tests
    )
    is_whole = is_all_seen and seen.shows_all_work and has_run_through and not any(map(_has_stored_input, seen.calls))
    return Reach(
        senders=senders,
        skipped={
            rule_id: {test for test in skippable if rule_id not in own[test]}
            for rule_id in rules.findable - for_everyone
        },
        never_sent={rule_id for rule_id, eval_ids in senders.items() if is_whole and not eval_ids},
        stopped={
            eval_id: CAUSES[activity.unwatched[0].cause]
            for eval_id, activity in seen.by_eval.items()
            if activity.unwatched
            and not activity.calls
            and all(missed.cause in NOT_LIVE for missed in activity.unwatched)
        },
        ignoring_prompt=watcher.ignoring_prompt,
        wording_only=_WordingOnly(watcher, runner) if seen.calls else (),
    )


class _WordingOnly(Collection[str]):
    """The tests that certainly call no model.

    Membership is computed on each use, since a cache may miss on a mutant, and a test may turn out to need another.
    """

    def __init__(self, watcher: Watcher, runner: Runner) -> None:
        self._watcher, self._runner = watcher, runner

    def __contains__(self, eval_id: object) -> bool:
        if not isinstance(eval_id, str) or eval_id not in self._watcher.ran_without_model:
            return False
        group = [eval_id] if eval_id in self._watcher.reading_prompt else self._runner.together_with([eval_id])
        return self._watcher.may_call_model.isdisjoint(group)

    def __iter__(self) -> Iterator[str]:
        return (case.id for case in self._runner.evals if case.id in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _is_fully_seen(seen: FirstPass, eval_id: str) -> bool:
    own = seen.of(eval_id)
    has_passed = eval_id in seen.outcomes and seen.outcomes[eval_id].status == "pass"
    is_hidden = (
        own.has_unseen_calls or own.unwatched or seen.unowned.unwatched or any(map(_has_stored_input, own.calls))
    )
    return has_passed and bool(own.calls) and not is_hidden


def _has_stored_input(call: Call) -> bool:
    return any(call.request.body.get(name) for name in _STORED_INPUT)


def has_seen_all_spending(watcher: Watcher) -> bool:
    causes = [call.cause for missed in watcher.unwatched.values() for call in missed]
    # A resumed run has spent nothing after its first pass, which got the replies that it got before.
    has_seen_calls = watcher.spending.usage.requests or causes or (watcher.first_pass and watcher.first_pass.calls)
    return watcher.is_on and bool(has_seen_calls) and all(cause in NOT_LIVE for cause in causes)


def warnings_of(watcher: Watcher) -> Iterator[Notice]:
    yield from watcher.notices
    tests_by_cause = defaultdict(set)
    for eval_id, missed in watcher.unwatched.items():
        for call in missed:
            tests_by_cause[call.cause].add(eval_id or call.caller.test or "the suite")
    for cause, tests in sorted(tests_by_cause.items()):
        if cause in NOT_LIVE:
            message = (
                f"No mutant can change the answer to a model call when {CAUSES[cause]}, as in {_names(tests)}. "
                "Such a test protects no rule. Let it call a real model when causeval runs it."
            )
            yield Notice(code="calls-mocked", message=message)
        else:
            message = f"A model call was not watched, because {CAUSES[cause]}, in {_names(tests)}."
            advice = "Its errors and its cost cannot be seen. Let the test raise such errors, and name its prompt."
            yield Notice(code="calls-not-watched", message=f"{message} {advice}")
    if guessed := watcher.spending.guessed_calls:
        message = (
            f"Calls that ended without token counts: {guessed:,}. Their tokens and cost are estimated. "
            "For exact figures, have streams report their usage, and read them to the end."
        )
        yield Notice(code="usage-estimated", message=message)


def _names(tests: Collection[str]) -> str:
    return excerpt(", ".join(sorted(tests)), 2000)
