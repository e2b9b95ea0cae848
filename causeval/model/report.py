"""The shape of report.json."""

import math
from typing import Any, Literal

from pydantic import Field

from causeval.model.base import Notice, Record
from causeval.model.budget import Ceiling
from causeval.model.changes import Changes
from causeval.model.choices import Classification, Diagnosis, Effect, FailOn, SeenRole, Status
from causeval.model.config import Thresholds
from causeval.model.drafts import Draft, Gap
from causeval.model.effects import AssertionToAdd, EffectEvidence, SideBySide
from causeval.model.lock import Lock
from causeval.model.rules import Link, Rule, Source
from causeval.model.versions import CompareReport, PruneReport


class Shard(Record):
    number: int
    of: int
    inputs: dict[str, str]
    """A hash of each thing that the shards of one run must share, by its name."""
    against_baseline: bool
    lock: Lock | None = None
    """Its share of causeval.lock, which `merge` writes."""


class RunInfo(Record):
    mode: Literal["scan", "verify"]
    causeval_version: str
    started_at: str
    prompt_hash: str
    eval_suite_hash: str
    provider: str | None
    model: str | None
    runner: str | None
    """`native`, or the hash of the runner's command."""
    method: str | None
    mutation: str | None
    thresholds: dict[str, bool | int | float]
    analysis: str
    """The model that labelled rules and guessed links, or `offline` when heuristics did."""
    replayed: bool = False
    """Whether the answers came from recordings, and not from a live model."""
    used_lock: bool = False
    """Evidence from causeval.lock took the place of some runs."""
    partial: bool = False
    """Only some rules were selected."""
    fail_on: FailOn | None = None
    shard: Shard | None = None
    commands: dict[str, str] = Field(default_factory=dict)
    """By name, the commands to run next on this project. A shell command of the user's is left as YOUR_COMMAND."""
    commands_in_project: dict[str, str] = Field(default_factory=dict)
    """The same commands as typed in the project's own folder, if this run was started from another folder."""

    @property
    def gate_thresholds(self) -> Thresholds:
        """The gates' thresholds alone. `thresholds` also holds those of the config's `causal` section."""
        names = {field.alias for field in Thresholds.model_fields.values()}
        return Thresholds.model_validate({name: value for name, value in self.thresholds.items() if name in names})


class SeverityCounts(Record):
    critical: int
    high: int
    medium: int
    low: int


class Summary(Record):
    total_rules: int
    """The denominator: rules that are neither ignored nor left out of this run."""
    total_evals: int
    trace_covered: int
    trace_coverage: float
    causal_coverage: float | None
    """None after a scan, and when no rule got a verdict."""
    causally_covered: int
    pseudo_covered: int
    uncovered: int
    flaky: int
    indeterminate: int
    not_run: int
    high_risk_unprotected: int
    generated_unreviewed: int
    severity: SeverityCounts


class RunRecord(Record):
    eval_id: str
    side: str
    """`baseline` or `mutant`; `control` and `trial` for the two arms of a trial; `diagnosis` when explaining a miss;
    `pooled` for a run that lacked other rules too."""
    variant: str | None = None
    """What was done to the prompt, such as "R03 removed". Null for the sides `baseline` and `mutant`."""
    repetition: int
    status: Status
    output: str | None = None
    detail: str | None = None
    score: float | None = None


class EvalTally(Record):
    """One eval's results for one rule. `runs` counts passes and failures, and `lost` the runs with no evidence."""

    eval_id: str
    baseline_passes: int
    baseline_runs: int
    baseline_lost: int
    baseline_interval: tuple[float, float]
    """95% Wilson interval of the pass rate."""
    mutant_passes: int
    mutant_runs: int
    mutant_lost: int
    mutant_interval: tuple[float, float]


class Evidence(Record):
    baseline_pass_rate: float | None = None
    mutant_pass_rate: float | None = None
    effect: float | None = None
    thresholds: dict[str, float] = Field(default_factory=dict)
    runs: list[RunRecord] = Field(default_factory=list)


class Confounder(Record):
    kind: str
    detail: str


