"""Build a snapshot from a stored report."""

from pydantic import ValidationError

from causeval.changes.evals import definition_hash
from causeval.model.evals import Eval, SkillEval
from causeval.model.report import Report
from causeval.model.snapshot import Fingerprint, Snapshot


def snapshot_of_report(report: Report, label: str) -> Snapshot:
    """A report does not say which code its tests used, so its fingerprints cover only the evals themselves."""
    evals = list(map(_as_eval, report.evals))
    # After a scan, the links that it took from the lock stand for the verdicts.
    locked: dict[str, dict[str, bool]] = {}
    for link in report.mappings:
        if link.source in ("measured", "stale"):
            locked.setdefault(link.rule_id, {})[link.eval_id] = link.source == "measured"
    snapshot = Snapshot(
        rules=report.rules,
        evals=evals,
        links=report.mappings,
        thresholds=report.run.gate_thresholds,
        fingerprints={case.id: Fingerprint(definition_hash(case)) for case in evals},
        detectors=locked,
        has_evidence=bool(locked or report.causal_results),
        label=label,
        replayed=report.run.replayed,
    )
    return snapshot if report.run.mode == "scan" else snapshot.with_results(report.causal_results)


def _as_eval(stored: dict[str, object]) -> Eval:
    try:
        return (SkillEval if "skill" in stored else Eval).model_validate(stored)
    except ValidationError:
        # Redaction can spoil a pattern, and another release may know other keys.
        return Eval(id=str(stored.get("id")), context=stored)
