"""The data from which the HTML report's script draws a rule's evidence, the matrix and the evals.

Its size grows with the links and the distinct outputs, never with rules times evals.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from os.path import commonprefix
from typing import Any

from causeval.model.drafts import HEADING, Draft
from causeval.model.effects import SideBySide
from causeval.model.report import CausalResult, EvalTally, Report, RunRecord
from causeval.model.rules import Link
from causeval.reports.coverage import percent
from causeval.reports.next_step import can_draft
from causeval.reports.overview import RuleStatus, clipped, work_queue
from causeval.reports.sections import Breakdown
from causeval.reports.wording import (
    PROOFS,
    SIDES,
    count,
    effect_note,
    kind_of,
    mutation_of,
    open_confounders,
    tally_of,
    wordings,
)
from causeval.text import text_or_json

_Json = dict[str, Any]

_MAX_INPUT = 2000
_MAX_CONTEXT = 240
_ORIGINS = {
    "declared": "names the rule",
    "measured": "measured to need the rule",
    "lexical": "linked by shared words",
    "model": "linked by a model's guess",
    "stale": "measured before a change",
}


def page_data(report: Report, statuses: Sequence[RuleStatus], table: Breakdown | None) -> _Json:
    outputs: dict[str, int] = {}
    links: dict[str, list[Link]] = {}
    for link in sorted(report.mappings, key=lambda link: -link.confidence):
        links.setdefault(link.rule_id, []).append(link)
    commands = report.run.commands_in_project or report.run.commands
    eval_standings, has_model, words = _eval_standings(report), can_draft(report), wordings(report)
    lacks = {gap.rule_id: ", ".join(gap.missing) for gap in report.gaps}
    drafts: dict[str | None, list[Draft]] = {}
    for draft in report.drafts:
        drafts.setdefault(draft.rule_id, []).append(draft)
    rules = [
        _rule(status, links.get(status.rule.id, ()), outputs)
        | {
            "lacks": lacks.get(status.rule.id) if status.is_gap and status.eval_ids else None,
            "command": _command(commands, status, drafts.get(status.rule.id, ()), has_model),
        }
        | _drafts(drafts.get(status.rule.id, ()), outputs, commands.get("review", "causeval review"))
        for status in statuses
    ]
    return {
        "draftHeading": HEADING,
        "partial": report.run.partial,
        "verified": report.run.mode == "verify",
        "mutantTitle": mutation_of(report).condition().capitalize(),
        "words": {state: wording.words for state, wording in words.items()},
        "meanings": {state: wording.meaning for state, wording in words.items()},
        "symbols": {state: wording.symbols.html for state, wording in words.items()},
        "gaps": [status.rule.id for status in work_queue(statuses)],
        "sections": table and {row.title: row.rule_ids for row in table.rows},
        "rules": rules,
        "evals": [_eval(case) | {"standing": eval_standings.get(case["id"], "other")} for case in report.evals],
        "outputs": list(outputs),
    }


def _command(commands: Mapping[str, str], status: RuleStatus, drafts: Sequence[Draft], has_model: bool) -> _Json | None:
    """What to run next for this rule, with words that say what it does."""

    def command(label: str, name: str, words: str) -> _Json:
        return {"label": label, "line": f"{commands.get(name, f'causeval {name}')} {words}"}

    result, for_rule = status.result, f"--rule {status.rule.stable_key}"
    if proven := [draft for draft in drafts if draft.proof == "proven"]:
        return command("Accept its proven draft", "review", f"--accept {shlex.quote(proven[0].id)}")
    if drafts:
        return command("Read its drafts", "review", "--list")
    if status.state == "linked":
        return command("Test the link", "verify", for_rule)
    if not (result and status.needs_work):
        return None
    lacks_a_test = status.standing in ("uncovered", "pseudo-covered", "not-exercised", "obeyed-anyway", "blind-spot")
    if lacks_a_test and has_model and not result.assertion_to_add:
        return command("Have a test drafted", "generate", for_rule)
    return command("After that, check this rule again", "verify", for_rule)


def _eval_standings(report: Report) -> dict[str, str]:
    """The group in which each eval is counted. If an eval fits several groups, the last one wins."""
    linked = {eval_id for eval_ids in report.credible_links().values() for eval_id in eval_ids}
    seen = report.first_pass
    groups = {
        "linked": linked if report.run.mode == "scan" else (),
        "idle": report.idle_evals,
        "failing": (*seen.failed, *seen.errored, *seen.skipped) if seen else (),
        "protects": [eval_id for result in report.causal_results for eval_id in result.killed_by],
    }
    return {eval_id: standing for standing, eval_ids in groups.items() for eval_id in eval_ids}


def _eval(case: _Json) -> _Json:
    lines = [case["input"]] if case.get("input") else []
    lines += [f"{message.get('role')}: {message.get('content', '')}" for message in case.get("messages") or ()]
    lines += [f"user: {turn.get('input')}" for turn in case.get("turns") or ()]
    checks = (f"{name}: {text_or_json(value)}" for name, value in (case.get("expected") or {}).items())
    return {
        "id": case["id"],
        "about": clipped(case.get("description") or "", _MAX_INPUT),
        "input": clipped("\n".join(lines), _MAX_INPUT),
        "checks": clipped("\n".join(checks), _MAX_INPUT),
    }


def _rule(status: RuleStatus, links: Sequence[Link], outputs: dict[str, int]) -> _Json:
    rule, result = status.rule, status.result
    data = {
        "id": rule.id,
        "key": rule.stable_key,
        "state": status.standing,
        "quote": rule.quote,
        "condition": rule.condition,
        "severity": rule.severity,
        "highRisk": rule.is_high_risk,
        "type": rule.type.replace("_", " "),
        "places": [f"{source.file}:{source.line_start}" for source in (rule.source, *rule.repeats)],
        "acceptedRisk": rule.accepted_risk,
        "section": rule.section,
        "why": status.why,
        "advice": status.advice,
        "links": _links(status, links),
    }
    if result is None:
        return data
    return data | {
        "effect": effect_note(result),
        "isOpinion": bool(result.effect_evidence and result.effect_evidence.judge),
        "assertion": result.assertion_to_add and result.assertion_to_add.model_dump(),
        "sideBySide": result.side_by_side and _side_by_side(result.side_by_side, outputs),
        "violatingOutput": None if result.side_by_side else result.violating_output,
        "redundantWith": result.redundant_with,
        "confounders": [[confounder.kind, confounder.detail] for confounder in open_confounders(result)],
        "diff": list(_diff_rows(result.diff)),
        "trials": _trials(result, outputs),
    }


def _side_by_side(pair: SideBySide, outputs: dict[str, int]) -> _Json:
    kept, lost = (
        {"output": outputs.setdefault(text, len(outputs))} if text else None
        for text in (pair.with_rule, pair.without_rule)
    )
    return pair.model_dump() | {"withRule": kept, "withoutRule": lost}


def _drafts(drafts: Sequence[Draft], outputs: dict[str, int], review: str) -> _Json:
    shown = [
        {
            "id": draft.id,
            "proof": PROOFS[draft.proof].words,
            "kind": kind_of(draft),
            "evidence": draft.evidence,
            "input": clipped(draft.input, _MAX_INPUT),
            "checks": clipped("\n".join(draft.checks), _MAX_INPUT),
            "accept": f"{review} --accept {shlex.quote(draft.id)}",
            "assertion": draft.assertion,
            "sides": list(_draft_sides(draft, outputs)),
        }
        for draft in drafts
    ]
    return {"drafts": shown, "draftTally": tally_of(drafts)}


def _draft_sides(draft: Draft, outputs: dict[str, int]) -> Iterator[_Json]:
    for side, title in SIDES.items():
        # The evidence counts neither the runs that chose the draft nor the recheck.
        by_purpose: dict[str, list[RunRecord]] = {"": [], " to recheck": [], " to choose the draft": []}
        for number, run in enumerate(draft.runs):
            if run.side == side:
                purpose = " to choose the draft" if run.screening else " to recheck" if run.recheck else ""
                fields = run.model_dump(exclude={"screening", "recheck"})
                by_purpose[purpose].append(RunRecord(eval_id=draft.id, repetition=number, **fields))
        groups = [
            group | {"label": count(len(group["runs"]), "run") + purpose}
            for purpose, runs in by_purpose.items()
            for group in _grouped_runs(runs, outputs)
        ]
        if groups:
            yield {"title": title, "groups": groups}


def _links(status: RuleStatus, links: Sequence[Link]) -> list[_Json]:
    """A rule's row of the matrix."""
    credible = set(status.eval_ids)
    row: dict[str, _Json] = {}
    for link in links:
        origin = _ORIGINS[link.source]
        row.setdefault(
            link.eval_id,
            {"id": link.eval_id, "origin": origin, "cell": "linked" if link.eval_id in credible else "weak"},
        )
    if result := status.result:
        for tally in result.per_eval:
            entry = row.setdefault(tally.eval_id, {"id": tally.eval_id, "origin": "tried, not linked", "cell": "weak"})
            entry["cell"] = _cell(result, tally) or entry["cell"]
    return list(row.values())


