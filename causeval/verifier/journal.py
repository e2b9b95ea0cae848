"""Outcomes on disk as they arrive, so that a run that was cut short can go on."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from causeval.errors import UsageError
from causeval.files import digest, shown, write_text
from causeval.model.base import Record
from causeval.model.evals import Outcome, SeenReply
from causeval.redact import redact_data
from causeval.verifier.runs import Key

_HOW_TO_RESTART = "Run without --resume to start afresh."


class Header(Record):
    version: Literal[1] = 1
    inputs: dict[str, str]
    """A hash of each thing that outcomes depend on, by its name."""
    method: str | None = None
    procedure: int | None = None
    """Some journals hold these two fields, which say how they were made. Neither affects a resumed run."""


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            return Header.model_validate_json(file.readline())
    except ValidationError:
        raise UsageError(f"{shown(path)}: not a version 1 journal. {_HOW_TO_RESTART}") from None


class Entry(Record):
    key: tuple[str, str, int]
    status: Literal["pass", "fail"]
    output: str | None = None
    detail: str | None = None
    score: float | None = None
    replies: tuple[SeenReply, ...] | None = None


class Journal:
    """JSON Lines: a header, then one entry an outcome. Lost runs are left out, so resuming tries them again."""

    def __init__(self, path: Path, inputs: dict[str, str], resume: bool) -> None:
        self.earlier: dict[Key, Outcome] = {}
        self.damaged_lines = 0
        self._path = path
        self._repeats_differ = False
        # An earlier journal is replaced only by a first outcome, so a run that fails at once destroys nothing.
        self._header: Header | None = Header(inputs=inputs)
        if resume and path.is_file():
            self._load(inputs)
            self._header = None

    def recall(self, key: Key) -> Outcome | None:
        if self._repeats_differ and key[2] > 1:
            return None
        return self.earlier.get(key)

    def add(self, keys: Sequence[Key], outcomes: Sequence[Outcome]) -> None:
        entries = [
            Entry(
                key=key,
                status=each.status,
                output=each.output,
                detail=each.detail,
                score=each.score,
                replies=each.replies or None,
            )
            for key, each in zip(keys, outcomes, strict=True)
            if each.status != "no-evidence"
        ]
        if not entries:
            return
        if self._header:
            write_text(self._path, self._header.model_dump_json(exclude_none=True))
            self._header = None
        # The newline comes first, so that a line torn by a kill never spoils the next.
        text = "".join(f"\n{json.dumps(redact_data(entry.model_dump(exclude_none=True)))}" for entry in entries)
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(
                f"{shown(self._path)}: cannot be written: {error.strerror}. --resume goes on from here."
            ) from None

    def _load(self, inputs: dict[str, str]) -> None:
        header = read_header(self._path)
        # As bytes, since a power cut can leave anything at the end.
        _, *lines = self._path.read_bytes().split(b"\n")
        if changed := [name for name, value in inputs.items() if header.inputs.get(name) != value]:
            raise UsageError(
                f"Cannot resume: the {' and the '.join(changed)} changed since that run. {_HOW_TO_RESTART}"
            )
        # In such a journal a repeat had text added to its prompt, so it is not the run that its key names.
        self._repeats_differ = header.inputs.get("jitter setting") == digest(True)
        for line in filter(bytes.strip, lines):
            try:
                entry = Entry.model_validate_json(line)
            except ValidationError:
                self.damaged_lines += 1
                continue
            self.earlier[entry.key] = Outcome(
                entry.key[1], entry.status, entry.output, entry.detail, score=entry.score, replies=entry.replies or ()
            )
