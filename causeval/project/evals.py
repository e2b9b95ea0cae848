"""Find and load eval files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown
from causeval.model.base import Notice
from causeval.model.evals import Eval, EvalFile
from causeval.model.rubric_cases import RubricCase
from causeval.project.documents import Document, KeyPath, check_eval_count, load_document, parse_json
from causeval.project.foreign_evals import how_to_run
from causeval.project.globs import files_matching
from causeval.project.recorded_cases import as_eval
from causeval.project.tree import entries
from causeval.project.validation import validate

_SCRIPT = re.compile(r"\.(?:py|[cm]?[jt]s)$")
_MOST_STRAYS_NAMED = 5
_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
# A folder of jeval cases holds these too, and they are not eval files.
_NOT_EVAL_FILES = ("rubrics.json", "jeval.config.json")


@dataclass
class Suite:
    files: list[Path]
    evals: list[Eval] = field(default_factory=list)
    """The evals that count. A generated eval is here only once it is accepted."""
    unreviewed: int = 0
    origins: dict[str, tuple[Document, KeyPath]] = field(default_factory=dict)
    accepted: list[Eval] = field(default_factory=list)
    """The members of `evals` that come from eval files beside a team's own suite."""

    def without_accepted(self) -> "Suite":
        ids = {case.id for case in self.accepted}
        return replace(self, evals=[case for case in self.evals if case.id not in ids], accepted=[])

    def error(self, eval_id: str, message: str, *keys: str | int) -> UsageError:
        document, path = self.origins[eval_id]
        return document.error([*path, *keys], f'eval "{eval_id}" {message}')


def find_eval_files(patterns: Sequence[str], folder: Path) -> list[Path]:
    found: dict[Path, Path] = {}
    for pattern in patterns:
        literal = folder / pattern
        if literal.is_dir():
            paths = [path for path in literal.rglob("*") if path.suffix.lower() in _SUFFIXES and path.is_file()]
        elif literal.is_file():
            paths = [literal]
        else:
            paths = files_matching(_any_case_suffix(pattern), folder)
        found |= {path.resolve(): path for path in sorted(paths)}
    return [path for path in found.values() if path.name not in _NOT_EVAL_FILES]


def _any_case_suffix(pattern: str) -> str:
    stem, dot, suffix = pattern.rpartition(".")
    if dot + suffix.lower() not in _SUFFIXES:
        return pattern
    return stem + dot + "".join(f"[{letter.lower()}{letter.upper()}]" for letter in suffix)


def load_suite(files: list[Path]) -> Suite:
    suite = Suite(files)
    for file in files:
        for case, document, path in _read(file):
            if case.id in suite.origins:
                other = suite.origins[case.id][0].name
                raise document.error(path, f'the eval id "{case.id}" is also used in {other}. Rename one.')
            suite.origins[case.id] = document, path
            check_eval_count(len(suite.origins), document.name)
            if case.input is not None and case.messages:
                raise suite.error(case.id, "has both input and messages. Keep one.", "messages")
            if case.counts:
                suite.evals.append(case)
            elif case.causeval and case.causeval.review == "unreviewed":
                suite.unreviewed += 1
    return suite


def without_strays(files: Sequence[Path]) -> tuple[list[Path], list[Notice]]:
    """Drop the files under evals/ that are not eval files. A broken eval file is kept, so that it is reported."""
    first_values = {file: _first_value(file) for file in files}
    eval_files = {
        file
        for file, data in first_values.items()
        if _looks_like_eval_file(data, file) and not _belongs_to_a_script(file)
    }
    kept, notices = [], []
    for file, data in first_values.items():
        is_broken = isinstance(data, UsageError)
        if (
            file in eval_files
            or data is None
            or (is_broken and (eval_files or _mentions_evals(file)) and not _belongs_to_a_script(file))
        ):
            kept.append(file)
            continue
        message = f"{shown(file)} is no eval file of causeval's, and was left out. Move it, or set `evals`."
        message = f"A file was left out. {data}" if is_broken else how_to_run(file, data) or message
        notices.append(Notice(code="eval-file-left-out", message=message))
    return kept, notices[:_MOST_STRAYS_NAMED]


def _belongs_to_a_script(file: Path) -> bool:
    """Whether the file is an eval script's data: it does not load as a causeval eval file, and code nearby names it."""
    nearby = (path for folder in file.absolute().parents[:3] for path in entries(folder) if _SCRIPT.search(path.name))
    with suppress(UsageError):
        load_suite([file])
        return False
    with suppress(UsageError):
        return any(file.name in read_text(Path(path)) for path in nearby)
    return False


def _first_value(file: Path) -> Any:
    """The file's data, or its first record if it is JSON Lines.

    A file that cannot be parsed gives its error instead.
    """
    try:
        document = next(json_lines(file), None) if file.suffix.lower() == ".jsonl" else load_document(file)
    except UsageError as error:
        return error
    return document.data if document else None


def _mentions_evals(file: Path) -> bool:
    with suppress(UsageError):
        return bool(re.search(r"""\b(?:evals|expected)["']?\s*:""", read_text(file), re.IGNORECASE))
    return False


def _looks_like_eval_file(data: Any, file: Path) -> bool:
    first = data[0] if isinstance(data, list) and data else data
    keys = {str(key).lower() for key in first} if isinstance(first, dict) else set()
    # An eval for the user's own runner needs no more than an id.
    is_case = "id" in keys and (keys <= Eval.model_fields.keys() or {"input", "messages", "expected", "turns"} & keys)
    is_misspelt = get_close_matches("evals", keys, cutoff=0.8)
    is_eval_file = is_misspelt or is_case or keys == {"version"} or {"input", "output"} <= keys
    return bool(is_eval_file) and not how_to_run(file, data)


def json_lines(file: Path) -> Iterator[Document]:
    name = shown(file)
    for number, line in enumerate(read_text(file).removeprefix(BOM).split("\n"), start=1):
        if line.strip():
            yield parse_json(name, line, first_line=number)


def _read(file: Path) -> Iterator[tuple[Eval, Document, KeyPath]]:
    if file.suffix.lower() == ".jsonl":
        for document in json_lines(file):
            if advice := how_to_run(file, document.data):
                raise UsageError(advice)
            # Only a jeval case comes with its answer.
            is_recorded = isinstance(document.data, dict) and {"input", "output"} <= document.data.keys()
            yield as_eval(validate(RubricCase, document)) if is_recorded else validate(Eval, document), document, ()
        return
    document = load_document(file)
    if document.data is None:
        return
    if advice := how_to_run(file, document.data):
        raise UsageError(advice)
    if not isinstance(document.data, dict):
        raise document.error((), "an eval file holds `version: 1` and a list under `evals:`.")
    if isinstance(listed := document.data.get("evals"), list):
        check_eval_count(len(listed), document.name)
    for index, case in enumerate(validate(EvalFile, document).evals):
        yield case, document, ("evals", index)
