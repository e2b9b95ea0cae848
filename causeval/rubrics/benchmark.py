"""Score a run against labels. Fail is the positive class."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from causeval.model.base import Record
from causeval.model.rubric_cases import Label
from causeval.rubrics.results import CheckStatus, ChosenOption, RubricRun, Scores, ratio

MIN_SAMPLES = 20
_BINS = 5
_DECIDED = ("pass", "fail")


class _Pair(NamedTuple):
    label: Label
    predicted: CheckStatus
    scores: Scores | None
    risk: float | None
    """The judge's probability of the failing option. None unless a single question decided the check."""


class Agreement(Record):
    labelled: int
    agreed: int
    agreement: float | None
    tp: int
    fp: int
    fn: int
    tn: int
    precision: float | None
    recall: float | None
    f1: float | None
    abstained: int
    """How many checks were labelled pass or fail, but came out as review or skipped."""
    errors: int
    abstention_rate: float | None
    """The share that abstained, among the checks labelled pass or fail."""


class CalibrationBin(Record):
    low: float
    high: float
    count: int
    mean_probability: float | None
    observed_fail_rate: float | None


class Calibration(Record):
    samples: int
    ece: float
    """The expected calibration error: how far the judge's probabilities are from the observed rates."""
    bins: list[CalibrationBin]


class CurvePoint(Record):
    threshold: float
    decided: int
    coverage: float | None
    accuracy: float | None
    precision: float | None
    recall: float | None


class Disagreement(Record):
    case_id: str
    rubric_id: str
    expected: str
    predicted: CheckStatus


class Benchmark(Record):
    schema_version: int = 1
    run_id: str
    model: str | None
    simulated: bool
    label_sources: dict[str, int]
    unmatched_labels: int
    overall: Agreement
    by_rubric: dict[str, Agreement]
    """Labelled parts of an answer, such as its sentences, are grouped under the key `RUBRIC#`."""
    calibration: Calibration | None
    automation_curve: list[CurvePoint]
    target_accuracy: float | None
    suggested_threshold: float | None
    disagreements: list[Disagreement]


def benchmark(run: RubricRun, labels: Sequence[Label], target_accuracy: float | None = None) -> Benchmark:
    pairs = _pairs(run, labels)
    groups = defaultdict(list)
    for pair in pairs:
        groups["".join(pair.label.rubric_id.partition("#")[:2])].append(pair)
    decidable = [pair for pair in pairs if pair.label.expected in _DECIDED]
    scored = [(pair.scores, pair.label.expected == "fail") for pair in decidable if pair.scores]
    risks = [(pair.risk, pair.label.expected == "fail") for pair in decidable if pair.risk is not None]
    curve = [_curve_point(scored, step / 20) for step in range(10, 20)] if scored else []
    reaching = (
        point.threshold
        for point in curve
        if target_accuracy is not None and point.decided >= MIN_SAMPLES and (point.accuracy or 0) >= target_accuracy
    )
    return Benchmark(
        run_id=run.run_id,
        model=run.provider.model,
        simulated=run.simulated,
        label_sources=dict(Counter(pair.label.source for pair in pairs)),
        unmatched_labels=len(labels) - len(pairs),
        overall=_agreement(pairs),
        by_rubric={name: _agreement(group) for name, group in groups.items()},
        calibration=_calibration(risks),
        automation_curve=curve,
        target_accuracy=target_accuracy,
        suggested_threshold=next(reaching, None),
        disagreements=[
            Disagreement(case_id=label.case_id, rubric_id=label.rubric_id, expected=label.expected, predicted=predicted)
            for label, predicted, *_ in pairs
            if not _agrees(label.expected, predicted)
        ],
    )


def _pairs(run: RubricRun, labels: Sequence[Label]) -> list[_Pair]:
    checks = {(check.case_id, check.rubric_id): check for check in run.checks}
    pairs = []
    for label in labels:
        rubric_id, _, part_id = label.rubric_id.partition("#")
        if (check := checks.get((label.case_id, rubric_id))) is None:
            continue
        answers = check.answers or {}
        if not part_id or check.status == "error":
            pairs.append(_Pair(label, check.status, check.scores, _fail_probability(list(answers.values()))))
        for part in (part for part in check.parts or () if part.id == part_id):
            own = [answer for key, answer in answers.items() if key.removesuffix(".r2") == f"{rubric_id}.{part_id}"]
            pairs.append(_Pair(label, part.status, part.scores, _fail_probability(own)))
    return pairs


def _fail_probability(answers: Sequence[ChosenOption]) -> float | None:
    shares = answers[0].probabilities if len(answers) == 1 else {}
    return shares.get("unacceptable", shares.get("contradicted"))


def _agrees(expected: str, predicted: CheckStatus) -> bool:
    return expected == predicted or {expected, predicted} == {"review", "skipped"}


def _agreement(pairs: Sequence[_Pair]) -> Agreement:
    seen = Counter((pair.label.expected, pair.predicted) for pair in pairs)
    tp, fp, fn, tn = seen["fail", "fail"], seen["pass", "fail"], seen["fail", "pass"], seen["pass", "pass"]
    agreed = sum(count for pair, count in seen.items() if _agrees(*pair))
    decidable = [pair.predicted for pair in pairs if pair.label.expected in _DECIDED]
    abstained = decidable.count("review") + decidable.count("skipped")
    return Agreement(
        labelled=len(pairs),
        agreed=agreed,
        agreement=ratio(agreed, len(pairs)),
        tp=tp,
        fp=fp,
        fn=fn,
        tn=tn,
        precision=ratio(tp, tp + fp),
        recall=ratio(tp, tp + fn),
        f1=ratio(2 * tp, 2 * tp + fp + fn),
        abstained=abstained,
        errors=sum(pair.predicted == "error" for pair in pairs),
        abstention_rate=ratio(abstained, len(decidable)),
    )


def _calibration(samples: Sequence[tuple[float, bool]]) -> Calibration | None:
    if len(samples) < MIN_SAMPLES:
        return None
    bins, error = [], 0.0
    for index in range(_BINS):
        inside = [(risk, failed) for risk, failed in samples if min(int(round(risk * _BINS, 9)), _BINS - 1) == index]
        expected, observed = sum(risk for risk, _ in inside), sum(failed for _, failed in inside)
        error += abs(expected - observed) / len(samples)
        bins.append(
            CalibrationBin(
                low=index / _BINS,
                high=(index + 1) / _BINS,
                count=len(inside),
                mean_probability=ratio(expected, len(inside)),
                observed_fail_rate=ratio(observed, len(inside)),
            )
        )
    return Calibration(samples=len(samples), ece=error, bins=bins)


def _curve_point(scored: Sequence[tuple[Scores, bool]], threshold: float) -> CurvePoint:
    seen = Counter(
        (failed, scores.unacceptable >= scores.acceptable)
        for scores, failed in scored
        if max(scores.acceptable, scores.unacceptable) >= threshold
    )
    caught = seen[True, True]
    return CurvePoint(
        threshold=threshold,
        decided=seen.total(),
        coverage=ratio(seen.total(), len(scored)),
        accuracy=ratio(caught + seen[False, False], seen.total()),
        precision=ratio(caught, caught + seen[False, True]),
        recall=ratio(caught, sum(failed for _, failed in scored)),
    )
