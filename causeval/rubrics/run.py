"""Load a jeval project, estimate a run of it, and carry the run out."""

import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import check_writable, digest, shown, write_text
from causeval.model.budget import Budget
from causeval.model.config import Price
from causeval.model.rubric_cases import RubricCase
from causeval.project.documents import Document
from causeval.project.dot_env import remember_secrets
from causeval.project.options import PathName
from causeval.project.validation import validate
from causeval.providers.judges.base import Judge
from causeval.rubrics.config import CONFIG_NAME, Pricing, RubricConfig
from causeval.rubrics.evaluate import Grading, dataset_fingerprint, grade_all, now, was_interrupted
from causeval.rubrics.journal import CaseJournal
from causeval.rubrics.judge_choice import JudgeChoice, choose_judge
from causeval.rubrics.judges import FixtureJudge, NoJudge
from causeval.rubrics.results import CaseResult, DatasetNote, JudgeName, RubricEstimate, RubricNote, RubricRun
from causeval.rubrics.rubric import Rubric
from causeval.rubrics.stored import load_cases, load_rubric_config, load_rubrics, write_run


@dataclass(frozen=True)
class RubricRunOptions:
    """Paths here are relative to the current folder, as on a command line."""

    config: PathName | None = None
    dataset: PathName | None = None
    rubrics: PathName | None = None
    limit: int | None = None
    mode: str | None = None
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    fixtures: PathName | None = None
    strict_fixtures: bool = False
    samples: int | None = None
    concurrency: int | None = None
    timeout_ms: int | None = None
    max_attempts: int | None = None
    max_usd: float | None = None
    record: PathName | None = None
    out: PathName | None = None
    label: Sequence[str] | None = None