class CausalResult(Record):
    rule_id: str
    classification: Classification
    mapped_eval_ids: list[str] = Field(default_factory=list)
    killed_by: list[str] = Field(default_factory=list)
    reached_by: list[str] | None = Field(default=None, exclude_if=lambda value: value is None)
    """The evals whose requests held the rule. Absent when calls were not watched."""
    diff: str = ""
    interpretation: str
    reason: str | None = None
    """Why the rule is flaky, indeterminate or not run, or that it was never sent to a model."""
    undecided: bool = False
    """Whether errors or a stop left the rule without a verdict, so that the run is incomplete."""
    reused_from: str | None = None
    """When the evidence was gathered, if it came from causeval.lock."""
    pooled: bool = False
    """Whether the miss is based on runs that lacked other rules too."""
    confounders: list[Confounder] = Field(default_factory=list)
    effect: Effect | None = None
    """What the rule does to the answers. Null when they were not read."""
    effect_detail: str | None = None
    effect_evidence: EffectEvidence | None = None
    assertion_to_add: AssertionToAdd | None = None
    side_by_side: SideBySide | None = None
    diagnosis: Diagnosis | None = None
    """For a missed removal, the same finding as `effect`, in the vocabulary of earlier releases."""
    diagnosis_detail: str | None = None
    violating_output: str | None = None
    """An output that breaks the rule and still passed."""
    redundant_with: list[str] = Field(default_factory=list)
    harms: list[str] = Field(default_factory=list)
    """The evals that fail on the prompt as it is, and were proven to pass without this rule."""
    per_eval: list[EvalTally] = Field(default_factory=list)
    evidence: Evidence = Field(default_factory=Evidence)

    @property
    def is_decided(self) -> bool:
        """Whether the rule got a verdict. An error, a spent budget or being left out says nothing about protection."""
        return not self.undecided and self.classification != "not-run"

    @property
    def is_covered(self) -> bool:
        return self.classification == "causally-covered"

    @property
    def is_gap(self) -> bool:
        return self.is_decided and not self.is_covered

    @property
    def is_missed(self) -> bool:
        return self.classification in ("uncovered", "pseudo-covered")

    @property
    def is_blind_spot(self) -> bool:
        """Whether the answers break the rule once it is removed, and yet no test fails."""
        return self.effect == "changes-answers" and self.is_missed

    @property
    def is_never_sent(self) -> bool:
        return self.reached_by == [] and self.reason is not None and self.is_missed


class Spending(Record):
    executions: int
    reused: int = 0
    """Outcomes taken from the journal by --resume, which cost nothing now."""
    requests: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    seconds: float


class RulePlace(Record):
    """Where a rule is in a listing. Offsets and columns count code points, and ends are exclusive."""

    rule_id: str
    start: int
    end: int
    column_start: int
    """The column in the file, counted from 1."""
    column_end: int


class Listing(Record):
    """One message of a prompt file: decoded, redacted and with plain newlines."""

    file: str
    role: str
    text: str
    lines: list[int]
    """For each line of the text, the line of the file on which it starts."""
    places: list[RulePlace]
    """The rules' places, in the order of the text. A rule's places match its `source`, and then its `repeats`."""


class FoundPrompt(Record):
    name: str
    """The name to use for this prompt on the command line or in the config."""
    file: str
    line: int
    rules: int


class SentText(Record):
    """A text of the project that the first pass sent to a model."""

    file: str
    line: int
    role: SeenRole
    """Only the application's texts have rules. `unclear` earns no coverage until the config's `roles` settles it."""
    name: str
    """The name to use for this text under `roles` in the config."""
    opening: str
    instructs: bool


class FoundSuite(Record):
    tool: str
    files: int
    flags: str
    """What to add to `causeval verify`, quoted for the shell."""
    variables: str = ""
    """Settings of environment variables that go in front of the command."""


class FirstPassResults(Record):
    """How each test did the first time that it ran on the prompts as they are. The lists hold eval ids."""

    passed: int
    failed: list[str]
    skipped: list[str]
    errored: list[str]
    """The tests that gave no evidence, as when the test or a model call broke."""
    messages: dict[str, str] = Field(default_factory=dict)
    """By eval id, what the suite said of each test that did not pass."""


