"""Warn when evals may have missed a removal only because the mutated prompt never reached the model."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from causeval.model.base import Notice
from causeval.model.evals import Outcome
from causeval.model.reach import Reach
from causeval.model.runner import Runner
from causeval.verifier.findings import Finding
from causeval.verifier.runs import Key

_NO_EFFECT = "No mutant changed any outcome or output, so the mutated prompt may never be read."
_MOST_NAMED = 3


def check_wiring(
    runner: Runner,
    outcomes: Mapping[Key, Outcome],
    findings: Sequence[Finding],
    screened: Collection[str],
    reach: Reach,
) -> list[Notice]:
    seen: defaultdict[str, set[tuple[str, str | None]]] = defaultdict(set)
    for (_, eval_id, repetition), outcome in outcomes.items():
        # Repetition 0 marks work that is not an eval run.
        if repetition and outcome.status != "no-evidence":
            seen[eval_id].add((outcome.status, outcome.output))
    changed = {eval_id for eval_id, results in seen.items() if len(results) > 1}
    blind = list(dict.fromkeys(eval_id for each in findings for eval_id in each.blind))
    has_lost_runs = any(each.status == "no-evidence" for each in outcomes.values())
    was_tested = blind or (not has_lost_runs and (screened or any(each.comparisons for each in findings)))
    # Watching takes the guesswork out of it, for the evals whose calls it saw.
    explained = set(reach.stopped).union(*reach.senders.values())
    if was_tested and not changed and not explained:
        return [Notice(code="mutants-had-no-effect", message=f"{_NO_EFFECT} {runner.wiring_advice}")]
    never_failed = [eval_id for eval_id in blind if all(status == "pass" for status, _ in seen[eval_id])]
    never_failed = [eval_id for eval_id in never_failed if eval_id not in explained]
    causes = runner.unreached(never_failed)
    # An eval that only reads the prompt's text can fail even though the model never got the mutant.
    if not causes and changed <= {eval_id for each in findings for eval_id in each.text_coupled}:
        causes = dict.fromkeys(never_failed, runner.wiring_advice)
    by_cause = defaultdict(list)
    for eval_id, cause in causes.items():
        by_cause[cause].append(eval_id)
    return [_about(eval_ids, cause) for cause, eval_ids in by_cause.items()]


def _about(eval_ids: Sequence[str], cause: str) -> Notice:
    more = f" and {len(eval_ids) - _MOST_NAMED} more" if len(eval_ids) > _MOST_NAMED else ""
    names = ", ".join(eval_ids[:_MOST_NAMED]) + more
    message = f"No mutant made {names} fail, and the mutated prompt may never be read there. {cause}"
    return Notice(code="evals-missed-the-mutants", message=message)
