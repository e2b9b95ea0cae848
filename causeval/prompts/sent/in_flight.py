"""Apply a mutant to a request. Only `--sent N` and the replay of drafts do so; other mutants are edits of a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache

from causeval.model.choices import SeenRole
from causeval.model.edits import apply, blanked
from causeval.model.placeholders import POSSIBLE
from causeval.model.prompt import SENT_SUFFIX, Passage, PromptFile, PromptTexts, Span
from causeval.prompts.alignment import Anchor, aligned, edits_in_source
from causeval.prompts.loading import changed_passages, parse_prompt
from causeval.prompts.sent.finding import SentPrompts
from causeval.prompts.sent.sentences import Sentence
from causeval.prompts.sent.tracing import Reading
from causeval.prompts.words import TextWords
from causeval.providers.apis.base import ModelRequest

# Fewer words in a row than this can be the same by chance.
_MIN_WORDS_IN_A_ROW = 3


@dataclass
class NumberedPrompt:
    """The different texts that the suite sent as one prompt."""

    role: SeenRole
    versions: list[Reading]

    @property
    def constant(self) -> list[Sentence]:
        """The sentences that every call held."""
        others = [{sentence.template for sentence in version} for version in self.versions[1:]]
        return [sentence for sentence in self.versions[0] if all(sentence.template in other for other in others)]

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(sentence.place.file.name for sentence in self.constant if sentence.place))

    @property
    def is_mostly_in_no_file(self) -> bool:
        instructions = [sentence for sentence in self.constant if sentence.instructs]
        return 2 * sum(sentence.place is None for sentence in instructions) > len(instructions)

    def as_file(self, number: int) -> PromptFile:
        """The prompt as a file that exists only in memory, for the extractor and the mutator to work on."""
        text = "".join(sentence.before + sentence.template for sentence in self.constant).lstrip("\n")
        placeholders = frozenset(placeholder for sentence in self.constant for _, placeholder in sentence.values)
        return replace(parse_prompt(f"prompt {number}{SENT_SUFFIX}", f"{text}\n"), code=placeholders)


def numbered_prompts(sent: SentPrompts) -> list[NumberedPrompt]:
    """The sent prompts, the application's first. Their order is fixed, so that shards and resumed runs agree."""
    texts: dict[tuple[bool, tuple[str, ...]], tuple[SeenRole, Reading]] = {}
    for call, readings in sent.texts.items():
        system = [reading for kind, reading in readings if kind == "system"]
        messages = [reading for kind, reading in readings if kind == "user"][:1]
        for reading in system or [message for message in messages if sum(part.instructs for part in message) > 1]:
            role = sent.role_of(call)
            texts[role != "application", tuple(sentence.template for sentence in reading)] = role, reading
    prompts: list[NumberedPrompt] = []
    for role, reading in (texts[key] for key in sorted(texts) if key[1]):
        alike = (prompt for prompt in prompts if prompt.role == role and _are_alike(reading, prompt.versions[0]))
        if prompt := next(alike, None):
            prompt.versions.append(reading)
        else:
            prompts.append(NumberedPrompt(role, [reading]))
    return prompts


def _are_alike(one: Reading, other: Reading) -> bool:
    first, second = ({sentence.template for sentence in reading} for reading in (one, other))
    return one[0].template == other[0].template or 2 * len(first & second) >= len(first | second)


def with_mutant(request: ModelRequest, files: Sequence[PromptFile], texts: PromptTexts) -> ModelRequest:
    """The request with the mutant `texts` of the files applied. If nothing changes, the same object is returned."""
    changed = [pair for file in files for pair in changed_passages(file, texts.get(file.name, file.text))]
    rewritten = {}
    for text in request.texts:
        edits = [
            edit
            for original, mutant in changed
            if (passage := _found_in(original.text, text.text, text.kind == "user"))
            for edit in edits_in_source(passage, [(Span(0, len(original.text)), mutant)])
        ]
        rewritten[text] = apply(text.text, edits)
    return request.with_texts(rewritten)


@lru_cache(maxsize=256)
def _found_in(prompt: str, sent: str, is_from_user: bool) -> Passage | None:
    """The prompt aligned with a sent text, or None if that text was not built from the prompt."""
    placeholders = [Span(*placeholder.span()) for placeholder in POSSIBLE.finditer(prompt)]
    prompt_words, sent_words = TextWords(blanked(prompt, placeholders, " ")), TextWords(sent)
    blocks = SequenceMatcher(None, prompt_words.words, sent_words.words, autojunk=False).get_matching_blocks()
    shared = sum(block.size for block in blocks if block.size >= min(_MIN_WORDS_IN_A_ROW, len(prompt_words.words)))
    # A template may send only some of its branches, but a user message that quotes one rule is not the prompt.
    if not shared or 2 * shared < (
        len(prompt_words.words) if is_from_user else min(len(prompt_words.words), len(sent_words.words))
    ):
        return None
    anchors = [
        Anchor(Span(*map(prompt_words.as_written, prompt_words.spans[block.a + step])), block.b + step)
        for block in blocks
        for step in range(block.size)
    ]
    return aligned(prompt, anchors, sent_words, placeholders)
