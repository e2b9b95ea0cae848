"""Add, move and mark the evals in a file, and leave the rest of it as its owner wrote it."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any, Self

from causeval.authoring.cases import data_of
from causeval.authoring.data_files import append_to_list
from causeval.errors import UsageError
from causeval.files import BOM, read_text, write_text
from causeval.model.drafts import Provenance
from causeval.model.evals import Eval
from causeval.project.documents import parse_yaml
from causeval.project.evals import load_suite
from causeval.project.validation import validate
from causeval.project.yaml_output import dump_yaml
from causeval.redact import redact_data

_OPENING = "version: 1\nevals:\n"
_LIST_KEY = re.compile(r"^evals:[ \t]*(?:\[\][ \t]*)?(#.*)?\n", re.MULTILINE)
_PROVENANCE = re.compile(r"^  causeval:.*\n(?:(?:   .*)?\n)*?(?=\n*(?: {0,2}\S|\Z))", re.MULTILINE)


@dataclass(frozen=True)
class WrittenCase:
    case: Eval
    text: str | None = None
    """The YAML list item as it was typed, with the comments above it and no indentation."""

    def marked(self, provenance: Provenance) -> Self:
        case = self.case.model_copy(update={"causeval": provenance})
        block = textwrap.indent(dump_yaml({"causeval": _data(case)["causeval"]}, is_inline=_is_run), "  ")
        text = self.text and _PROVENANCE.sub(lambda _: block, self.text, count=1)
        return replace(self, case=case, text=text if text and _reads_as(text, case) else None)


@dataclass
class EditableFile:
    path: Path
    head: str
    entries: list[WrittenCase] = field(default_factory=list)
    tail: str = ""
    indent: str = "  "
    newline: str = "\n"
    has_bom: bool = False
    has_block_list: bool = True
    """False if the list of evals is written in brackets or under a quoted key, as in JSON."""

    @classmethod
    def open(cls, path: Path, comment: str) -> Self:
        """`comment` heads the file if it is new."""
        file = cls(path, textwrap.indent(comment, "# ") + "\n" + _OPENING)
        if not path.exists():
            return file
        file.entries = [WrittenCase(case) for case in read_all(path)]
        original = read_text(path)
        text, file.has_bom = original.removeprefix(BOM), original.startswith(BOM)
        file.newline = "\r\n" if "\r\n" in text else "\n"
        file._keep_text(text.replace("\r\n", "\n").rstrip("\n") + "\n")
        return file

    def add_and_save(self, added: Sequence[WrittenCase]) -> None:
        """Add evals to the file.

        If the typed text of some eval is not known, append, since saving would reformat it.
        """
        is_text_known = self.has_block_list and all(entry.text for entry in self.entries)
        if is_text_known or self.path.suffix.lower() == ".jsonl":
            self.entries += added
            self.save()
        elif added:
            append_to_list(self.path, "evals", [_data(entry.case) for entry in added])

    def save(self) -> None:
        suffix = self.path.suffix.lower()
        if suffix == ".jsonl":
            text = "".join(json.dumps(_data(entry.case), ensure_ascii=False) + "\n" for entry in self.entries)
        elif suffix == ".json":
            evals = [_data(entry.case) for entry in self.entries]
            text = json.dumps({"version": 1, "evals": evals}, indent=2, ensure_ascii=False) + "\n"
        else:
            items = [entry.text or dump_yaml([_data(entry.case)], is_inline=_is_run) for entry in self.entries]
            spaced = (item if item.endswith("\n\n") else item + "\n" for item in items)
            head = self.head if items else self.head.removesuffix("evals:\n") + "evals: []\n"
            text = (head + textwrap.indent("".join(spaced), self.indent) + self.tail).rstrip("\n") + "\n"
        write_text(self.path, BOM * self.has_bom + text.replace("\n", self.newline))

    def _keep_text(self, text: str) -> None:
        """Keep each eval's text as typed, unless it reads differently on its own, as an item with an alias does."""
        if not (key := _LIST_KEY.search(text)):
            without_comments = re.sub(r"(?m)^(?:\s*#.*|---)", "", text)
            self.has_block_list = "evals" not in without_comments
            if text.strip() and not without_comments.strip():
                self.head = text + _OPENING
            return
        self.head = text[: key.start()] + (f"{key[1]}\n" if key[1] else "") + "evals:\n"
        body = text[key.end() :]
        if after := re.search(r"^[^\s#-]", body, re.MULTILINE):
            body, self.tail = body[: after.start()], body[after.start() :]
        first = re.search(r"^( *)-\s", body, re.MULTILINE)
        self.indent = first[1] if first else self.indent
        start = re.compile(rf"^(?: {{0,{len(self.indent)}}}#.*\n|\n(?= *#))*{self.indent}-\s", re.MULTILINE)
        starts = [0, *(found.start() for found in start.finditer(body, first.end() if first else 0)), len(body)]
        if first and len(starts) - 1 == len(self.entries):
            for index, entry in enumerate(self.entries):
                item = re.sub(rf"(?m)^ {{0,{len(self.indent)}}}", "", body[starts[index] : starts[index + 1]])
                item = item.lstrip("\n")
                self.entries[index] = WrittenCase(entry.case, item if _reads_as(item, entry.case) else None)


def read_all(path: Path) -> list[Eval]:
    """Every eval in the file, including drafts that count in no metric."""
    origins = load_suite([path]).origins.values()
    return [
        validate(Eval, document, reduce(lambda data, key: data[key], keys, document.data), keys)
        for document, keys in origins
    ]


def _reads_as(item: str, case: Eval) -> bool:
    try:
        [data] = parse_yaml("", item).data
        return _data(Eval.model_validate(data)) == _data(case)
    except (UsageError, ValueError, TypeError):
        return False


def _data(case: Eval) -> dict[str, Any]:
    if not case.causeval:
        return data_of(case)
    stated: dict[str, Any] = {"generated": case.causeval.generated, "review": case.causeval.review}
    stated |= case.causeval.model_dump(exclude_defaults=True, exclude={"runs"}) | {"proof": case.causeval.proof}
    runs = [run.model_dump(exclude_defaults=True) for run in case.causeval.runs]
    return data_of(case) | {"causeval": redact_data(stated | ({"runs": runs} if runs else {}))}


def _is_run(mapping: dict[str, Any]) -> bool:
    return "side" in mapping and "status" in mapping
