"""Say in a rule's result which evals sent it to a model, and when that explains the verdict."""

from causeval.model.reach import NEVER_SENT
from causeval.model.report import CausalResult
from causeval.text import first_few
from causeval.verifier.lab import Lab


def with_reach(lab: Lab, result: CausalResult) -> CausalResult:
    senders = lab.reach.senders.get(result.rule_id)
    if senders is None:
        return result
    update: dict[str, object] = {"reached_by": list(senders)}
    if result.classification in ("uncovered", "pseudo-covered") and not result.reason:
        causes = _causes(lab, result)
        if result.rule_id in lab.reach.never_sent:
            reason = "; ".join([f"{NEVER_SENT}: no test makes the application send this rule to a model", *causes])
        elif causes and set(result.mapped_eval_ids).isdisjoint(senders):
            reason = f"{NEVER_SENT} by its tests: {'; '.join(causes)}"
        else:
            return result.model_copy(update=update)
        update |= {"reason": reason, "interpretation": f"{reason}."}
    return result.model_copy(update=update)


def _causes(lab: Lab, result: CausalResult) -> list[str]:
    """Explain why the linked evals did not send the rule. If it has no link, every mocked test is a possible cause."""
    stopped, linked = lab.reach.stopped, result.mapped_eval_ids
    candidates = linked or (list(stopped) if result.rule_id in lab.reach.never_sent else [])
    by_cause: dict[str, list[str]] = {}
    for eval_id in (eval_id for eval_id in candidates if eval_id in stopped):
        by_cause.setdefault(stopped[eval_id], []).append(eval_id)
    causes = [f"in {first_few(eval_ids)} the call was not sent, as {cause}" for cause, eval_ids in by_cause.items()]
    if skipped := [eval_id for eval_id in linked if not lab.may_reach(result.rule_id, eval_id)]:
        causes.append(f"no request of {first_few(skipped)} held it")
    return causes
