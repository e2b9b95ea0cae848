"""Turn the sentences that were traced to a file into a prompt, which is then edited like one that the user named."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from causeval.errors import UsageError
from causeval.files import BOM
from causeval.model.prompt import SEPARATOR, Passage, PromptFile, Span
from causeval.prompts.alignment import Anchor, aligned
from causeval.prompts.discovery import TEXT_SUFFIXES
from causeval.prompts.loading import parse_prompt, reader_for
from causeval.prompts.sent.requests import SentCall
from causeval.prompts.sent.sentences import Sentence
from causeval.prompts.sent.sources import Place, SourceFile
from causeval.prompts.sent.text_roles import Excerpt
from causeval.prompts.traced_text import TRACED_MARK
from causeval.prompts.words import TextWords
from causeval.text import words_of

# A file of another kind may be code or data, in which only the sent characters are safe to cut.
_PROSE_SUFFIXES = (*TEXT_SUFFIXES, ".markdown", ".text", ".rst", ".prompty", ".template")


def prompt_file(file: SourceFile, own: Sequence[Excerpt], barred: Sequence[Excerpt]) -> PromptFile:
    """A prompt with the `own` excerpts and none of the `barred` ones. If a reader knows the file, it matches `scan`."""
    read = passages_holding(file, [place for excerpt in own for place in excerpt.places])
    barred_words = {start for excerpt in barred for place in excerpt.places for start in _word_starts(place)}
    if read is None or not all(barred_words.isdisjoint(passage.starts) for passage in read.passages):
        read = _traced(file, own)
    describing = {
        start
        for excerpt in own
        if excerpt.kind == "tool-description"
        for place in excerpt.places
        for start in _word_starts(place)
    }
    passages = (replace(passage, describes_tool=not describing.isdisjoint(passage.starts)) for passage in read.passages)
    return replace(read, passages=tuple(passages))


def with_continuations(files: Sequence[PromptFile], sent: Iterable[tuple[SentCall, Excerpt]]) -> list[PromptFile]:
    """Link the passages that go to one agent in the same conversations, such as a system prompt and a reminder.

    A sentence that both hold is then one rule that is stated twice, and not a rule of each of two agents.
    """
    calls_at: dict[tuple[str, int], set[SentCall]] = defaultdict(set)
    for call, excerpt in sent:
        calls_at[excerpt.file.name, _word_starts(excerpt.places[0])[0]].add(call)
    firsts: dict[Hashable, list[tuple[set[SentCall], tuple[str, str | int]]]] = defaultdict(list)
    joined = []
    for file in files:
        passages = []
        for index, passage in enumerate(file.passages):
            calls = {call for start in passage.starts for call in calls_at.get((file.path, start), ())}
            alike = firsts[frozenset((call.test, call.question) for call in calls)]
            first = next((name for others, name in alike if calls & others), None)
            if first is None:
                alike.append((calls, (file.path, passage.selector or index)))
            passages.append(replace(passage, continues=first))
        joined.append(replace(file, passages=tuple(passages)))
    return joined


def passages_holding(file: SourceFile, places: Sequence[Place]) -> PromptFile | None:
    """The file's passages that hold these places, as its reader parses them. None if the reader misses any place."""
    reader, text = reader_for(file.name), file.words.text
    wanted = [set(_word_starts(place)) for place in places]
    with suppress(UsageError):
        selectors = dict(reader.every_text(file.name, text.removeprefix(BOM)))
        if not selectors:
            whole = parse_prompt(file.name, text) if _is_whole_prompt(file, places) else None
            return whole if whole and _hold_all(whole.passages, wanted) else None
        if reader.find(file.name, text.removeprefix(BOM)).selectors == [""]:
            chat = parse_prompt(file.name, text)
            if _hold_all(chat.passages, wanted):
                return chat
        longest = {max((file.words.words[word] for _, word in place.match.words), key=len) for place in places}
        likely = [selector for selector, said in selectors.items() if not longest.isdisjoint(words_of(said))]
        starts = set().union(*wanted)
        passages = _read(file, likely).passages if likely else ()
        held = [passage for passage in passages if not starts.isdisjoint(passage.starts)]
        if held and _hold_all(held, wanted):
            return _read(file, [passage.selector for passage in sorted(held, key=lambda passage: passage.place)])
    return None


def _read(file: SourceFile, selectors: Sequence[str]) -> PromptFile:
    return parse_prompt(SEPARATOR.join([file.name, *dict.fromkeys(selectors)]), file.words.text)


def _word_starts(place: Place) -> list[int]:
    words = place.file.words
    return [words.as_written(words.start_of(word)) for _, word in place.match.words]


def _hold_all(passages: Sequence[Passage], sentences: Sequence[Collection[int]]) -> bool:
    """Whether the passages hold every sentence of three words or more. Fewer can match a variable's name by chance."""
    starts = {start for passage in passages if passage.instructs for start in passage.starts}
    return all(len(words) < 3 or not starts.isdisjoint(words) for words in sentences)


def _is_whole_prompt(file: SourceFile, places: Sequence[Place]) -> bool:
    """Whether the whole file is the prompt, and not a longer document that the application takes its prompt from."""
    if file.path.suffix.lower() not in _PROSE_SUFFIXES:
        return False
    sent = {word for place in places for _, word in place.match.words}
    is_mostly_sent = 2 * len(sent) >= len(file.words.words)
    return is_mostly_sent or reader_for(file.name).may_hold_prompt(file.name, file.words.text.removeprefix(BOM))


def _traced(file: SourceFile, excerpts: Sequence[Excerpt]) -> PromptFile:
    """A prompt with one passage for each sent text. A sentence that several texts share goes to the longest text."""
    own = {place.key for excerpt in excerpts for place in excerpt.places}
    passages, placeholders = [], set[str]()
    for reading in sorted(dict.fromkeys(excerpt.reading for excerpt in excerpts), key=len, reverse=True):
        sentences = []
        for sentence in reading:
            if sentence.place and sentence.place.key in own:
                own.remove(sentence.place.key)
                sentences.append(sentence)
        if sentences:
            passages.append(_passage(sentences, file.words))
            placeholders.update(placeholder for sentence in sentences for _, placeholder in sentence.values)
    passages.sort(key=lambda passage: passage.place)
    named = [passage.named(f"{TRACED_MARK}{number}") for number, passage in enumerate(passages, start=1)]
    name = SEPARATOR.join([file.name, *(passage.selector for passage in named)])
    return PromptFile(name, file.words.text, tuple(named), frozenset(placeholders))


def _passage(sentences: Sequence[Sentence], source: TextWords) -> Passage:
    text, anchors, placeholders = "", [], []
    for sentence in sentences:
        assert sentence.place
        text += sentence.before if sentence.before or not text else "\n\n"
        sent = TextWords(sentence.text)
        for index, word in sentence.place.match.words:
            start, end = (len(text) + _in_template(sentence, sent.as_written(at)) for at in sent.spans[index])
            anchors.append(Anchor(Span(start, end), word))
        for value, placeholder in sentence.values:
            start = len(text) + _in_template(sentence, value.start)
            placeholders.append(Span(start, start + len(placeholder)))
        text += sentence.template
    return aligned(text, anchors, source, placeholders)


def _in_template(sentence: Sentence, offset: int) -> int:
    """Convert an offset in the sentence's text to the matching offset in its template."""
    return offset + sum(len(name) - (span.end - span.start) for span, name in sentence.values if span.end <= offset)
