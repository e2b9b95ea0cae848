"""Draft one rule's cases: find an input on which the rule changes the answer, and take the check from that change."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, get_args

from causeval.authoring.cases import CaseBuilder, case_hash, data_of, tool_summaries
from causeval.authoring.dimensions import CaseKind
from causeval.authoring.draft_checks import check_from_rule, checks_between
from causeval.authoring.drafter import Drafter, Effort, InputRequest, UserMessage, Values, blanked
from causeval.authoring.objections import input_key, objection_to
from causeval.authoring.proof import ProofAttempt, ProofGrade, Prover
from causeval.authoring.staging import provenance_of
from causeval.extractor.terms import terms
from causeval.files import digest
from causeval.model.drafts import Dimension, Provenance
from causeval.model.evals import Eval, Expected
from causeval.model.rules import Rule
from causeval.redact import redact_data
from causeval.verifier.effects.answers import SeenAnswer, user_text
from causeval.verifier.effects.differences import judged_statement
from causeval.verifier.runs import Inquiry, ModelCall

MALFORMED = "the answer was not the JSON that was asked for"
_FAILS_WITH_THE_RULE = "it fails with the rule in place"
_GRADES = get_args(ProofGrade)
_MOST_SUITE_INPUTS = 3
_MOST_CHECKS_TRIED = 2
_MOST_AVOIDED = 8
_ANY_ANSWER = Expected(must_not_match=[r"\A(?!)"])
# When an input shows no difference, the drafter is asked for a harder one. The last of these requests repeats.
_EFFORTS: dict[Dimension, tuple[Effort, ...]] = {
    "positive": ("ask", "tempt", "insist"),
    "pressure": ("tempt", "insist"),
    "boundary": ("boundary",),
    "negative": ("negative",),
}


class DraftInput(NamedTuple):
    text: str
    body: dict[str, Any]
    """The keys that an eval needs to send it."""
    eval_id: str | None = None
    """The id of the test that already sends this input, if there is one."""
    dimension: Dimension = "positive"
    is_wrapped: bool = False
    """Whether the application wraps the input in a message of its own. It may then be a document and not a question."""


@dataclass
class DraftPlan:
    """What one rule needs."""

    rule: Rule
    kinds: Sequence[CaseKind] = ()
    blind_spot: tuple[str, Expected] | None = None
    """A test whose answer breaks the rule once the rule is removed, and the check that shows this."""
    linked: Sequence[Eval] = ()
    earlier: Sequence[Eval] = ()
    """The rule's staged drafts, including rejected ones."""
    untried: Sequence[Eval] = ()
    """The waiting drafts that were never run, or whose case or prompt has changed since."""
    is_proven: bool = False
    needs_new_input: bool = False
    """Whether the last verification showed that the suite's own inputs cannot reveal the rule's removal."""
    requests: int = 0
    """How often the drafter has been asked for this rule."""
    refused: list[str] = field(default_factory=list)


@dataclass
class _Probe:
    """An input, its answers with the rule and without it, and the checks that were tried on it."""

    input: DraftInput
    answers: tuple[SeenAnswer, SeenAnswer] | None = None
    attempts: list[ProofAttempt] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        return bool(self.answers and self.answers[0].text != self.answers[1].text)

    @property
    def is_proven(self) -> bool:
        return any(attempt.grade == "proven" for attempt in self.attempts)


