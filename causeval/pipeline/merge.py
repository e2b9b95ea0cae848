"""Join the reports of `verify --shard` into the one that a single run would have written."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from causeval.changes.lock.update import joined
from causeval.errors import ExitCode, UsageError
from causeval.files import shown, write_text
from causeval.model.changes import Changes
from causeval.model.choices import FailOn
from causeval.model.report import FirstPassResults, Report, Shard, Spending
from causeval.pipeline.store import Store, read_report
from causeval.project.lock_file import write_lock
from causeval.reports.coverage import Coverage, exit_code

_MUST_AGREE: dict[str, Callable[[Report], object]] = {
    "causeval version": lambda report: report.run.causeval_version,
    "prompt": lambda report: report.run.prompt_hash,
    "eval suite": lambda report: report.run.eval_suite_hash,
    "number of shards": lambda report: _shard(report).of,
}


def merge(
    paths: Sequence[Path], output: Path | None, store: Store, fail_on: FailOn | None, lock: Path | None
) -> Report:
    """Merge the shards' reports and store the result. If they hold parts of a lock, those are joined into `lock`."""
    shards = _read_shards(paths)
    report = _with_gates(_joined(shards), shards, fail_on or shards[0].run.fail_on)
    if output:
        write_text(output, report.to_json())
    # A shard's own report is never replaced, so the merge can be repeated.
    if store.report.resolve() not in {path.resolve() for path in paths}:
        store.prepare()
        store.save(report)
    elif not output:
        raise UsageError(f"{shown(store.report)} is one of the shards. Name another place with --output or --out.")
    shares = [share for shard in shards if (share := _shard(shard).lock)]
    if lock and len(shares) == len(shards):
        write_lock(lock, joined(shares))
    return report


def _shard(report: Report) -> Shard:
    assert report.run.shard
    return report.run.shard


def _read_shards(paths: Sequence[Path]) -> list[Report]:
    named = [(shown(path), read_report(path)) for path in paths]
    first_name, first = named[0]
    for name, report in named:
        if report.run.shard is None:
            raise UsageError(f"{name}: not a shard. merge takes the reports of `verify --shard K/N`.")
        differing = [what for what, of in _MUST_AGREE.items() if of(report) != of(first)]
        if not differing and [rule.stable_key for rule in report.rules] != [rule.stable_key for rule in first.rules]:
            raise UsageError(
                f"{name} and {first_name} found different rules in one prompt, as an analysis model can. "
                "Run the shards with --offline, or give each the .causeval/cache of one `causeval scan`."
            )
        differing = differing or [
            what for what, value in _shard(first).inputs.items() if _shard(report).inputs.get(what) != value
        ]
        if differing:
            raise UsageError(f"{name} and {first_name} are from different runs: the {differing[0]} is not the same.")
    total, seen = _shard(first).of, Counter(_shard(report).number for _, report in named)
    for number, times in seen.items():
        if times > 1:
            files = ", ".join(name for name, report in named if _shard(report).number == number)
            raise UsageError(f"Shard {number}/{total} is repeated: {files}. Name each shard once.")
    if missing := [f"{number}/{total}" for number in range(1, total + 1) if number not in seen]:
        raise UsageError(f"Missing shards: {', '.join(missing)}. Name the reports of all {total}.")
    return sorted((report for _, report in named), key=lambda report: _shard(report).number)


