"""Recorded cases and their labels, in jeval's format. As there, unknown keys are dropped."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from causeval.model.base import AnyCase, FromYaml, JsonObject, NonEmpty, Record

ID_CHARACTERS = "A-Za-z0-9._:-"
MAX_ID_LENGTH = 200


def _is_id(text: str) -> str:
    if not re.fullmatch(f"[A-Za-z0-9][{ID_CHARACTERS}]*", text):
        raise ValueError("an id starts with a letter or a digit, and has only those and . _ : -")
    return text


Id = Annotated[str, Field(max_length=MAX_ID_LENGTH), AfterValidator(_is_id)]
Content = Annotated[str, Field(max_length=200_000)]
LabelStatus = Annotated[Literal["pass", "fail", "review", "skipped"], AnyCase]
LabelSource = Annotated[Literal["synthetic", "human", "imported"], AnyCase]


class RubricTurn(Record):
    id: NonEmpty
    role: Annotated[Literal["system", "user", "assistant", "tool"], AnyCase]
    content: Content
    name: str | None = None
    tool_event_id: str | None = None


class ContextDocument(Record):
    id: NonEmpty
    title: str | None = None
    content: Annotated[Content, Field(min_length=1)]


class Event(Record):
    id: NonEmpty
    name: NonEmpty
    status: Annotated[Literal["success", "failure"], AnyCase]
    input: Annotated[Any, FromYaml] = None
    output: Annotated[Any, FromYaml] = None
    error: str | None = None


class ExpectedLabel(Record):
    status: LabelStatus
    source: LabelSource = "synthetic"
    note: str | None = None


class RubricCase(Record):
    id: Id
    input: Content
    output: Content
    messages: list[RubricTurn] | None = Field(default=None, max_length=500)
    context: list[ContextDocument] | None = Field(default=None, max_length=200)
    policy: str | None = Field(default=None, max_length=100_000)
    tool_events: list[Event] | None = Field(default=None, max_length=500)
    """An empty list means that no tool ran. None means that it is not known."""
    metadata: JsonObject | None = None
    expected: dict[str, ExpectedLabel] | None = None


class Label(Record):
    case_id: NonEmpty
    rubric_id: NonEmpty
    """A rubric's id, or one part of its check, as in `claim-support#s3`."""
    expected: LabelStatus
    source: LabelSource = "synthetic"
    reviewer: str | None = None
    note: str | None = None
