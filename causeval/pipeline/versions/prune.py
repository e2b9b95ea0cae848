"""The `prune` job: from a verification, propose the cut that the evidence supports, and write it as a patch."""

import difflib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path

from causeval.errors import ExitCode
from causeval.files import shown, write_text
from causeval.model.base import Notice
from causeval.model.budget import Ceiling
from causeval.model.mutant import Refusal
from causeval.model.report import CausalResult, Report
from causeval.model.versions import PruneReport, RuleDecision, UsagePair
from causeval.mutator.mutants import Mutator
from causeval.mutator.removal import whole_removal_edits
from causeval.pipeline import effects
from causeval.pipeline.project import Project
from causeval.pipeline.versions.results import changed_result, named, publish_result
from causeval.pipeline.versions.sides import Side, watched_models
from causeval.pipeline.versions.user import User
from causeval.project.options import Options
from causeval.redact import redact
from causeval.text import first_few
from causeval.verifier.effects.allowance import Allowance
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.effects.by_judge import JudgeReader
from causeval.verifier.effects.further_runs import FurtherRuns
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run
from causeval.verifier.versions.criteria import Criterion
from causeval.verifier.versions.cutting import LEAST_RUNS_ON_A_CUT, Cutting, reason_to_keep

_CHARACTERS_PER_TOKEN = 4
_JUDGED_ANSWERS = 2
# No trial reaches this repetition, so the runs that measure the usage are new ones.
_MEASURING_REPETITION = 100


def for_verification(options: Options) -> Options:
    """Each rule needs runs of its own. The lock has none of those, and it is a file of the user's."""
    return replace(options, diagnose=True, lock=False, mutation="removal", runs=None)


def prune(verified: Project, report: Report, options: Options, user: User) -> PruneReport:
    """`report` is the verification of that project, with the options of `for_verification`."""
    store, by_id = verified.store, {result.rule_id: result for result in report.causal_results}
    patch_file = store.folder / "prune.patch"
    patch_file.unlink(missing_ok=True)
    reasons = {rule.id: reason_to_keep(rule, by_id.get(rule.id)) for rule in report.rules}
    result = PruneReport(
        models=[report.run.model] if report.run.model else watched_models(verified),
        kept=[
            RuleDecision(**dict(named(rule)), reason=reasons[rule.id] or "The run stopped.") for rule in report.rules
        ],
        executions=report.usage.executions,
        warnings=report.warnings,
        exit_code=report.exit_code,
    )
    if None in reasons.values() and not report.was_stopped:
        with ExitStack() as stack:
            stack.enter_context(store.claimed())
            # The verification's estimate did not count the runs that follow.
            verified.budget.set_ceiling(Ceiling())
            side = Side(replace(for_verification(options), out=store.folder / "prune"), verified.budget, user, stack)
            side.take_first_pass()
            side.start(store, user.progress, side.models.analyst)
            results = {rule.stable_key: by_id[rule.id] for rule in report.rules if rule.id in by_id}
            by_rule = {rule.id: results[rule.stable_key] for rule in side.lab.rules if rule.stable_key in results}
            result = _try_the_cut(side, by_rule, result, patch_file, user)
    return publish_result(result, store, report)


def _try_the_cut(
    side: Side, results: Mapping[str, CausalResult], so_far: PruneReport, patch_file: Path, user: User
) -> PruneReport:
    lab, project = side.lab, side.project
    first, old_usage = side.run_suite(lab.baseline, lab.eval_ids)
    if user.confirm_cost:
        user.confirm_cost((old_usage.cost_usd or 0) * 2 * (LEAST_RUNS_ON_A_CUT + 1))
    eval_ids = [outcome.eval_id for outcome in first if outcome.fault != "test-skipped"]
    tests = [Criterion(eval_id, side.scheduler.runner.is_scored(eval_id)) for eval_id in eval_ids]
    cutting = Cutting(lab, project.files, results)
    cutting.propose(partial(_check_patch, project, Mutator(project.files, side.snapshot.occurrences)))
    [is_settled] = side.scheduler.run([cutting.settle(tests, partial(_doubted_by_judge, side, results))])

    texts, usage, saved = project.texts, None, 0
    if cutting.cut:
        version = cutting.version()
        texts = version.baseline.texts
        usage = UsagePair(before=old_usage, after=side.run_suite(version.baseline, eval_ids, _MEASURING_REPETITION)[1])
        if (calls := usage.before.calls) and calls == usage.after.calls:
            saved = round(((usage.before.input_tokens or 0) - (usage.after.input_tokens or 0)) / calls)
        write_text(patch_file, "".join(_patch(project, texts)))
    characters = sum(map(len, project.texts.values())) - sum(map(len, texts.values()))
    differences = [found for found in cutting.differences if cutting.cut and not found.criterion.holds]
    is_complete = is_settled and not (cutting.left_out or side.scheduler.stopped_by)
    reasons = cutting.kept | {rule_id: _reason_to_cut(results[rule_id]) for rule_id in cutting.cut}
    decisions = [RuleDecision(**dict(named(rule)), reason=reasons[rule.id]) for rule in lab.rules]
    return PruneReport(
        models=side.model_names,
        cut=[decision for decision in decisions if decision.rule_id in cutting.cut],
        kept=[decision for decision in decisions if decision.rule_id not in cutting.cut],
        patch=shown(patch_file) if cutting.cut else None,
        tokens_saved_per_call=saved if saved > 0 else round(characters / _CHARACTERS_PER_TOKEN),
        is_saving_measured=saved > 0,
        improvements=[changed_result(found, lab) for found in differences if found.kind == "better"],
        noise=[changed_result(found, lab) for found in differences if found.kind == "noise"],
        usage=usage,
        executions=so_far.executions + side.scheduler.executions,
        warnings=list(dict.fromkeys([*_warnings_of(cutting), *so_far.warnings, *side.warnings])),
        exit_code=so_far.exit_code if is_complete else ExitCode.INCOMPLETE,
    )


