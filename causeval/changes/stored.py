"""The snapshot that a stored report gives."""

from pydantic import ValidationError

from causeval.changes.evals import definition_hash
from causeval.model.config import Thresholds
from causeval.model.evals import Eval, SkillEval
from causeval.model.report import Report
from causeval.model.snapshot import Fingerprint, Snapshot


def snapshot_of_report(report: Report, label: str) -> Snapshot:
    """A report does not say which code its tests used, so its fingerprints cover only the evals themselves."""
    evals = list(map(_as_eval, report.evals))
    detectors: dict[str, dict[str, bool]] = {}
    for link in report.mappings if report.run.mode == "scan" else ():
        if link.source in ("measured", "stale"):
            detectors.setdefault(link.rule_id, {})[link.eval_id] = link.source == "measured"
    detectors |= {
        result.rule_id: dict.fromkeys(result.killed_by, True) for result in report.causal_results if result.killed_by
    }
    names = {field.alias for field in Thresholds.model_fields.values()}
    return Snapshot(
        rules=report.rules,
        evals=evals,
        links=report.mappings,
        thresholds=Thresholds.model_validate(
            {name: value for name, value in report.run.thresholds.items() if name in names}
        ),
        fingerprints={case.id: Fingerprint(definition_hash(case)) for case in evals},
        detectors=detectors,
        results={result.rule_id: result for result in report.causal_results},
        has_evidence=bool(detectors or report.causal_results),
        label=label,
        replayed=report.run.replayed,
    )


def _as_eval(stored: dict[str, object]) -> Eval:
    try:
        return (SkillEval if "skill" in stored else Eval).model_validate(stored)
    except ValidationError:
        # Redaction can spoil a pattern, and another release may know other keys.
        return Eval(id=str(stored.get("id")), context=stored)