class Report(Record):
    """The result of a scan or a verification."""

    schema_version: Literal[1] = 1
    run: RunInfo
    summary: Summary
    first_pass: FirstPassResults | None = None
    project_folder: str = "."
    """The folder that file names start from, as a path from the top of its git repository."""
    prompts: list[FoundPrompt] = Field(default_factory=list)
    suites: list[FoundSuite] | None = None
    """The test suites that could serve as evals. They are looked for when a folder is scanned and there is no eval."""
    sent_texts: list[SentText] = Field(default_factory=list)
    listings: list[Listing] = Field(default_factory=list)
    rules: list[Rule]
    non_rules: list[Source] = Field(default_factory=list)
    """Sentences and list items that were read and judged not to be rules."""
    evals: list[dict[str, Any]]
    mappings: list[Link]
    causal_results: list[CausalResult]
    idle_evals: list[str] = Field(default_factory=list)
    """Evals that ran against a mutant and detected no removal."""
    changes: Changes | None = Field(default=None, exclude_if=lambda value: value is None)
    """What differs from the --baseline, or else from the ref of --changed-since or --settings-from."""
    compare: CompareReport | None = Field(default=None, exclude_if=lambda value: value is None)
    prune: PruneReport | None = Field(default=None, exclude_if=lambda value: value is None)
    """`compare` and `prune` hold the results of those commands, if they have since run on the same prompts."""
    pass_without_skill: list[str] = Field(default_factory=list)
    """The ids of a skill's statements that also pass with no skill at all."""
    gaps: list[Gap] = Field(default_factory=list)
    drafts: list[Draft] = Field(default_factory=list)
    usage: Spending
    warnings: list[Notice]
    failed_gates: list[str] = Field(default_factory=list)
    exit_code: int = 0
    """What the command exits with."""

    @property
    def was_stopped(self) -> bool:
        return any(notice.code == "run-stopped" for notice in self.warnings)

    def credible_links(self) -> dict[str, list[str]]:
        """Eval ids by rule id."""
        return credible(self.mappings, self.run.thresholds["mappingConfidence"])


class Bounds(Record):
    executions: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Forecast(Bounds):
    """What a watched suite is likely to take after its first pass."""

    seconds: float
    own_calls: int
    """The most that causeval's own judge and analysis model add."""
    own_cost_usd: float | None


# A suite that protects every rule, with unsteady tests, can take this many times the expected figure.
_MARGIN = 5
# causeval neither asks before a run that stays below these limits, nor stops it.
SMALL_BILL_USD = 2
_LOWEST_CEILING_CALLS = 1000


class Estimate(Record):
    """What `causeval verify --dry-run --json` prints."""

    schema_version: Literal[1] = 1
    rules: int
    least: Bounds
    most: Bounds
    forecast: Forecast | None = Field(default=None, exclude_if=lambda value: value is None)
    """Known only after a first watched pass, and so never in a dry run."""
    expected: Bounds | None = None
    """What a suite like this one usually takes."""
    note: str | None = None
    """Why the runner makes more eval runs than the verification asks for."""

    @property
    def likeliest(self) -> Bounds:
        return self.forecast or self.expected or self.least

    @property
    def ceiling(self) -> Ceiling:
        """Where a run with no budget stops. It is in calls when a watched suite has no known price."""
        if self.forecast is None:
            return Ceiling(usd=_as_printed(self.most.cost_usd) if self.most.cost_usd else math.inf)
        if self.forecast.cost_usd is None:
            return Ceiling(calls=max(_MARGIN * self.forecast.calls + self.forecast.own_calls, _LOWEST_CEILING_CALLS))
        most_usd = _MARGIN * self.forecast.cost_usd + (self.forecast.own_cost_usd or 0)
        return Ceiling(usd=_as_printed(max(most_usd, SMALL_BILL_USD)))


def _as_printed(usd: float) -> float:
    return max(round(usd, 2 if usd >= 1 else 4), 0.0001)


class SuiteRun(Record):
    """What `causeval run --json` prints."""

    schema_version: Literal[1] = 1
    model: str | None
    replayed: bool
    results: list[RunRecord]
    warnings: list[Notice]
    exit_code: int


def credible(links: list[Link], threshold: float) -> dict[str, list[str]]:
    """Eval ids by rule id, the likeliest first."""
    linked: dict[str, list[str]] = {}
    for link in sorted(links, key=lambda link: -link.confidence):
        if link.confidence >= threshold:
            linked.setdefault(link.rule_id, []).append(link.eval_id)
    return linked