def _joined(shards: Sequence[Report]) -> Report:
    """Join the reports, taking everything about a rule from the shard that verified it."""
    first = shards[0]
    verifiers = [
        next((shard for shard in shards if shard.causal_results[index].classification != "not-run"), first)
        for index in range(len(first.rules))
    ]
    verified_by = {rule.id: shard for rule, shard in zip(first.rules, verifiers, strict=True)}
    results = [shard.causal_results[index] for index, shard in enumerate(verifiers)]
    place = {rule.id: index for index, rule in enumerate(first.rules)}
    links = [link for shard in shards for link in shard.mappings if verified_by[link.rule_id] is shard]
    gaps = [gap for shard in shards for gap in shard.gaps if verified_by[gap.rule_id] is shard]
    run = {
        "shard": None,
        "used_lock": any(shard.run.used_lock for shard in shards),
        "started_at": min(shard.run.started_at for shard in shards),
        "partial": any(
            result.classification == "not-run" and not rule.ignored
            for rule, result in zip(first.rules, results, strict=True)
        ),
    }
    fields = {
        "run": first.run.model_copy(update=run),
        "rules": [shard.rules[index] for index, shard in enumerate(verifiers)],
        "causal_results": results,
        "first_pass": _first_pass([shard.first_pass for shard in shards if shard.first_pass]),
        "mappings": sorted(links, key=lambda link: place[link.rule_id]),
        "changes": _changes([shard.changes for shard in shards if shard.changes]),
        "gaps": sorted(gaps, key=lambda gap: place[gap.rule_id]),
        "drafts": list({draft.id: draft for shard in shards for draft in shard.drafts}.values()),
        "idle_evals": _idle_evals(shards),
        "pass_without_skill": list(dict.fromkeys(name for shard in shards for name in shard.pass_without_skill)),
        "usage": _summed([shard.usage for shard in shards]),
        "warnings": list(dict.fromkeys(notice for shard in shards for notice in shard.warnings)),
    }
    report = first.model_copy(update=fields)
    # One shard's few mutants may well change nothing. That suggests a broken setup only if no shard detected a mutant.
    if any(result.killed_by for result in results):
        warnings = [notice for notice in report.warnings if notice.code != "mutants-had-no-effect"]
        report = report.model_copy(update={"warnings": warnings})
    return report


def _changes(shares: Sequence[Changes]) -> Changes | None:
    """Join the shards' changes. Each shard has the gaps, and the notes on them, for its own rules only."""
    if not shares:
        return None
    lists = ("new_uncovered", "newly_unprotected", "unproven")
    gaps = {name: [rule for share in shares for rule in getattr(share, name)] for name in lists}
    notes = {
        rule.id: share.notes.get(rule.id, "") for share in shares for name in lists for rule in getattr(share, name)
    }
    failed = list(dict.fromkeys(reason for share in shares for reason in share.failed_gates))
    return shares[0].model_copy(update=gaps | {"notes": shares[0].notes | notes, "failed_gates": failed})


def _first_pass(passes: Sequence[FirstPassResults]) -> FirstPassResults | None:
    """Every shard makes its own first pass. The report shows the one in which the most tests did not pass."""
    return max(passes, key=lambda seen: (len(seen.failed + seen.errored + seen.skipped), seen.passed), default=None)


def _idle_evals(shards: Sequence[Report]) -> list[str]:
    idle = {eval_id for shard in shards for eval_id in shard.idle_evals}
    for shard in shards:
        verified = [result for result in shard.causal_results if result.classification != "not-run"]
        used = {eval_id for result in verified for eval_id in result.mapped_eval_ids + result.killed_by}
        idle -= used.difference(shard.idle_evals)
    return [case["id"] for case in shards[0].evals if case["id"] in idle]


def _summed(parts: Sequence[Spending]) -> Spending:
    columns = {name: [getattr(part, name) for part in parts] for name in Spending.model_fields}
    return Spending.model_validate({name: None if None in column else sum(column) for name, column in columns.items()})


def _with_gates(report: Report, shards: Sequence[Report], fail_on: FailOn | None) -> Report:
    coverage = Coverage(report.rules, report.credible_links(), report.causal_results)
    if fail_on != "threshold":
        failed = []
    elif _shard(shards[0]).against_baseline:
        worse = [notice.message for notice in report.warnings if notice.code == "worse-than-baseline"]
        failed = [reason for shard in shards for reason in shard.failed_gates] + worse
    else:
        failed = list(report.changes.failed_gates) if report.changes else []
        failed += coverage.failed_gates(report.run.gate_thresholds, report.run.partial)
    incomplete = (
        any(result.undecided for result in report.causal_results)
        or any(shard.exit_code == ExitCode.INCOMPLETE for shard in shards)
        or report.was_stopped
    )
    summary = coverage.summary(report.summary.total_evals, report.summary.generated_unreviewed)
    outcome = {"failed_gates": failed, "exit_code": int(exit_code(failed, incomplete, fail_on)), "summary": summary}
    return report.model_copy(update=outcome | {"run": report.run.model_copy(update={"fail_on": fail_on})})