def _warnings_of(cutting: Cutting) -> Iterator[Notice]:
    if not cutting.cut:
        return
    upset = (found.criterion for found in cutting.differences if found.now_always_fails)
    if touchy := [test.eval_id for test in upset if not test.holds]:
        message = (
            f"With the patch, these tests fail: {', '.join(touchy)}. Unrelated edits make them pass or fail too, "
            "so they were not taken to need a rule. Loosen them, or leave the prompt as it is."
        )
        yield Notice(code="cut-upsets-tests", message=message)
    if lost := cutting.left_out:
        message = (
            f"The cut was not tried on {first_few(run.eval_id for run in lost)}, because of errors even with the whole "
            f"prompt: {(lost[0].detail or '').rstrip('.')}. Mend that and run prune again, or check the patch by hand."
        )
        yield Notice(code="cut-partly-tried", message=message)


def _reason_to_cut(result: CausalResult) -> str:
    judge = result.effect_evidence and result.effect_evidence.judge
    opinion = f" That is the opinion of {judge}." if judge else ""
    return f"{'Harmful' if result.effect == 'harmful' else 'Obeyed anyway'}. {result.effect_detail}{opinion}"


def _doubted_by_judge(
    side: Side, results: Mapping[str, CausalResult], version: Lab, cut: Sequence[str]
) -> Inquiry[list[str]]:
    """A rule that only a judge could read must be found kept with the whole cut too."""
    evidence = {rule_id: results[rule_id].effect_evidence for rule_id in cut}
    judged = {rule_id: found.eval_id for rule_id, found in evidence.items() if found and found.judge}
    if not (judged and (judge := effects.rule_judge(side.project, side.models, side.lab))):
        return list(judged)
    runner, doubted = side.scheduler.runner, []
    reader = JudgeReader(judge, FurtherRuns(side.lab, runner, {}, Allowance(math.inf), reads_output=True))
    for test in effects.answered_tests(side.project, runner.evals):
        if rules := [side.lab.rule(rule_id) for rule_id, eval_id in judged.items() if eval_id == test.id]:
            for outcome in (yield [Run(version.baseline, test.id, 1 + turn) for turn in range(_JUDGED_ANSWERS)]):
                answer = SeenAnswer.of(outcome)
                rulings = (yield from reader.grade(test, answer, rules)) if answer else {}
                doubted += [rule.id for rule in rules if rule.id not in rulings or rulings[rule.id].verdict != "keeps"]
    return doubted


def _check_patch(project: Project, mutator: Mutator, rule_ids: Sequence[str]) -> None:
    patch = "".join(_patch(project, mutator.apply((rule_ids, whole_removal_edits)).texts))
    # A patch must quote the lines around a cut exactly.
    if redact(patch) != patch:
        raise Refusal("the patch would hold a secret that stands beside it")


def _patch(project: Project, texts: Mapping[str, str]) -> Iterator[str]:
    """Without git's own header, `git apply` takes the paths from the current folder and not from the checkout's top."""
    root = project.loaded.root.resolve()
    for file in project.files:
        path = Path(os.path.relpath((root / file.path).resolve(), root)).as_posix()
        old, new = (StringIO(text, newline="\n").readlines() for text in (file.text, texts[file.name]))
        for line in difflib.unified_diff(old, new, f"a/{path}\t", f"b/{path}\t", n=1):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
