"""Write a sent prompt as a prompt file that exists only in memory, for the extractor and the mutator to work on."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from causeval.files import line_of
from causeval.model.prompt import SENT_SUFFIX, SENT_TOOL_SUFFIX, Origin, PromptFile, Span
from causeval.prompts.loading import parse_prompt
from causeval.prompts.plain_text import TextReader
from causeval.providers.apis.base import Kind
from causeval.sent.grouping import SentPrompt
from causeval.sent.tracing import Sentence, sentence_spans
from causeval.sent.words import words_of

BARE_MARKER = r"[ \t]*(?:(?:[-*+•#>]+|\d{1,3}[.)])[ \t]*)*"
"""What is left of a line whose sentences are gone."""
_TEMPLATE_HOLE = r"(?:\{\{.*?\}\}\}?|\{%.*?%\}|\$?\{[\w.]*\}|%(?:\(\w+\))?[sd])+"
_KINDS_OF_NAMED: tuple[Kind, ...] = ("system", "user")
_EMPTIED_LINE = re.compile(rf"(?<=\n)(?!\n){BARE_MARKER}\n")


@dataclass(frozen=True)
class StandIn:
    kind: Kind
    tool: str | None
    """With `kind`, where in a request its sentences stand."""
    file: PromptFile
    sentences: tuple[tuple[Span, Sentence], ...]
    """Each with its place in the file's text."""


def stand_in(prompt: SentPrompt, number: int, templates: Collection[str]) -> StandIn:
    """It holds the sentences that have these templates, from all the versions of the prompt."""
    text = f"# {prompt.tool}\n\n" if prompt.tool else ""
    placed: list[tuple[Span, Sentence]] = []
    for before, sentence in _merged(prompt, templates):
        text += before if placed else before.lstrip("\n")
        placed.append((Span(len(text), len(text) + len(sentence.template)), sentence))
        text += sentence.template
    name = f"{prompt.tool}{SENT_TOOL_SUFFIX}" if prompt.tool else f"prompt {number}{SENT_SUFFIX}"
    file = replace(
        TextReader().parse(name, f"{text}\n"),
        code=frozenset(hole for _, sentence in placed for hole in sentence.holes),
        origins=tuple(filter(None, (_origin(*each) for each in placed))),
    )
    return StandIn(prompt.kind, prompt.tool, file, tuple(placed))


def stand_ins_of_named(files: Sequence[PromptFile]) -> Iterator[StandIn]:
    """For prompts that the user named. An application may send one as a system text or in a user's message."""
    for file in files:
        text = instructions_in(file.name, file.text)
        hole = re.compile("|".join([*map(re.escape, sorted(file.code)), _TEMPLATE_HOLE]))
        sentences = []
        for span in sentence_spans(text):
            values = [(Span(*each.span()), each[0]) for each in hole.finditer(span.of(text))]
            if words_of(hole.sub("", span.of(text))):
                sentences.append((span, Sentence(span.of(text), "", None, values)))
        for kind in _KINDS_OF_NAMED if sentences else ():
            yield StandIn(kind, None, PromptFile(file.name, text, ()), tuple(sentences))


def instructions_in(name: str, text: str) -> str:
    passages = [each.text for each in parse_prompt(name, text).passages if each.instructs]
    return "\n\n".join(passages).rstrip("\n") + "\n"


def _merged(prompt: SentPrompt, templates: Collection[str]) -> list[tuple[str, Sentence]]:
    """A sentence that only some versions have goes after the one that it followed there."""
    merged: list[tuple[str, Sentence]] = []
    for version in prompt.versions:
        known, position, before = {sentence.template for _, sentence in merged}, 0, ""
        for sentence in version.sentences:
            # The bullets and tags around a sentence that is left out may also belong to the next one.
            before += sentence.before
            if sentence.template not in templates:
                continue
            if sentence.template in known:
                position = 1 + [each.template for _, each in merged].index(sentence.template)
            else:
                position = position or len(merged)
                gap = _EMPTIED_LINE.sub("", before)
                starts_anew = merged and not gap and sentence is version.sentences[0]
                merged.insert(position, ("\n\n" if starts_anew else gap, sentence))
                position += 1
            before = ""
    return merged


def _origin(span: Span, sentence: Sentence) -> Origin | None:
    if sentence.place is None:
        return None
    source, (start, end) = sentence.place.file, sentence.place.match.span
    text = source.words.text
    columns = (offset - text.rfind("\n", 0, offset) for offset in (start, end))
    return Origin(span, source.name, line_of(text, start), line_of(text, end - 1), *columns)
