"""What the readers of all programming languages share. A language adds its parser, its imports and its escapes."""

import gc
import re
from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache

from causeval.errors import UsageError
from causeval.files import BOM
from causeval.model.edits import Edit
from causeval.model.mutant import Refusal
from causeval.model.prompt import CHARACTER, SEPARATOR, Passage, PromptFile, Span, split_name
from causeval.prompts import editing
from causeval.prompts.code import screening, syntax
from causeval.prompts.code.choosing import Chooser
from causeval.prompts.code.decoding import Decoder
from causeval.prompts.code.outline import NameUse, Outline, leaves
from causeval.prompts.reader import Chosen, ImportedName, Reader


class CodeReader(Reader):
    placeholder_form: str
    """How the language writes a computed part of a text, with %s for the code."""

    @abstractmethod
    def parse_module(self, path: str, source: str) -> syntax.Module: ...

    def may_hold_prompt(self, path: str, text: str) -> bool:
        return screening.shows_sign_of_prompt(path, text)

    def find(self, path: str, text: str) -> Chosen:
        return Chooser(path, _outline(self, path, text)).every_prompt()

    def choose(self, path: str, text: str, selector: str) -> Chosen:
        if not selector:
            return self.find(path, text)
        chooser = Chooser(path, _outline(self, path, text))
        return [chooser.by_name(name) for name in selector.split(SEPARATOR)][-1]

    def follow(self, path: str, text: str, imported: ImportedName) -> Chosen:
        if not screening.is_worth_following(imported.name, text):
            return Chosen()
        return Chooser(path, _outline(self, path, text)).from_import(imported)

    def every_text(self, path: str, text: str) -> Iterator[tuple[str, str]]:
        outline = _outline(self, path, text)
        named = ((selector, found) for selector, (_, found) in outline.texts.items())
        return ((selector, found.rough_text) for selector, found in (*named, *outline.unnamed.items()))

    def read(self, name: str, text: str) -> PromptFile:
        path, selector = split_name(name)
        outline = _outline(self, path, text)
        selectors = selector.split(SEPARATOR) if selector else []
        if not selectors or not all(map(outline.text_named, selectors)):
            selectors = self.choose(path, text, selector).selectors
        passages, placeholders = [], set[str]()
        for single in selectors:
            decoder = Decoder(text, self.placeholder_form)
            passages.append(_passage(outline, single, decoder))
            placeholders.update(decoder.placeholders)
        return PromptFile(name, text, tuple(passages), frozenset(placeholders))

    def file_edits(self, file: PromptFile, edits: editing.PassageEdits) -> list[Edit] | None:
        def count_errors(text: str) -> int:
            return _outline(self, file.path, text.removeprefix(BOM)).module.errors

        def parse(name: str, text: str) -> PromptFile:
            if count_errors(text) > errors:
                raise UsageError(f"{name}: the edit breaks its syntax.")
            return self.parse(name, text)

        errors = count_errors(file.text)
        split = {
            index: [piece for edit in passage_edits for piece in _around_placeholders(file, file.passages[index], edit)]
            for index, passage_edits in edits.items()
        }
        return editing.carry_into_file(file, split, parse, self.escapes)


@lru_cache(maxsize=8)
def _outline(reader: CodeReader, path: str, source: str) -> Outline:
    # A parse makes many objects and no garbage, so the garbage collector would only scan them again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return Outline(reader.parse_module(path, source))
    except RecursionError:
        raise UsageError(f"{path}: its code is nested too deeply to be read.") from None
    finally:
        if was_collecting:
            gc.enable()


def _passage(outline: Outline, selector: str, decoder: Decoder) -> Passage:
    text = outline.text_named(selector)
    assert text
    characters = decoder.characters(text.value)
    content = "".join(character for character, _, _ in characters)
    places = ((characters[unit.start()][1], characters[unit.end() - 1][2]) for unit in CHARACTER.finditer(content))
    literals = [leaf.locate() for leaf in leaves(text.value) if isinstance(leaf, syntax.Quoted)]
    place = Span(literals[0].start, literals[-1].end)
    parts = []
    for placeholder, value in decoder.placeholders.items():
        used = value.name if isinstance(value, syntax.NameReference) else getattr(value, "callee", "")
        if used:
            imported = outline.module.imports.get(used)
            name = outline.resolve(NameUse(used, text.scope)) or (imported.name if imported else used)
            parts.append((placeholder, name))
    return Passage.at("system", content, places, place).named(selector, tuple(parts))


def _around_placeholders(file: PromptFile, passage: Passage, edit: Edit) -> Iterator[Edit]:
    """Split the edit so that placeholders stay untouched. Raises Refusal if computed code would move or be dropped."""
    (start, end), new = edit
    pattern = "|".join(map(re.escape, sorted(file.code)))
    for placeholder in re.compile(pattern).finditer(passage.text, start, end) if pattern else ():
        before, is_kept, after = new.partition(placeholder[0])
        if not is_kept or (before and placeholder.start() == start) or (after and placeholder.end() == end):
            # A field that is spelled the same in the source and in the text can move with the words around it.
            if passage.in_file(Span(*placeholder.span())).of(file.text) == placeholder[0]:
                continue
            raise Refusal(f"the change would move or drop a part of the prompt that {file.path} computes")
        if placeholder.start() > start:
            yield Span(start, placeholder.start()), before
        start, new = placeholder.end(), after
    if end > start:
        yield Span(start, end), new
