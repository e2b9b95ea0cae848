"""Turn a document into a record, or into one message with file, line and fix."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from causeval.errors import UsageError
from causeval.project.documents import Document, KeyPath

M = TypeVar("M", bound=BaseModel)

_PLAIN_WORDS = {
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "list_type": "should be a list",
    "string_type": "should be text. Put it in quotes",
    "string_too_short": "should not be empty",
}


def validate(shape: type[M], document: Document, data: Any = None, at: KeyPath = ()) -> M:
    """Validate `data`, which is at the path `at` in the document and defaults to the whole document."""
    try:
        return shape.model_validate(document.data if data is None else data, by_name=False)
    except ValidationError as error:
        # A misspelt key also makes the right one "missing": report the cause.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise _explain(shape, document, at, dict(problem)) from None


def _explain(shape: type[BaseModel], document: Document, at: KeyPath, problem: dict[str, Any]) -> UsageError:
    *inner, last = problem["loc"] or [""]
    # Pydantic names the members of a union as if they were keys.
    parents = [step for step in inner if isinstance(step, int) or "[" not in step]
    path = [*at, *parents, last]
    if problem["type"] == "extra_forbidden":
        return document.error(path, f'unknown key "{last}". {_suggest(shape, parents, last)}')
    if problem["type"] == "missing":
        return document.error(path, f'the key "{last}" is missing. Add it.')
    what = _PLAIN_WORDS.get(problem["type"], problem["msg"].removeprefix("Input ").removeprefix("Value error, "))
    where = ".".join(step for step in path if isinstance(step, str) and step and "[" not in step)
    return document.error(path, f"{where or 'the content'}: {what}.")


def _suggest(shape: type[BaseModel], parents: KeyPath, key: str) -> str:
    for step in parents:
        shape = _sections(shape).get(str(step), shape)
    known = {name.lower(): name for name in _keys(shape)}
    for section, inner in _sections(shape).items():
        if key in _keys(inner):
            return f'It belongs under "{section}".'
    if nearest := get_close_matches(key.lower(), known, n=1):
        return f'Did you mean "{known[nearest[0]]}"?'
    return f"The keys here are: {', '.join(known.values())}."


def _keys(shape: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in shape.model_fields.items()]


def _sections(shape: type[BaseModel]) -> dict[str, type[BaseModel]]:
    fields = zip(_keys(shape), shape.model_fields.values(), strict=True)
    return {key: inner for key, field in fields for inner in _records_in(field.annotation)}


def _records_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _records_in(argument)
