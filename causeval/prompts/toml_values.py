"""Prompts that are values in a TOML file."""

import re
import tomllib
from collections.abc import Iterator

from causeval.errors import UsageError
from causeval.model.prompt import CHARACTER, Passage, PromptFile, Span, split_name
from causeval.project.documents import Document
from causeval.prompts.data_reader import DataReader, prompt_selectors
from causeval.prompts.editing import in_double_quotes
from causeval.prompts.plain_text import TextReader
from causeval.prompts.reader import Chosen
from causeval.prompts.selectors import select_text, split_selectors

_ONE_LINE = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_TOKEN = re.compile(
    rf"""\#[^\n]* | ^[ \t]*\[\[?(?:[\w. -]|{_ONE_LINE})+\] | (?:{_ONE_LINE})(?=[ \t]*[=.])
    | (?P<value>"{{3}}(?:[^\\]|\\.)*?"{{3,5}} | '{{3}}.*?'{{3,5}} | {_ONE_LINE})""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_UNIT = re.compile(rf"\\[ \t]*\r?\n[ \t\r\n]*|\\U\w{{8}}|\\u\w{{4}}|\\x\w\w|\\.|{CHARACTER.pattern}", re.DOTALL)


class TomlReader(DataReader):
    """Reads prompts from TOML values. A file in which no value looks like a prompt is read as plain text."""

    escapes = (str, in_double_quotes)

    @staticmethod
    def parse_document(path: str, text: str) -> Document:
        try:
            return Document(path, "", tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"{path}: not valid TOML: {error}.") from None

    def find(self, path: str, text: str) -> Chosen:
        try:
            return Chosen(list(prompt_selectors(self.parse_document(path, text).data, [], path)))
        except UsageError:
            return Chosen()

    def choose(self, path: str, text: str, selector: str) -> Chosen:
        return super().choose(path, text, selector) if selector else Chosen(self.find(path, text).selectors or [""])

    def read(self, name: str, text: str) -> PromptFile:
        path, selector = split_name(name)
        if not selector:
            return TextReader().read(name, text)
        # The parser gives no positions, so it also parses a copy in which each string's value is its own position.
        marked = _TOKEN.sub(lambda token: f'"{token.start()} {token.end()}"' if token["value"] else token[0], text)
        document, places = self.parse_document(path, text), self.parse_document(path, marked)
        passages = []
        for single in split_selectors(document, selector):
            content, mark = select_text(document, single)[1], select_text(places, single)[1]
            if not re.fullmatch(r"\d+ \d+", mark):
                raise UsageError(f'{path}: "{single}" cannot be located. Give it a key of its own.')
            place = Span(*map(int, mark.split()))
            units = list(_units(text, place))
            spans = ((units[unit.start()][0], units[unit.end() - 1][1]) for unit in CHARACTER.finditer(content))
            passages.append(Passage.at("system", content, spans, place).named(single))
        return PromptFile(name, text, tuple(passages))


def _units(text: str, place: Span) -> Iterator[tuple[int, int]]:
    """The source of each character of a string's value."""
    quote = text[place.start]
    width = 3 if text.startswith(quote * 3, place.start) else 1
    for unit in (_UNIT if quote == '"' else CHARACTER).finditer(text, place.start + width, place.end - width):
        # TOML drops a line break that follows a backslash or the opening quotes.
        is_escape = unit[0].startswith("\\")
        if not ("\n" in unit[0] and (is_escape or unit.start() == place.start + 3)):
            yield unit.span()