class RubricJob:
    def __init__(
        self,
        options: RubricRunOptions,
        config: RubricConfig,
        rubrics: Sequence[Rubric],
        cases: Sequence[RubricCase],
        folder: Path = Path(),
        dataset: Path | None = None,
    ) -> None:
        """The config's paths start from `folder`."""
        self.options = options
        self.config = _with_flags(config, options)
        self.grading = Grading(rubrics, config.thresholds, config.digest)
        self.cases = cases
        self._folder = folder
        self._dataset = dataset
        self._tags = _tags(options.label or ())
        out = Path(options.out or folder / config.output)
        self._out_file = out if options.out and out.suffix.lower() == ".json" else None
        self._out_folder = out.parent if self._out_file else out
        self._journal_path = self._out_folder / f".{out.stem if self._out_file else 'run'}.unfinished.jsonl"

    @classmethod
    def open(cls, options: RubricRunOptions) -> "RubricJob":
        remember_secrets()
        path = Path(options.config or CONFIG_NAME)
        path = path / CONFIG_NAME if path.is_dir() else path
        config = load_rubric_config(path) if options.config or path.exists() else RubricConfig()
        dataset = _existing(options.dataset, path.parent / config.dataset, "--dataset")
        rubrics = load_rubrics(_existing(options.rubrics, path.parent / config.rubrics, "--rubrics"))
        return cls(options, config, rubrics, load_cases(dataset)[: options.limit], path.parent, dataset)

    def estimate(self) -> RubricEstimate:
        choice = self._choice
        planned = map(self.grading.questions, self.cases)
        asking = [(len(asked.by_key), asked.estimated_tokens) for asked in planned if asked.by_rubric]
        most_tokens = sum(choice.calls(questions) * tokens for questions, tokens in asking)
        return RubricEstimate(
            cases=len(self.cases),
            requests=len(asking),
            questions=sum(questions for questions, _ in asking),
            input_tokens=sum(tokens for _, tokens in asking),
            most_requests=sum(choice.calls(questions) for questions, _ in asking),
            cost_usd=choice.cost(most_tokens, sum(choice.calls(1) * questions for questions, _ in asking)),
            pricing=choice.pricing,
        )

    def judge(self) -> Judge:
        """Connect the judge. Every error that can stop a run from starting is raised here, before anything is spent."""
        options, settings = self.options, self.config.provider
        if options.mode not in ("fixture", "live"):
            raise UsageError("Say who judges: --mode fixture (simulated) or --mode live (a real judge).")
        if options.mode == "fixture":
            if options.provider or options.base_url or options.record:
                raise UsageError(
                    "--mode fixture asks no model. Use --mode live with --provider, --base-url or --record."
                )
            configured = self._folder / settings.fixtures if settings.fixtures else None
            return FixtureJudge(Path(options.fixtures) if options.fixtures else configured, settings.strict_fixtures)
        if all(rubric.kind == "grounded-values" for rubric in self.grading.rubrics):
            return NoJudge()
        if options.max_usd is not None:
            cost = self.estimate().cost_usd
            if cost is None:
                raise UsageError(f"--max-usd needs this judge's price. Add `pricing` to {CONFIG_NAME}.")
            if not cost <= options.max_usd:
                problem = f"The estimate of ${cost:.6f} is above --max-usd {options.max_usd:g}. Nothing was sent."
                raise UsageError(f"{problem} Raise the budget, or narrow the run with --limit.")
        judge = self._choice.connect(Path(options.record) if options.record else None)
        if judge.client and options.max_usd is not None:
            # The estimate knows nothing of retries, or of a judge that thinks before it answers.
            judge.client.budget = Budget(max_usd=options.max_usd)
            if pricing := self._choice.pricing:
                price = Price(input=pricing.input_per_million_tokens_usd, output=0)
                judge.client.settings = judge.client.settings.model_copy(update={"price": price})
        return judge

    def open_journal(self, judge: Judge) -> CaseJournal | None:
        """There is no journal when judging is free, or with --record, whose file must hold every case's replies."""
        if not judge.client or judge.name == "replay" or self.options.record:
            return None
        grading, provider = self.grading, self.config.provider
        settings = [*grading.rubrics, grading.thresholds, grading.digest]
        asked = [judge.name, judge.client.identity, provider.samples, provider.separate_questions]
        return CaseJournal(self._journal_path, [asked, [setting and setting.model_dump() for setting in settings]])

    def carry_out(
        self,
        judge: Judge,
        progress: Callable[[int, int], None] | None = None,
        journal: CaseJournal | None = None,
    ) -> RubricRun:
        config, grading = self.config, self.grading
        try:
            results = grade_all(grading, self.cases, judge, config.concurrency, progress, journal)
        finally:
            if judge.client and judge.client.recorder:
                judge.client.recorder.save()
        simulated = judge.name == "fixture"
        answered = (result.request.model for result in results if result.request and not result.error)
        rubrics = (rubric.model_dump(exclude_none=True) for rubric in grading.rubrics)
        settings = config.model_dump(include={"concurrency", "timeout_ms", "max_attempts"})
        return RubricRun(
            schema_version=1,
            run_id=str(uuid.uuid4()),
            created_at=min((result.started_at for result in results), default=now()),
            mode="fixture" if simulated else "live",
            simulated=simulated,
            provider=JudgeName(id=judge.name, model=next(answered, judge.model), requested_model=judge.model),
            dataset=DatasetNote(
                path=shown(self._dataset) if self._dataset else None,
                fingerprint=dataset_fingerprint(self.cases),
                case_count=len(self.cases),
                provenance=config.provenance,
            ),
            rubrics=[RubricNote.model_validate(rubric | {"fingerprint": digest(rubric)[:16]}) for rubric in rubrics],
            thresholds=grading.thresholds,
            settings=settings | {"digest": grading.digest.model_dump() if grading.digest else False},
            cost=_cost(results, self._choice.pricing) if judge.client else None,
            labels=self._tags or None,
            cases=results,
        )

    def check_output(self) -> None:
        check_writable(self._out_folder)

    def save(self, run: RubricRun, html: bool) -> list[Path]:
        path = self._out_file or self._out_folder / f"run-{re.sub('[:.]', '-', run.created_at)}-{run.mode}.json"
        write_run(path, run)
        is_out_of_money = any(case.error and case.error.kind == "budget-spent" for case in run.cases)
        if run.mode == "live" and not (was_interrupted(run) or is_out_of_money):
            self._journal_path.unlink(missing_ok=True)
        if html:
            from causeval.rubrics.html import render_run

            write_text(path.with_suffix(".html"), render_run(run))
        return [path, path.with_suffix(".html")] if html else [path]

    @cached_property
    def _choice(self) -> JudgeChoice:
        options = self.options
        return choose_judge(self.config, self._folder, options.provider, options.model, options.base_url)


def _with_flags(config: RubricConfig, options: RubricRunOptions) -> RubricConfig:
    def given(**flags: object) -> dict[str, object]:
        return {key: value for key, value in flags.items() if value is not None}

    data = config.model_dump()
    data |= given(concurrency=options.concurrency, timeoutMs=options.timeout_ms, maxAttempts=options.max_attempts)
    data["provider"] |= given(samples=options.samples, strictFixtures=options.strict_fixtures or None)
    return validate(RubricConfig, Document("arguments", "", data, is_json=False))


def _tags(labels: Sequence[str]) -> dict[str, str]:
    pairs = [label.partition("=") for label in labels]
    if not all(key and sign for key, sign, _ in pairs):
        raise UsageError("--label takes KEY=VALUE, as in --label commit=abc123.")
    return {key: value for key, _, value in pairs}


def _cost(results: Sequence[CaseResult], pricing: Pricing | None) -> dict[str, Any] | None:
    requests = [result.request for result in results if result.request]
    tokens = sum(request.usage.input_tokens for request in requests)
    if pricing:
        return {"estimatedUsd": pricing.of(tokens), "inputTokens": tokens, **pricing.model_dump(exclude_none=True)}
    costs = [request.cost_usd for request in requests if request.cost_usd is not None]
    return {"estimatedUsd": sum(costs), "inputTokens": tokens} if tokens and len(costs) == len(requests) else None


def _existing(given: PathName | None, configured: Path, flag: str) -> Path:
    if not given and not configured.exists():
        raise UsageError(f"{shown(configured)}: no such file. Pass {flag} or --config, or run `causeval rubric init`.")
    return Path(given or configured)
