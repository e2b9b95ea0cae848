"""The table of prompt readers, and loading a prompt file through it."""

import os
from collections import defaultdict, deque
from pathlib import Path, PurePosixPath

from causeval.errors import UsageError
from causeval.files import MEGABYTE, read_text
from causeval.model.prompt import Passage, PromptFile, split_name
from causeval.project.parsing import JAVASCRIPT_SUFFIXES
from causeval.prompts import unread_code
from causeval.prompts.code.javascript import JavaScriptReader
from causeval.prompts.code.python import PythonReader
from causeval.prompts.plain_text import PromptyReader, TextReader
from causeval.prompts.reader import Reader
from causeval.prompts.structured import JsonReader, YamlReader
from causeval.prompts.toml_values import TomlReader
from causeval.prompts.traced_text import TRACED_MARK, TracedReader

MAX_PROMPT_BYTES = MEGABYTE

READERS: dict[tuple[str, ...], Reader] = {
    (".py",): PythonReader(),
    (".yaml", ".yml"): YamlReader(),
    (".json",): JsonReader(),
    (".toml",): TomlReader(),
    (".prompty",): PromptyReader(),
    JAVASCRIPT_SUFFIXES: JavaScriptReader(),
    unread_code.SUFFIXES: unread_code.UnreadCode(),
}
"""The reader for each file suffix. Any other file is plain text."""


def reader_for(name: str) -> Reader:
    path, selector = split_name(name)
    if selector.startswith(f"{TRACED_MARK}1"):
        return TracedReader()
    suffix = PurePosixPath(path).suffix.lower()
    return next((reader for suffixes, reader in READERS.items() if suffix in suffixes), TextReader())


def load_prompt(path: Path, root: Path) -> PromptFile:
    file, separator, selector = str(path).partition("::")
    name = Path(os.path.relpath(file, root)).as_posix() + separator + selector
    return parse_prompt(name, read_text(Path(file), MAX_PROMPT_BYTES))


def parse_prompt(name: str, text: str) -> PromptFile:
    return checked_reader(name).parse(name, text)


def reread(file: PromptFile, text: str) -> PromptFile:
    """Read the same prompt from the mutated text of its file."""
    return file if text == file.text else reader_for(file.name).reread(file, text)


def changed_passages(file: PromptFile, text: str) -> list[tuple[Passage, str]]:
    """Each passage that a mutant of the file changes, with its new text."""
    edited = defaultdict[tuple[str, str], deque[str]](deque)
    for passage in reread(file, text).passages:
        edited[passage.selector, passage.role].append(passage.text)
    # A reader may leave out a message that has become empty.
    pairs = [
        (passage, left.popleft() if (left := edited[passage.selector, passage.role]) else "")
        for passage in file.passages
    ]
    return [(passage, new) for passage, new in pairs if new != passage.text]


def checked_reader(name: str) -> Reader:
    reader, (path, selector) = reader_for(name), split_name(name)
    if name != path and reader.is_readable and not (selector and reader.selector_hint):
        hints = dict.fromkeys(reader.selector_hint for reader in READERS.values() if reader.selector_hint)
        raise UsageError(f"{name}: write {', or '.join(hints)}.")
    return reader
