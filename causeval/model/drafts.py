"""Generated evals, from draft to decision."""

from typing import Literal

from pydantic import Field

from causeval.model.base import Record, Written


class Generate(Written):
    cases_per_rule: int | None = Field(default=None, gt=0)
    staging_file: str = ".causeval/generated-evals.yaml"
    accepted_file: str = "evals/causeval-generated.yaml"


class Provenance(Written):
    generated: bool = False
    review: Literal["unreviewed", "accepted", "rejected"] = "unreviewed"


class Draft(Record):
    rule_id: str


class Gap(Record):
    rule_id: str
