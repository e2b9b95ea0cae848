"""Read and write datasets, rubric files, labels and runs."""

import json
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown, write_pieces
from causeval.model.base import Record
from causeval.model.rubric_cases import Label, RubricCase
from causeval.project.documents import Document, load_document
from causeval.project.evals import json_lines
from causeval.project.validation import validate
from causeval.redact import redact_data
from causeval.rubrics.builtin import BUILTIN
from causeval.rubrics.config import RubricConfig
from causeval.rubrics.results import RubricRun
from causeval.rubrics.rubric import Rubric

_MAX_RUN_BYTES = 2**30


def load_cases(path: Path) -> list[RubricCase]:
    return cases_in(json_lines(path))


def cases_in(documents: Iterable[Document]) -> list[RubricCase]:
    cases: dict[str, RubricCase] = {}
    for document in documents:
        case = validate(RubricCase, document)
        if case.id in cases:
            raise document.error((), f'the case id "{case.id}" is repeated. Rename one.')
        cases[case.id] = case
    return list(cases.values())


def load_labels(*paths: Path) -> list[Label]:
    """Read label files. If a check has two labels, the later one counts."""
    labels = (validate(Label, document) for path in paths for document in json_lines(path))
    return list({(label.case_id, label.rubric_id): label for label in labels}.values())


def embedded_labels(cases: Iterable[RubricCase]) -> list[Label]:
    return [
        Label(
            case_id=case.id,
            rubric_id=rubric_id,
            expected=expectation.status,
            source=expectation.source,
            note=expectation.note,
        )
        for case in cases
        for rubric_id, expectation in (case.expected or {}).items()
    ]


def load_rubrics(path: Path) -> list[Rubric]:
    return rubrics_in(load_document(path))


def rubrics_in(document: Document) -> list[Rubric]:
    """An entry is a rubric, or the id of a built-in one."""
    if not isinstance(document.data, list) or not document.data:
        raise document.error((), "a rubric file holds a list of one or more rubrics.")
    rubrics: dict[str, Rubric] = {}
    for index, entry in enumerate(document.data):
        if isinstance(entry, str) and entry not in BUILTIN:
            raise document.error([index], no_such_rubric(entry, BUILTIN))
        rubric = validate(Rubric, document, BUILTIN[entry] if isinstance(entry, str) else entry, [index])
        if problem := clash(rubric, rubrics.values()):
            raise document.error([index], problem)
        rubrics[rubric.id] = rubric
    return list(rubrics.values())


def clash(rubric: Rubric, others: Iterable[Rubric]) -> str | None:
    for other in others:
        if rubric.id == other.id:
            return f'the rubric id "{rubric.id}" is repeated. Rename one.'
        short, long = sorted((rubric, other), key=lambda candidate: len(candidate.id))
        if short.owns_question(long.id):
            return f'the rubric id "{long.id}" is also the key of a question of "{short.id}". Rename it.'
    return None


def no_such_rubric(name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name, names := list(known), n=1)
    fix = f'Did you mean "{nearest[0]}"?' if nearest else f"There are: {', '.join(names)}."
    return f'there is no rubric "{name}". {fix}'


def load_rubric_config(path: Path) -> RubricConfig:
    return validate(RubricConfig, load_document(path))


def json_line(record: Record) -> str:
    return json.dumps(redact_data(record.model_dump(exclude_none=True)), ensure_ascii=False) + "\n"


def run_json(run: RubricRun) -> Iterator[str]:
    """The run's JSON in pieces, with one case per line, so that a large run is never in memory twice."""
    head: dict[str, Any] = run.model_dump(exclude={"cases"}, exclude_none=True)
    head |= {"cost": run.cost, "summary": run.summary.model_dump()}
    yield json.dumps(redact_data(head), indent=2, ensure_ascii=False).removesuffix("\n}") + ',\n  "cases": ['
    for index, case in enumerate(run.cases):
        yield f"{',' if index else ''}\n    {json.dumps(case.model_dump(exclude_none=True), ensure_ascii=False)}"
    yield "\n  ]\n}\n"


def write_run(path: Path, run: RubricRun) -> None:
    write_pieces(path, run_json(run))


def load_run(path: Path) -> RubricRun:
    try:
        return RubricRun.model_validate_json(read_text(path, _MAX_RUN_BYTES).removeprefix(BOM))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "file"
        message = f"not a version 1 run file ({where}: {problem['msg']}). `causeval rubric run` writes one."
        raise UsageError(f"{shown(path)}: {message}") from None
