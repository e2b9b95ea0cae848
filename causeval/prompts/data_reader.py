"""Find the prompts among the values of a YAML, JSON or TOML file, such as CrewAI's agents and tasks."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from causeval.project.documents import Document
from causeval.prompts import signs
from causeval.prompts.reader import Chosen, Reader
from causeval.prompts.selectors import select, split_selectors, text_selectors

# These keys hold the inputs of tests and the descriptions of tools.
_NOT_PROMPTS = frozenset("tests evals eval_cases cases examples vars assert tools parameters properties".split())
_NAMES_AGENTS = re.compile("agent|prompt|persona|step|node|role", re.IGNORECASE)
_PROMPT_KEY = re.compile(r"prompt|instruction|system|preamble|backstory|persona|expected_output|goal|you are ")
# A longer file is data, and slow to parse.
_LONGEST_SEARCHED = 200_000
# A longer list of records is a data set or a log.
_MAX_RECORDS = 30


class DataReader(Reader):
    selector_hint = "FILE::key.key for YAML, JSON or TOML"
    parse_document: Callable[[str, str], Document]

    def may_hold_prompt(self, path: str, text: str) -> bool:
        return len(text) < _LONGEST_SEARCHED and (signs.is_prompt_path(path) or bool(_PROMPT_KEY.search(text.lower())))

    def every_text(self, path: str, text: str) -> Iterator[tuple[str, str]]:
        return text_selectors(self.parse_document(path, text).data)

    def choose(self, path: str, text: str, selector: str) -> Chosen:
        """A selector that names a mapping, such as one agent, stands for the prompts in it."""
        document, selectors = self.parse_document(path, text), []
        for single in split_selectors(document, selector):
            keys, value = select(document, single)
            inside = [] if isinstance(value, str) else list(prompt_selectors(value, list(map(str, keys)), path))
            selectors += inside or [single]
        return Chosen(selectors)


def prompt_selectors(value: Any, keys: list[str], path: str, role: str | None = None) -> Iterator[str]:
    if isinstance(value, str):
        # A record's `prompt` is the input of a test or of a logged call.
        is_of_a_record = len(keys) > 1 and keys[-1] == "prompt" and keys[-2].isdigit()
        if is_of_a_record and not _NAMES_AGENTS.search(".".join(keys[:-1])):
            return
        names = [key for key in keys if not key.isdigit()] or [""]
        if signs.is_prose(value) if role == "system" else role is None and signs.is_prompt(value, names, path):
            yield ".".join(keys)
    elif isinstance(value, list) and (len(value) <= _MAX_RECORDS or role == "system"):
        for index, item in enumerate(value):
            yield from prompt_selectors(item, [*keys, str(index)], path, role)
    elif isinstance(value, dict):
        stated = signs.ROLES.get(str(value.get("role")).lower())
        for key, item in value.items():
            if key not in _NOT_PROMPTS:
                own = (stated or role) if key in ("content", "text", "template") else signs.role_of_key(key, value)
                yield from prompt_selectors(item, [*keys, key], path, own)
