"""Write outcomes to disk as they arrive, so that an interrupted verification can resume."""

import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from causeval.errors import UsageError
from causeval.files import digest, shown, write_text
from causeval.model.base import Record
from causeval.model.evals import Outcome, SeenReply
from causeval.model.snapshot import Fingerprint
from causeval.redact import redact_data
from causeval.verifier.runs import Key

_HOW_TO_RESTART = "Run without --resume to start afresh."


class Header(Record):
    version: Literal[1, 2] = 1
    inputs: dict[str, str]
    """A hash of each thing that outcomes depend on, by its name."""
    models: list[str] = Field(default_factory=list)
    """The models that a watched suite called."""
    fingerprints: dict[str, Fingerprint] = Field(default_factory=dict)
    """Each eval's fingerprint, by its id. A version 1 journal has none."""
    method: str | None = None
    procedure: int | None = None
    """Some journals hold these two fields, which say how they were made. Neither affects a resumed run."""


def cannot_resume(changed: Sequence[str]) -> UsageError:
    return UsageError(f"Cannot resume: the {' and the '.join(changed)} changed since that run. {_HOW_TO_RESTART}")


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            return Header.model_validate_json(file.readline())
    except ValidationError:
        raise UsageError(f"{shown(path)}: not a journal that this version can read. {_HOW_TO_RESTART}") from None


class JournalEntry(Record):
    key: tuple[str, str, int]
    status: Literal["pass", "fail"]
    output: str | None = None
    detail: str | None = None
    score: float | None = None
    replies: tuple[SeenReply, ...] | None = None


class Journal:
    """A JSON Lines file with a header and one entry per outcome. Lost runs are left out, so resuming retries them."""

    def __init__(self, path: Path, header: Header) -> None:
        self.earlier: dict[Key, Outcome] = {}
        self.damaged_lines = 0
        self._path, self._header = path, header
        # An earlier journal is replaced only when the first outcome arrives, so a run that fails at once loses nothing.
        self._is_started = False
        self._repeats_differ = False

    def load(self) -> Header:
        """Read the existing journal's runs, and return its header. Raises UsageError if its inputs have changed."""
        header = read_header(self._path)
        if changed := [name for name, value in self._header.inputs.items() if header.inputs.get(name) != value]:
            raise cannot_resume(changed)
        # A journal with this input added text to the prompt of each repeated run, so those runs cannot be reused.
        self._repeats_differ = header.inputs.get("jitter setting") == digest(True)
        # The file is read as bytes, since a power cut can leave invalid text at its end.
        for line in filter(bytes.strip, self._path.read_bytes().split(b"\n")[1:]):
            try:
                entry = JournalEntry.model_validate_json(line)
            except ValidationError:
                self.damaged_lines += 1
                continue
            self.earlier[entry.key] = Outcome(
                entry.key[1], entry.status, entry.output, entry.detail, score=entry.score, replies=entry.replies or ()
            )
        return header

    def keep_only(self, eval_ids: Collection[str]) -> list[str]:
        """Forget the earlier runs of every other eval, and return the ids of those evals."""
        forgotten = sorted({key[1] for key in self.earlier}.difference(eval_ids))
        self.earlier = {
            key: outcome
            for key, outcome in self.earlier.items()
            if key[1] in eval_ids and not (self._repeats_differ and key[2] > 1)
        }
        return forgotten

    def recall(self, key: Key) -> Outcome | None:
        return self.earlier.get(key)

    def add(self, keys: Sequence[Key], outcomes: Sequence[Outcome]) -> None:
        text = _lines(zip(keys, outcomes, strict=True))
        if not text:
            return
        if not self._is_started:
            write_text(self._path, self._header.model_dump_json(exclude_none=True) + _lines(self.earlier.items()))
            self._is_started = True
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(
                f"{shown(self._path)}: cannot be written: {error.strerror}. --resume goes on from here."
            ) from None


def _lines(runs: Iterable[tuple[Key, Outcome]]) -> str:
    entries = (
        JournalEntry(
            key=key,
            status=outcome.status,
            output=outcome.output,
            detail=outcome.detail,
            score=outcome.score,
            replies=outcome.replies or None,
        )
        for key, outcome in runs
        if outcome.status != "no-evidence"
    )
    # The newline comes first, so that a line torn by a kill never spoils the next.
    return "".join(f"\n{json.dumps(redact_data(entry.model_dump(exclude_none=True)))}" for entry in entries)
