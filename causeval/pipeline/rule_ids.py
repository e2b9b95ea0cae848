"""Keep a rule's id from one command to the next.

Two commands can find different rules in the same files: `scan .` lists every prompt, while `verify` takes those that
the suite sends. Numbered afresh, R02 would then mean another rule. So the output folder remembers the ids for as long
as the prompt files stay as they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from causeval.extractor.extract import Extraction, rule_id
from causeval.files import digest, write_text
from causeval.model.base import Notice, Record
from causeval.model.prompt import PromptFile
from causeval.model.rules import Rule, RuleFinder, is_rule_id, normalise


class KnownIds(Record):
    version: Literal[1] = 1
    files: dict[str, str] = Field(default_factory=dict)
    """By path, a hash of the file's text when its rules were numbered."""
    ids: dict[str, str] = Field(default_factory=dict)
    """Each rule's id, by a hash of its place and its words."""
    keys: dict[str, str] = Field(default_factory=dict)
    """By id, the rule's stable key."""


def with_known_ids(extraction: Extraction, files: Sequence[PromptFile], path: Path) -> Extraction:
    known = _still_valid(_read(path), extraction.rules, files)
    taken = set(known.ids.values())
    free = (name for name in map(rule_id, count(1)) if name not in taken)
    ids = [known.ids.get(place) or next(free) for place in _places(extraction.rules)]
    pairs = list(zip(extraction.rules, ids, strict=True))
    return replace(
        extraction,
        rules=[rule if rule.id == new_id else rule.model_copy(update={"id": new_id}) for rule, new_id in pairs],
        occurrences={new_id: extraction.occurrences[rule.id] for rule, new_id in pairs},
    )


def remember_ids(rules: Sequence[Rule], files: Sequence[PromptFile], path: Path) -> None:
    known = _still_valid(_read(path), rules, files)
    updated = KnownIds(
        files=known.files | _hashes(files),
        ids=known.ids | {place: rule.id for place, rule in zip(_places(rules), rules, strict=True)},
        keys=known.keys | {rule.id: rule.stable_key for rule in rules},
    )
    write_text(path, updated.model_dump_json() + "\n")


def shifted_ids(references: Sequence[str], rules: Sequence[Rule], path: Path) -> Iterator[Notice]:
    """Warn of each id on the command line that meant another of these rules before the prompt was edited."""
    known, finder = _read(path), RuleFinder(rules)
    for rule in map(finder.require, filter(is_rule_id, references)):
        earlier = finder.find_all(known.keys.get(rule.id, rule.stable_key))
        if earlier and rule not in earlier:
            message = (
                f'The prompt was edited, so {rule.id} is now "{rule.quote}". '
                f'The rule that had this id before, "{earlier[0].quote}", is now {earlier[0].id}. '
                "To be safe from edits, name a rule by a quote."
            )
            yield Notice(code="rule-id-changed", message=message)


def _read(path: Path) -> KnownIds:
    try:
        return KnownIds.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        # Without the file, the rules are numbered in source order.
        return KnownIds()


def _still_valid(known: KnownIds, rules: Sequence[Rule], files: Sequence[PromptFile]) -> KnownIds:
    """The known ids, or none if a prompt was edited or no rule is among the known ones."""
    is_unedited = all(known.files.get(path, text_hash) == text_hash for path, text_hash in _hashes(files).items())
    return known if is_unedited and not known.ids.keys().isdisjoint(_places(rules)) else KnownIds()


def _hashes(files: Sequence[PromptFile]) -> dict[str, str]:
    return {file.path: digest(file.text)[:16] for file in files}


def _places(rules: Sequence[Rule]) -> list[str]:
    places: dict[str, None] = {}
    for rule in rules:
        place = digest(rule.source.file, rule.source.line_start, normalise(rule.statement))[:16]
        # One line of a JSON file can hold the same sentence for two agents.
        while place in places:
            place += "+"
        places[place] = None
    return list(places)