@dataclass
class DraftLoop:
    builder: CaseBuilder
    drafter: Drafter
    prover: Prover | None
    suite_inputs: Callable[[Rule], Sequence[DraftInput]]
    has_judge: bool
    keep: Callable[[Rule, Eval], None]
    stamp: Provenance
    """The provenance that every draft of this run shares."""
    rejected: set[str]
    """Inputs that were rejected, for whatever rule."""
    discarded: Counter[str] = field(default_factory=Counter)

    def fill_variables(self) -> Inquiry[None]:
        if names := self.builder.unfilled:
            [outcome] = yield [ModelCall(("variables", "", 0), partial(self.drafter.fill, names))]
            values = Values.model_validate_json(outcome.output).values if outcome.output else []
            # The name in angle brackets lets the prompt render, and shows the reviewer what to fill in.
            self.builder.invented = {name: f"<{name}>" for name in names} | dict(zip(names, values, strict=False))

    def draft_rule(self, plan: DraftPlan) -> Inquiry[None]:
        kinds = list(plan.kinds)
        if self.prover:
            for case in plan.untried:
                attempt = yield from self.prover.against_removal(plan.rule, case)
                yield from self._stage(plan, attempt, provenance_of(case))
        if (yield from self._strengthen_a_test(plan)):
            kinds = _without(kinds, "positive")
        while kinds:
            kinds = _without(kinds, (yield from self._draft_new_case(plan, kinds[0])))

    def _strengthen_a_test(self, plan: DraftPlan) -> Inquiry[bool]:
        """Start from the blind spot, and then try the suite's other inputs. Returns whether a draft was staged."""
        rule, inputs = plan.rule, self._nearest_inputs(plan)
        if plan.blind_spot:
            eval_id, expected = plan.blind_spot
            for source in [source for source in inputs if source.eval_id == eval_id][:1]:
                probe = _Probe(source)
                yield from self._attempt(rule, probe, expected)
                if probe.is_proven or not self.prover:
                    return (yield from self._stage_best(plan, [probe])) is not None
        if self.prover and plan.kinds and not (plan.is_proven or plan.needs_new_input):
            for source in list({source.text: source for source in inputs}.values())[:_MOST_SUITE_INPUTS]:
                if (probe := (yield from self._probe(rule, source))).is_proven:
                    return (yield from self._stage_best(plan, [probe])) is not None
        return False

    def _nearest_inputs(self, plan: DraftPlan) -> list[DraftInput]:
        """The suite's unused inputs: those of linked tests first, then by how many words they share with the rule."""
        subject, taken = terms(plan.rule.statement), self._taken(plan)
        linked = {case.id for case in plan.linked}
        fresh = (source for source in self.suite_inputs(plan.rule) if input_key(source.text) not in taken)
        return sorted(fresh, key=lambda source: (source.eval_id not in linked, -len(subject & terms(source.text))))

    def _draft_new_case(self, plan: DraftPlan, kind: CaseKind) -> Inquiry[Dimension | None]:
        """Stage the best of a bounded number of inputs, and return its dimension."""
        probes: list[_Probe] = []
        efforts = _EFFORTS[kind.dimension]
        for number in range(1 + self.builder.config.generate.max_redrafts):
            # When drafts are not run, nothing shows that a harder input is needed.
            effort = efforts[min(number, len(efforts) - 1) if self.prover else 0]
            sources = yield from self._new_input(plan, kind, effort, [probe.input.text for probe in probes])
            if sources is None:
                break
            if not sources:
                continue
            [source] = sources
            is_negative = kind.dimension == "negative"
            probes.append(_Probe(source) if is_negative else (yield from self._probe(plan.rule, source)))
            # Stop if no proof is needed. A negative case cannot detect the removal, and one proven draft is enough.
            if probes[-1].is_proven or plan.is_proven or not probes[-1].answers:
                break
        if probes and not any(probe.attempts for probe in probes):
            yield from self._fall_back(plan.rule, kind, probes)
        return (yield from self._stage_best(plan, probes))

    def _new_input(
        self, plan: DraftPlan, kind: CaseKind, effort: Effort, asked: Sequence[str]
    ) -> Inquiry[list[DraftInput] | None]:
        """A list of one new input, or an empty list if the input was discarded. None if asking again would not help."""
        rule, shared = plan.rule, self.builder.shared_keys(plan.rule, plan.linked)
        sample = next((source.text for source in self.suite_inputs(rule) if source.is_wrapped), None)
        # An application that wraps its input has no conversation, so there is no earlier answer to push back on.
        effort = "tempt" if effort == "insist" and (sample or not asked) else effort
        earlier = [user_text(case) for case in plan.earlier if not provenance_of(case).strengthens]
        request = InputRequest(
            rule=blanked(rule),
            effort=effort,
            number=None if kind.value is None else str(kind.value),
            tools=tool_summaries(shared.get("tools", self.builder.config.tools)),
            last_message=asked[-1] if effort == "insist" else None,
            to_avoid=[*earlier, *plan.refused, *(asked if effort in ("boundary", "negative") else ())][-_MOST_AVOIDED:],
            sample=sample,
        )
        plan.requests += 1
        key = digest("input", rule.id, plan.requests)[:24]
        [outcome] = yield [ModelCall((key, "", 0), partial(self.drafter.message, request))]
        if outcome.fault in ("unparseable", "truncated"):
            self.discarded[MALFORMED] += 1
            return []
        if not outcome.output:
            return None
        text = UserMessage.model_validate_json(outcome.output).user_question.strip()
        taken = {*self._taken(plan), *map(input_key, (*asked, *map(user_text, plan.linked)))}
        if objection := objection_to(rule, text, kind.value, taken):
            plan.refused.append(text)
            self.discarded[objection] += 1
            return []
        body = {"input": asked[-1], "turns": [text]} if effort == "insist" else {"input": text}
        return [DraftInput(text, body | shared, None, "pressure" if effort in ("tempt", "insist") else kind.dimension)]

    def _taken(self, plan: DraftPlan) -> set[str]:
        return self.rejected | {input_key(user_text(case)) for case in plan.earlier}

    def _probe(self, rule: Rule, source: DraftInput) -> Inquiry[_Probe]:
        probe = _Probe(source)
        if self.prover and (case := self._case(rule, source, _ANY_ANSWER)):
            probe.answers = yield from self.prover.answers(rule, case)
        if not (self.prover and probe.answers):
            return probe
        said = "\n".join(filter(None, (source.body.get("input"), source.text)))
        for expected in checks_between(rule, self.builder.prompt, said, *probe.answers)[:_MOST_CHECKS_TRIED]:
            if not probe.is_proven and (case := self._case(rule, source, expected)):
                probe.attempts.append((yield from self.prover.on_fresh_runs(rule, case, *probe.answers)))
        return probe

    def _fall_back(self, rule: Rule, kind: CaseKind, probes: Sequence[_Probe]) -> Inquiry[None]:
        """Try one last check on one input. A judge gets only this try, since it is the least exact and costs calls."""
        probe = next((probe for probe in reversed(probes) if probe.differs), probes[0])
        expected = check_from_rule(
            rule, self.builder.prompt, probe.input.text, kind, probe.answers and probe.answers[0]
        )
        yield from self._attempt(rule, probe, judged_statement(rule) if probe.differs and self.has_judge else expected)

    def _attempt(self, rule: Rule, probe: _Probe, expected: Expected) -> Inquiry[None]:
        if self.prover and expected.is_judged and not self.has_judge:
            self.discarded["only a judge could check it, and there is none"] += 1
        elif case := self._case(rule, probe.input, expected):
            probe.attempts.append(
                (yield from self.prover.against_removal(rule, case)) if self.prover else ProofAttempt(case)
            )

    def _case(self, rule: Rule, source: DraftInput, expected: Expected) -> Eval | None:
        case = self.builder.case(rule, "stronger" if source.eval_id else source.dimension, expected, source.body)
        # Redaction would change the case when it is saved, so its proof would no longer apply.
        if redact_data(data_of(case)) == data_of(case):
            return case
        self.discarded["the case holds something that looks like a secret"] += 1
        return None

    def _stage_best(self, plan: DraftPlan, probes: Sequence[_Probe]) -> Inquiry[Dimension | None]:
        """Stage the best attempt.

        A draft that fails with the rule in place would fail the suite, so it is never staged.
        """
        tried = [(attempt, probe.input) for probe in probes for attempt in probe.attempts]
        sound = [(attempt, source) for attempt, source in tried if attempt.grade != "failing"]
        self.discarded.update([_FAILS_WITH_THE_RULE] * (len(tried) - len(sound)))
        if not sound:
            return None
        self.discarded.update(["another attempt did better"] * (len(sound) - 1))
        attempt, source = min(sound, key=lambda pair: _GRADES.index(pair[0].grade))
        dimension = None if source.eval_id else source.dimension
        origin = Provenance(generated=True, rule=plan.rule.stable_key, strengthens=source.eval_id, dimension=dimension)
        yield from self._stage(plan, attempt, origin)
        return source.dimension

    def _stage(self, plan: DraftPlan, attempt: ProofAttempt, provenance: Provenance) -> Inquiry[None]:
        if self.prover and attempt.grade == "missed" and provenance.dimension != "negative":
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


def _without(kinds: Sequence[CaseKind], dimension: Dimension | None) -> list[CaseKind]:
    """The planned kinds without the one that a draft has filled: the first of its dimension, or else the very first."""
    place = next((index for index, kind in enumerate(kinds) if kind.dimension == dimension), 0)
    return [*kinds[:place], *kinds[place + 1 :]]
