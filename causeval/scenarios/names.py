"""Fill in a scenario's ${name} placeholders with paths, variables and captured values."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from causeval.errors import Fault
from causeval.text import compact_json

PLACEHOLDER = re.compile(r"(?P<escaped>\$)?\$\{(?P<name>captures\.[\w-]+|[A-Za-z_]\w*)\}")
PLACES = ("workdir", "cwd", "target", "promptPath")
CAPTURES = "captures."
_HOW_TO_SET = {
    "target": "Pass --target-ref, or set VAL_TARGET_DIR.",
    "promptPath": "Pass --prompt, or set `prompt` in causeval.yaml.",
}


def is_ours(name: str) -> bool:
    """Whether causeval fills this name in commands and files. Any other belongs to the shell or the program."""
    return name in PLACES or name.startswith(CAPTURES)


def names_in(value: Any) -> Iterator[str]:
    """The names of the placeholders in every string of a JSON value."""
    placeholders = PLACEHOLDER.finditer(compact_json(value))
    return (found["name"] for found in placeholders if not found["escaped"])


def unknown(name: str) -> str:
    if name.startswith(CAPTURES):
        return f"${{{name}}} has no value, because no earlier step captured it."
    how = _HOW_TO_SET.get(name, "Set it in env or in the environment.")
    return f"${{{name}}} has no value. {how} For the text itself, write $${{{name}}}."


@dataclass
class Names:
    places: Mapping[str, str]
    env: dict[str, str] = field(default_factory=dict)
    captures: dict[str, str] = field(default_factory=dict)

    def lookup(self, name: str) -> str | None:
        if name.startswith(CAPTURES):
            return self.captures.get(name.removeprefix(CAPTURES))
        return self.places.get(name) if name in PLACES else self.env.get(name, os.environ.get(name))

    def value(self, name: str) -> str:
        if (found := self.lookup(name)) is None:
            raise Fault("unknown-name", unknown(name))
        return found

    def fill(self, text: str, encode: Callable[[str], str] = str, only: Callable[[str], bool] = bool) -> str:
        """Fill in the placeholders in one pass, so that a value which looks like a placeholder stays as it is."""

        def replacement(found: re.Match[str]) -> str:
            if not only(found["name"]):
                return found[0]
            return found[0][1:] if found["escaped"] else encode(self.value(found["name"]))

        return PLACEHOLDER.sub(replacement, text)

    def fill_file(self, text: str) -> str:
        return self.fill(text, only=lambda name: is_ours(name) or name in self.env)

    def shown(self, text: str) -> str:
        """The text for a report. Only captures are filled in, since paths vary and variables may be secret."""
        return self.fill(text, only=lambda name: name.startswith(CAPTURES) and self.lookup(name) is not None)
