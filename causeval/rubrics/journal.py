"""Judged cases on disk as they arrive, so that a run that was cut short does not pay for them again."""

import json
import logging
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from causeval.files import digest
from causeval.model.base import Record
from causeval.model.rubric_cases import RubricCase
from causeval.redact import redact_data
from causeval.rubrics.results import CaseResult

log = logging.getLogger("causeval")

# These replies gave no verdict but were paid for, so they are journalled too.
_PAID_FAULTS = ("malformed-reply", "truncated", "withheld")


class RubricJournalEntry(Record):
    version: Literal[1]
    key: str
    """A hash of the case, and of all else that its result depends on."""
    result: CaseResult


class CaseJournal:
    """A JSON Lines file with one entry per case. A case that got no reply is left out, so the next run retries it."""

    def __init__(self, path: Path, settings: object) -> None:
        self._path = path
        self._settings = digest(settings)
        self._earlier: dict[str, CaseResult] = {}
        if not path.is_file():
            return
        for line in filter(bytes.strip, path.read_bytes().split(b"\n")):
            try:
                entry = RubricJournalEntry.model_validate_json(line)
            except ValidationError:
                log.warning("A line of %s is damaged, so its case is judged again.", path.name)
            else:
                self._earlier[entry.key] = entry.result

    def find(self, case: RubricCase) -> CaseResult | None:
        return self._earlier.get(self._key(case))

    def add(self, case: RubricCase, result: CaseResult) -> None:
        if result.request and (not result.error or result.error.kind in _PAID_FAULTS):
            entry = RubricJournalEntry(version=1, key=self._key(case), result=result)
            with self._path.open("a", encoding="utf-8") as file:
                # The newline comes first, so that a line left unfinished by a kill never spoils the next.
                file.write(f"\n{json.dumps(redact_data(entry.model_dump(exclude_none=True)))}")

    def _key(self, case: RubricCase) -> str:
        return digest(self._settings, case.model_dump(exclude={"expected"}, exclude_none=True))