def _cell(result: CausalResult, tally: EvalTally) -> str | None:
    """The state of one cell of the matrix. A drop in passes shows as a detection only if the verifier credited it."""
    if result.classification == "causally-covered" and tally.eval_id in result.killed_by:
        return "causally-covered"
    limits = result.evidence.thresholds
    baseline = tally.baseline_passes / tally.baseline_runs if tally.baseline_runs else None
    if baseline is not None and baseline < limits.get("minimumBaselinePassRate", 0):
        return "flaky"
    pooled = (run for run in result.evidence.runs if (run.eval_id, run.side) == (tally.eval_id, "pooled"))
    if result.pooled and any(run.status == "pass" for run in pooled):
        return "pseudo-covered"
    if baseline is None or not tally.mutant_runs:
        return "indeterminate" if tally.baseline_lost or tally.mutant_lost else None
    drop = round(baseline - tally.mutant_passes / tally.mutant_runs, 9)
    is_blind = abs(drop) <= limits.get("pseudoCoverageCeiling", 0) and not result.undecided
    return "pseudo-covered" if is_blind else "indeterminate"


def _trials(result: CausalResult, outputs: dict[str, int]) -> list[_Json]:
    """Each eval's runs, starting with the evals that caught the removal."""
    runs: dict[str, dict[tuple[str, str | None], list[RunRecord]]] = {tally.eval_id: {} for tally in result.per_eval}
    for run in result.evidence.runs:
        variant = None if run.side in ("baseline", "mutant") else run.variant
        runs.setdefault(run.eval_id, {}).setdefault((run.side, variant), []).append(run)
    tallies = {tally.eval_id: tally for tally in result.per_eval}
    trials = []
    for eval_id in sorted(runs, key=lambda eval_id: eval_id not in result.killed_by):
        sides = {key: _grouped_runs(group, outputs) for key, group in runs[eval_id].items()}
        trial: _Json = {"id": eval_id}
        if tally := tallies.get(eval_id):
            baseline = _rate(tally.baseline_passes, tally.baseline_runs, tally.baseline_lost, tally.baseline_interval)
            mutant = _rate(tally.mutant_passes, tally.mutant_runs, tally.mutant_lost, tally.mutant_interval)
            trial["baseline"] = baseline | {"groups": sides.pop(("baseline", None), [])}
            trial["mutant"] = mutant | {"groups": sides.pop(("mutant", None), [])}
        trial["others"] = [
            {"side": side, "variant": variant, "groups": groups} for (side, variant), groups in sides.items()
        ]
        trials.append(trial)
    return trials


