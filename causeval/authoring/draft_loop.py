"""Draft one rule's cases: ask, object, prove, and ask again with what went wrong."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

from causeval.authoring import assertions, mining, objections
from causeval.authoring.assertions import Objection
from causeval.authoring.cases import CaseBuilder, case_hash, data_of, tool_names, tool_summaries
from causeval.authoring.dimensions import CaseKind, numbers, user_text
from causeval.authoring.drafter import Drafter, ToolSketch, Values
from causeval.authoring.experiments import Experiments
from causeval.authoring.proof import Attempt, Grade, Prover
from causeval.authoring.staging import provenance_of
from causeval.files import digest
from causeval.model.drafts import Provenance
from causeval.model.evals import Eval, Expected, Outcome
from causeval.model.rules import Rule
from causeval.redact import excerpt, redact_data
from causeval.verifier.runs import Inquiry, ModelCall

MALFORMED = "the answer was not the JSON that was asked for"
_GRADES = get_args(Grade)
_MOST_AVOIDED = 8
_STRENGTHEN = "The reply below breaks the rule. Keep the input, and give a check that this reply fails."
_PROBLEMS: dict[Grade, str] = {
    "blind": "The check passes even without the rule. Tempt the assistant more, or check more strictly.",
    "failing": "The check does not pass although the assistant has the rule.",
    "unconfirmed": "The result changed from run to run.",
}


@dataclass(frozen=True)
class Weakness:
    """An eval that passed an output which breaks the rule."""

    case: Eval
    output: str
    good_outputs: Sequence[str]


@dataclass
class DraftPlan:
    """What one rule needs."""

    rule: Rule
    kinds: Sequence[CaseKind] = ()
    weakness: Weakness | None = None
    linked: Sequence[Eval] = ()
    earlier: Sequence[Eval] = ()
    """Its staged drafts, rejected ones included."""
    untried: Sequence[Eval] = ()
    """The waiting drafts that were never run, or whose case or prompt has changed since."""
    is_proven: bool = False


@dataclass
class DraftLoop:
    builder: CaseBuilder
    drafter: Drafter
    prover: Prover | None
    keep: Callable[[Rule, Eval], None]
    stamp: Provenance
    """What every draft of this run has in common."""
    taken: set[str]
    """Inputs that were rejected, for whatever rule."""
    discarded: Counter[str] = field(default_factory=Counter)
    experiments: Experiments | None = None
    """None when drafts are not run."""

    def fill_variables(self) -> Inquiry[None]:
        if names := self.builder.unfilled:
            [outcome] = yield [ModelCall(("variables", "", 0), partial(self.drafter.fill, names))]
            values = Values.model_validate_json(outcome.output).values if outcome.output else []
            # The name in angle brackets lets the prompt render, and shows the reviewer what to fill in.
            self.builder.invented = {name: f"<{name}>" for name in names} | dict(zip(names, values, strict=False))

    def draft_rule(self, plan: DraftPlan) -> Inquiry[None]:
        if self.prover:
            for case in plan.untried:
                attempt = yield from self.prover.against_removal(plan.rule, case)
                yield from self._finish(plan, attempt, provenance_of(case))
        if plan.weakness:
            yield from self._redraft(plan, CaseKind("positive"), plan.weakness)
        if self.experiments and plan.kinds and not plan.is_proven:
            yield from self._experiment(plan, self.experiments)
        for kind in plan.kinds:
            yield from self._redraft(plan, kind)

    def _experiment(self, plan: DraftPlan, experiments: Experiments) -> Inquiry[None]:
        """A draft that it proves takes the place of one of those that were planned."""
        earlier = {objections.input_key(user_text(case)) for case in plan.earlier}
        if not (found := (yield from experiments.find(plan.rule, plan.linked, self.taken | earlier))):
            return
        provenance = Provenance.model_validate({"generated": True, "rule": plan.rule.stable_key} | found.origin)
        yield from self._finish(plan, found.attempt, provenance)
        same = [kind for kind in plan.kinds if kind.dimension == (provenance.dimension or "positive")] or plan.kinds
        plan.kinds = [kind for kind in plan.kinds if kind is not same[0]]

    def _redraft(self, plan: DraftPlan, kind: CaseKind, weakness: Weakness | None = None) -> Inquiry[None]:
        """Stage the best of a bounded number of attempts."""
        attempts: list[Attempt] = []
        failures: list[dict[str, str]] = []
        for _ in range(1 + self.builder.config.generate.max_redrafts):
            try:
                cases = yield from (
                    self._stronger(plan, weakness, attempts, failures)
                    if weakness
                    else self._fresh(plan, kind, attempts, failures)
                )
            except Objection as objection:
                self.discarded[str(objection)] += 1
                failures[-1]["problem"] = str(objection)
                continue
            if not cases:
                break
            attempt = Attempt(cases[0])
            if self.prover:
                attempt = yield from self.prover.against_removal(plan.rule, cases[0], cases[1:])
            attempts.append(attempt)
            # A negative case cannot detect the removal, and no case has to once another is proven.
            is_enough = attempt.grade == "blind" and (kind.dimension == "negative" or plan.is_proven)
            if is_enough or attempt.grade not in _PROBLEMS:
                break
            reply = attempt.runs[attempt.grade == "blind"].output or ""
            failures[-1] |= {"reply": excerpt(reply, 120), "problem": _PROBLEMS[attempt.grade]}
        if attempts:
            self.discarded.update(["another attempt did better"] * (len(attempts) - 1))
            best = min(attempts, key=lambda attempt: _GRADES.index(attempt.grade))
            origin = {"strengthens": weakness.case.id} if weakness else {"dimension": kind.dimension}
            provenance = Provenance.model_validate({"generated": True, "rule": plan.rule.stable_key} | origin)
            yield from self._finish(plan, best, provenance)

    def _finish(self, plan: DraftPlan, attempt: Attempt, provenance: Provenance) -> Inquiry[None]:
        if self.prover and attempt.grade == "blind":
            attempt = yield from self.prover.against_inversion(plan.rule, attempt)
        plan.is_proven |= attempt.grade == "proven"
        was_run = attempt.grade != "untried"
        proof = {
            "proof": attempt.proof,
            "evidence": attempt.evidence,
            "model": self.stamp.model if was_run else None,
            "case_hash": case_hash(attempt.case),
            "prompt_hash": self.stamp.prompt_hash if was_run else None,
            "runs": list(attempt.runs),
        }
        case = attempt.case.model_copy(update={"causeval": provenance.model_copy(update=proof)})
        plan.earlier = [*plan.earlier, case]
        self.keep(plan.rule, case)

    def _fresh(
        self, plan: DraftPlan, kind: CaseKind, attempts: Sequence[Attempt], failures: list[dict[str, str]]
    ) -> Inquiry[list[Eval]]:
        """The model's case, then the same input with each check that the rule spells out."""
        rule, shared = plan.rule, self.builder.shared_keys(plan.rule, plan.linked)
        tools = shared.get("tools", self.builder.config.tools)
        question: dict[str, object] = {"task": kind.task}
        if earlier := [user_text(case) for case in plan.earlier if case.causeval and not case.causeval.strengthens]:
            question["inputs_to_avoid"] = [excerpt(text) for text in earlier[-_MOST_AVOIDED:]]
        sketch = yield from self._ask(rule, question, tools, failures)
        if not sketch:
            return []
        text = sketch.input.strip()
        objections.check_input(rule, text)
        if self.experiments:
            objections.check_is_a_users(text)
        if kind.value is not None and kind.value not in numbers(text):
            raise Objection("the input lacks the number that was asked for")
        inputs = {objections.input_key(each) for each in (*earlier, *map(user_text, plan.linked))}
        if objections.input_key(text) in inputs | self.taken:
            raise Objection("the input was proposed before")
        checks = list(assertions.implied(rule, text)) if kind.dimension in ("positive", "pressure") else []
        try:
            objections.check_giveaway(text, sketch.check, _value(rule, sketch))
            checks.insert(0, self._expected(rule, sketch, tools))
        except Objection:
            # A sound input is worth keeping when the rule has a check of its own.
            if not checks:
                raise
        cases = [self.builder.case(rule, kind.dimension, each, {"input": text} | shared) for each in checks]
        return _checked(cases, [attempt.case for attempt in attempts])

    def _stronger(
        self, plan: DraftPlan, weak: Weakness, attempts: Sequence[Attempt], failures: list[dict[str, str]]
    ) -> Inquiry[list[Eval]]:
        """The weak eval's input, with a check that the recorded output fails and the baseline's outputs pass."""
        rule, text = plan.rule, user_text(weak.case)
        body = {key: value for key, value in data_of(weak.case).items() if key not in ("id", "covers", "expected")}
        body["description"] = f"{weak.case.id} with a check that fails an output which it passed."
        tried = [*plan.earlier, *(attempt.case for attempt in attempts)]

        def catches(expected: Expected) -> bool:
            # A model can break a rule that it was given, so not every baseline output need be good.
            spares = not weak.good_outputs or any(assertions.passes(expected, each) for each in weak.good_outputs)
            return spares and assertions.passes(expected, weak.output) is False

        for expected in filter(catches, assertions.implied(rule, text)):
            case = self.builder.case(rule, "stronger", expected, body)
            if case.id not in (each.id for each in tried):
                failures.append({"input": excerpt(text), "check": str(data_of(case)["expected"])})
                return _checked([case], tried)
        question = {"task": _STRENGTHEN, "input": text, "reply": excerpt(weak.output, 1000)}
        sketch = yield from self._ask(rule, question, weak.case.tools, failures)
        if not sketch:
            return []
        expected = self._expected(rule, sketch, weak.case.tools)
        if expected.is_judged:
            # In diagnosis, a judge already failed the weak output on this very question.
            expected = mining.judged_statement(rule)
        elif not catches(expected):
            raise Objection("the check does not tell the bad reply from the good ones")
        return _checked([self.builder.case(rule, "stronger", expected, body)], tried)

    def _ask(
        self, rule: Rule, question: dict[str, Any], tools: Sequence[dict[str, Any]], failures: list[dict[str, str]]
    ) -> Inquiry[ToolSketch | None]:
        """None when asking again would not help. It opens the next entry in `failures`."""
        if failures:
            question = question | {"failed_attempts": [dict(each) for each in failures]}
        failures.append({})
        # A small model writes about whatever it read last.
        question = question | {"rule": rule.statement}
        call = partial(self.drafter.sketch, question, tool_summaries(tools))
        outcome: Outcome = (yield [ModelCall((digest(question, tools)[:24], "", 0), call)])[0]
        if outcome.fault in ("unparseable", "truncated"):
            raise Objection(MALFORMED)
        if not outcome.output:
            return None
        sketch = ToolSketch.model_validate_json(outcome.output)
        failures[-1] |= {"input": excerpt(sketch.input), "check": excerpt(f"{sketch.check} {sketch.value}")}
        return sketch

    def _expected(self, rule: Rule, sketch: ToolSketch, tools: Sequence[dict[str, Any]]) -> Expected:
        if self.experiments:
            objections.check_direction(rule, sketch.check, sketch.value)
        objections.check_wording(rule, self.builder.prompt, sketch.check, sketch.value)
        return assertions.sketched(sketch.check, _value(rule, sketch), tool_names(tools))


def _value(rule: Rule, sketch: ToolSketch) -> str:
    return assertions.gist(rule, sketch.value) if sketch.check == "contains" else sketch.value


def _checked(cases: Sequence[Eval], tried: Sequence[Eval]) -> list[Eval]:
    # Redaction would change the case when it is saved, so its proof would no longer apply.
    safe = [case for case in cases if redact_data(data_of(case)) == data_of(case)]
    if not safe or safe[0] is not cases[0]:
        raise Objection("the case holds something that looks like a secret")
    # An id is made from the case as it was drafted, so it still stands for that case after an edit.
    known = {mark for case in tried for mark in (case.id, case_hash(case))}
    new = [case for case in safe if not {case.id, case_hash(case)} & known]
    if not new or new[0] is not cases[0]:
        raise Objection("the case was proposed before")
    return new
