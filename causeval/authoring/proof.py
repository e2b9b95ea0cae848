"""Test a draft. One run with the rule and one without select the draft, and then fresh runs prove it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from causeval.authoring.cases import case_hash
from causeval.model.drafts import Proof, ProofRun
from causeval.model.evals import Eval, Outcome
from causeval.model.mutant import Mutant, Refusal
from causeval.model.prompt import PromptTexts
from causeval.model.rules import Rule
from causeval.model.runner import Runner
from causeval.redact import excerpt
from causeval.verifier.arms import mutant_arms, rule_arms
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.findings import Finding, to_result
from causeval.verifier.lab import Lab
from causeval.verifier.runs import Inquiry, Run, Variant
from causeval.verifier.trial import Standard, hold_trial
from causeval.verifier.verdicts import from_trials

_MOST_STORED_OUTPUT = 1000

ProofSide = Literal["baseline", "mutant", "inverted", "control"]
ProofGrade = Literal["proven", "inversion-only", "missed", "unconfirmed", "failing", "untried"]
"""How well a draft did when it was run, best first."""


@dataclass(frozen=True)
class ProofAttempt:
    case: Eval
    grade: ProofGrade = "untried"
    evidence: str = "It has not been run."
    runs: Sequence[ProofRun] = ()

    @property
    def proof(self) -> Proof:
        return self.grade if self.grade in ("proven", "inversion-only") else "unproven"


@dataclass
class DraftRunner(Runner):
    """A runner whose evals arrive as they are drafted."""

    make: Callable[[Eval], Runner]
    name: str = "native"
    identity: str = ""
    evals: Sequence[Eval] = ()
    wiring_advice: str = ""
    may_read_prompt: bool = False
    batches: bool = False
    _runners: dict[str, Runner] = field(default_factory=dict)

    def add(self, case: Eval) -> None:
        self._runners.setdefault(case.id, self.make(case))

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        return [
            outcome for eval_id in eval_ids for outcome in self._runners[eval_id].run(prompts, [eval_id], repetition)
        ]

    def most_calls(self, eval_id: str) -> int:
        return self._runners[eval_id].most_calls(eval_id)

    def stop(self) -> None:
        for runner in self._runners.values():
            runner.stop()


@dataclass
class Prover:
    lab: Lab
    runner: DraftRunner

    def against_removal(self, rule: Rule, case: Eval) -> Inquiry[ProofAttempt]:
        try:
            mutant = self._without(rule)
        except Refusal as refusal:
            return ProofAttempt(case, evidence=f"The rule cannot be removed cleanly: {refusal}.")
        self.runner.add(case)
        kept, lost = yield [Run(self.lab.baseline, case.id, 1), Run(mutant, case.id, 1)]
        runs = [_run("baseline", kept, screening=True), _run("mutant", lost, screening=True)]
        if kept.status == "fail":
            return ProofAttempt(case, "failing", f"It fails with the rule in place ({kept.detail}).", runs)
        if missing := [outcome for outcome in (kept, lost) if outcome.status == "no-evidence"]:
            # A cut-off reply is caused by the draft. An outage is not, so after one the draft is tried again next time.
            grade: ProofGrade = "failing" if missing[0].fault == "truncated" else "untried"
            return ProofAttempt(case, grade, f"A run gave no evidence: {missing[0].detail}".rstrip(".") + ".", runs)
        if lost.status == "pass":
            return ProofAttempt(case, "missed", "It passes without the rule too.", runs)
        return (yield from self._prove(rule, case, runs))

    def answers(self, rule: Rule, probe: Eval) -> Inquiry[tuple[SeenAnswer, SeenAnswer] | None]:
        """The answers to the probe's input, with the rule and without it. An answer that was cut off is accepted."""
        try:
            mutant = self._without(rule)
        except Refusal:
            return None
        # Rules that are tried on one input share its answer on the original prompt.
        probe = probe.model_copy(update={"id": f"probe-{case_hash(probe.model_copy(update={'covers': []}))}"})
        self.runner.add(probe)
        kept, lost = yield [Run(self.lab.baseline, probe.id, 1), Run(mutant, probe.id, 1)]
        with_rule, without_rule = SeenAnswer.of(kept), SeenAnswer.of(lost)
        return (with_rule, without_rule) if with_rule and without_rule else None

    def on_fresh_runs(self, rule: Rule, case: Eval, kept: SeenAnswer, lost: SeenAnswer) -> Inquiry[ProofAttempt]:
        """Prove a case on fresh runs.

        Its check was derived from these two answers, so they are not part of the proof.
        """
        self.runner.add(case)
        screening = [
            _run("baseline", Outcome("", "pass", kept.text), True),
            _run("mutant", Outcome("", "fail", lost.text), True),
        ]
        return (yield from self._prove(rule, case, screening))

    def _without(self, rule: Rule) -> Variant:
        return self.lab.variant(self.lab.mutations.remove(rule.id).texts, f"{rule.id} removed")

    def _prove(self, rule: Rule, case: Eval, runs: list[ProofRun]) -> Inquiry[ProofAttempt]:
        finding, evidence, fresh = yield from self._confirm(rule, case)
        grade: ProofGrade = "proven" if finding.killed_by else "untried" if finding.undecided else "unconfirmed"
        if grade != "proven" and any((run.side, run.status) == ("baseline", "fail") for run in fresh):
            grade = "failing"
        return ProofAttempt(case, grade, evidence if finding.killed_by else f"On fresh runs, {evidence}", runs + fresh)

    def against_inversion(self, rule: Rule, attempt: ProofAttempt) -> Inquiry[ProofAttempt]:
        """Invert the rule, to show that the draft's check works even if the model obeys the rule unprompted."""
        for mutant in self.lab.mutations.invert([rule]).values():
            inverted = self.lab.variant(mutant.texts, f"{rule.id} inverted")
            [outcome] = yield [Run(inverted, attempt.case.id, 1)]
            attempt = replace(attempt, runs=[*attempt.runs, _run("inverted", outcome, screening=True)])
            if outcome.status == "fail":
                finding, evidence, fresh = yield from self._confirm(rule, attempt.case, mutant)
                attempt = replace(attempt, runs=[*attempt.runs, *fresh])
                if finding.killed_by:
                    evidence = evidence.replace(" without it", " with it inverted")
                    return replace(attempt, grade="inversion-only", evidence=f"{evidence} {attempt.evidence}")
        return attempt

    def _confirm(
        self, rule: Rule, case: Eval, inversion: Mutant | None = None
    ) -> Inquiry[tuple[Finding, str, list[ProofRun]]]:
        # The draft was selected for how its first runs came out, so counting them in the trial would bias it.
        lab = replace(self.lab, series="proof")
        changed: ProofSide = "inverted" if inversion else "mutant"
        arms = (
            mutant_arms(lab, rule.id, [case.id], inversion, f"{rule.id} inverted")
            if inversion
            else rule_arms(lab, [rule.id], [case.id])
        )
        seed = f"{changed} {rule.stable_key} {case.id}"
        trial = yield from hold_trial(arms, [case.id], Standard.of(lab.settings), seed)
        sides: dict[str, ProofSide] = {
            "baseline": "baseline",
            "control": "control",
            "mutant": changed,
            "trial": changed,
        }
        runs = [_run(sides[run.side], run.outcome) for run in trial.runs]
        finding = from_trials(lab, [trial])
        evidence = to_result(rule.id, [case.id], "", finding, lab.settings).interpretation
        return finding, evidence.replace(case.id, "It" if finding.killed_by else "it"), runs


def _run(side: ProofSide, outcome: Outcome, screening: bool = False) -> ProofRun:
    output = outcome.output and excerpt(outcome.output, _MOST_STORED_OUTPUT)
    return ProofRun(side=side, status=outcome.status, screening=screening, output=output, detail=outcome.detail)
