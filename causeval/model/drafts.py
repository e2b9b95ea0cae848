"""Generated evals, from draft to decision."""

from typing import Any, Literal

from pydantic import Field

from causeval.model.base import Notice, Record, Written
from causeval.model.choices import Status

Dimension = Literal["positive", "negative", "boundary", "pressure"]
Proof = Literal["proven", "inversion-only", "unproven"]

HEADING = "GENERATED — UNREVIEWED"


class Generate(Written):
    cases_per_rule: int | None = Field(default=None, gt=0)
    """Default: one for each dimension that the rule lacks."""
    max_redrafts: int = Field(default=2, ge=0, le=10)
    staging_file: str = ".causeval/generated-evals.yaml"
    accepted_file: str = "evals/causeval-generated.yaml"


class ProofRun(Written):
    side: Literal["baseline", "mutant", "inverted", "control"]
    status: Status
    screening: bool = False
    """Whether the draft was chosen for how this run came out. If so, the run is not part of the proof."""
    recheck: bool = False
    """Whether the run came after the counted runs, to rule out a brief outage."""
    output: str | None = None
    detail: str | None = None


class Provenance(Written):
    generated: bool = False
    review: Literal["unreviewed", "accepted", "rejected"] = "unreviewed"
    rule: str | None = None
    """The stable key of the rule that it was drafted for."""
    dimension: Dimension | None = None
    strengthens: str | None = None
    """The id of the weak eval whose input this draft shares."""
    proof: Proof = "unproven"
    evidence: str | None = None
    model: str | None = None
    """The model that it was run on, if it was run."""
    case_hash: str | None = None
    prompt: list[str] = Field(default_factory=list)
    """The files that hold its prompt, for running it where no config names one."""
    home: str | None = None
    """The promptfoo config or the skill's eval file that it joins once accepted, from the project's folder."""
    assertion: str | None = None
    """The lines to add to the test that it strengthens, in that test's own language."""
    prompt_hash: str | None = None
    """A hash of the prompt that it was run on. The proof holds while this and the case's hash are unchanged."""
    runs: list[ProofRun] = Field(default_factory=list)


class Draft(Record):
    """A generated eval that awaits review. It counts in no metric."""

    id: str
    rule_id: str | None
    """Null when its rule has left the prompt."""
    rule: str
    dimension: Dimension | None
    strengthens: str | None
    proof: Proof
    evidence: str
    model: str | None
    input: str
    checks: list[str]
    case: dict[str, Any]
    """The eval, as it would stand in a file."""
    runs: list[ProofRun]
    assertion: str | None = None
    """The lines to add to the test that it strengthens."""


class Gap(Record):
    """The kinds of case that no eval linked to the rule seems to try."""

    rule_id: str
    missing: list[Dimension]


class Generation(Record):
    """What `causeval generate --json` prints."""

    schema_version: Literal[1] = 1
    staging_file: str
    rule_ids: list[str]
    """The rules that drafts were asked for."""
    drafts: list[Draft]
    """The drafts that this run wrote or tried again."""
    waiting: int
    """How many drafts await review in all."""
    discarded: dict[str, int]
    """How many attempts were not kept, by reason."""
    model: str
    replayed: bool
    executions: int
    requests: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    warnings: list[Notice]
    exit_code: int
