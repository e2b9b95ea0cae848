"""Prompts that are values in a TOML file."""

import re
import tomllib
from collections.abc import Iterator

from causeval.errors import UsageError
from causeval.files import BOM
from causeval.model.prompt import CHARACTER, Passage, PromptFile, Span, split_name
from causeval.project.documents import Document
from causeval.prompts.agent_data import has_prompt_key, prompt_selectors, selectors_under
from causeval.prompts.editing import in_double_quotes
from causeval.prompts.plain_text import TextReader
from causeval.prompts.reader import Chosen
from causeval.prompts.selectors import select_text, split_selectors, text_selectors

_ONE_LINE = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_TOKEN = re.compile(
    rf"""\#[^\n]* | ^[ \t]*\[\[?(?:[\w. -]|{_ONE_LINE})+\] | (?:{_ONE_LINE})(?=[ \t]*[=.])
    | (?P<value>"{{3}}(?:[^\\]|\\.)*?"{{3,5}} | '{{3}}.*?'{{3,5}} | {_ONE_LINE})""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_UNIT = re.compile(rf"\\[ \t]*\r?\n[ \t\r\n]*|\\U\w{{8}}|\\u\w{{4}}|\\x\w\w|\\.|{CHARACTER.pattern}", re.DOTALL)


class TomlReader(TextReader):
    """A file in which no value looks like a prompt is read as plain text."""

    selector_hint = "FILE::key.key for YAML, JSON or TOML"
    escapes = (str, in_double_quotes)

    def may_hold_prompt(self, path: str, text: str) -> bool:
        return has_prompt_key(path, text)

    def find(self, path: str, text: str) -> Chosen:
        try:
            return Chosen(list(prompt_selectors(_document(path, text.removeprefix(BOM)).data, [], path)))
        except UsageError:
            return Chosen()

    def every_text(self, path: str, text: str) -> Iterator[tuple[str, str]]:
        return text_selectors(_document(path, text.removeprefix(BOM)).data)

    def choose(self, path: str, text: str, selector: str) -> Chosen:
        if selector:
            return Chosen(selectors_under(_document(path, text.removeprefix(BOM)), selector))
        return Chosen(self.find(path, text).selectors or [""])

    def read(self, name: str, text: str, start: int) -> PromptFile:
        path, selector = split_name(name)
        if not selector:
            return super().read(name, text, start)
        source = text[start:]
        document = _document(path, source)
        # The parser gives no places, so it is shown the same file with each string's place as its value.
        marked = _TOKEN.sub(lambda token: f'"{token.start()} {token.end()}"' if token["value"] else token[0], source)
        places = _document(path, marked)
        passages = []
        for single in split_selectors(document, selector):
            content, mark = select_text(document, single)[1], select_text(places, single)[1]
            if not re.fullmatch(r"\d+ \d+", mark):
                raise UsageError(f'{path}: "{single}" cannot be located. Give it a key of its own.')
            place = Span(*(int(offset) + start for offset in mark.split()))
            units = list(_units(text, place))
            spans = ((units[unit.start()][0], units[unit.end() - 1][1]) for unit in CHARACTER.finditer(content))
            passages.append(Passage.at("system", content, spans, place).named(single))
        return PromptFile(name, text, tuple(passages))


def _document(path: str, source: str) -> Document:
    try:
        return Document(path, "", tomllib.loads(source), is_json=False)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}.") from None


def _units(text: str, place: Span) -> Iterator[tuple[int, int]]:
    """The source of each character of a string's value."""
    quote = text[place.start]
    width = 3 if text.startswith(quote * 3, place.start) else 1
    for unit in (_UNIT if quote == '"' else CHARACTER).finditer(text, place.start + width, place.end - width):
        is_skipped = (
            unit[0].endswith("\n") and unit.start() == place.start + 3 if unit[0][0] != "\\" else "\n" in unit[0]
        )
        if not is_skipped:
            yield unit.span()