def _rate(passes: int, runs: int, lost: int, interval: tuple[float, float]) -> _Json:
    low, high = (round(bound, 4) for bound in interval)
    return {"passes": passes, "runs": runs, "lost": lost, "bounds": [low, high], "words": [percent(low), percent(high)]}


def _grouped_runs(runs: Sequence[RunRecord], outputs: dict[str, int]) -> list[_Json]:
    """Group the runs that ended the same way. Each distinct output is stored once, in `outputs`, for all rules."""
    groups: dict[tuple[str, str | None, str | None, float | None], list[int]] = {}
    for run in runs:
        groups.setdefault((run.status, run.detail, run.output, run.score), []).append(run.repetition)
    return [
        {
            "status": status,
            "detail": detail,
            "output": None if output is None else outputs.setdefault(output, len(outputs)),
            "score": None if score is None else f"{score:g}",
            "runs": numbers,
        }
        for (status, detail, output, score), numbers in groups.items()
    ]


def _diff_rows(diff: str) -> Iterator[list[str]]:
    """The rows of a diff.

    Each is a sign and a text, which for an edited line is split into before, change and after.
    """
    lines = diff.removesuffix("\n").split("\n") if diff else []
    headers = {
        number + step
        for number, (old, new) in enumerate(pairwise(lines))
        if old.startswith("--- a/") and new.startswith("+++ b/")
        for step in (0, 1)
    }
    body = [line.removesuffix("\r") for number, line in enumerate(lines) if number not in headers and line[:1] != "\\"]
    for is_change, group in groupby(body[1:], key=lambda line: line[:1] in ("-", "+")):
        block = list(group)
        if not is_change:
            yield from (["@", "⋯"] if line[:1] == "@" else [" ", clipped(line[1:], _MAX_CONTEXT)] for line in block)
        elif [line[0] for line in block] == ["-", "+"]:
            yield from _narrowed(block[0][1:], block[1][1:])
        else:
            yield from ([line[0], line[1:]] for line in block)


def _narrowed(old: str, new: str) -> Iterator[list[str]]:
    """The two rows of an edited line, with the change set apart, since a rule is often a small part of a line."""
    head = commonprefix([old, new])  # noqa: RUF071 - these are not paths
    tail = commonprefix([old[len(head) :][::-1], new[len(head) :][::-1]])[::-1]  # noqa: RUF071
    before, after = clipped(head[::-1], _MAX_CONTEXT)[::-1], clipped(tail, _MAX_CONTEXT)
    for sign, text in (("-", old), ("+", new)):
        yield [sign, before, text[len(head) : len(text) - len(tail)], after]
