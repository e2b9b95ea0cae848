"""The project's files that a sent sentence may come from."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import MEGABYTE, line_of, read_text
from causeval.project.tree import checkout_of, own_files
from causeval.prompts.sent.matching import Match, find
from causeval.prompts.words import TextWords

# Test tools find their tests by these names.
_TESTS = re.compile(
    r"""(?:^|/)(?:_*tests?_*|testing|testdata|specs?|e2e|cypress|_*(?:mocks|snapshots|fixtures)_*|cassettes
        |evals?|evaluations?|benchmarks?|\w+[-_.](?:tests?|evals)|(?:tests?|evals?)[-_]\w+)/
    | (?:^|/)(?:conftest|tests?|evals?|promptfooconfig[^/]*
        |(?:test|eval)[-_][^/]*|[^/]*[-_.](?:tests?|spec|evals?))\.\w+$
    | (?:^|/)(?:datasets?|goldens?)/.*(?:cases\.\w+|\.(?:ya?ml|jsonl?|csv))$
    | (?-i:[a-z]Tests?)\.\w+$ | \.(?:feature|snap)$""",
    re.VERBOSE | re.IGNORECASE,
)
_CODE = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|swift|cs|fs|dart|exs?|lua|pl|r|c|cc|cpp|h|sh|bash)$",
    re.IGNORECASE,
)
_QUOTES_OTHERS = re.compile(
    r"(?:^|/)(?:(?:readme|changelog|contributing)[^/]*$|(?:agents|claude|gemini)\.md$|(?:docs?|logs?|dist|build)/)"
    r"|\.(?:log|jsonl|map|min\.js|ipynb)$",
    re.IGNORECASE,
)
_BUILT = re.compile(r"(?:^|/)(?:dist|build|out|target|\.next)/")
# causeval's own files quote the rules in order to name them, and a .env must never reach a report.
_NEVER_A_SOURCE = re.compile(r"(?:^|/)(?:causeval\.(?:config\.)?\w+$|\.causeval/|\.env[^/]*$)")


@dataclass(frozen=True, eq=False)
class SourceFile:
    path: Path
    name: str
    """Its path from the project's folder, with forward slashes."""
    words: TextWords
    is_loaded: bool
    is_among_tests: bool

    @cached_property
    def is_code(self) -> bool:
        return bool(_CODE.search(self.name)) or self.words.text.startswith("#!")

    @property
    def is_test(self) -> bool:
        return self.is_code and self.is_among_tests

    @cached_property
    def quotes_others(self) -> bool:
        """Whether it is documentation, a log or a built file, which may hold a copy of a prompt."""
        return bool(_QUOTES_OTHERS.search(self.name))


@dataclass(frozen=True)
class Place:
    file: SourceFile
    match: Match

    @property
    def key(self) -> tuple[str, int]:
        return self.file.name, self.match.span.start

    @property
    def line(self) -> int:
        return line_of(self.file.words.text, self.match.span.start)


class Sources:
    def __init__(self, root: Path, loaded: Collection[Path], saw_all: bool, tests: Collection[Path] = ()) -> None:
        """`saw_all` means that `loaded` lists every file that the run read.

        `tests` are test files, whatever their names.
        """
        self.saw_all = saw_all
        self._root, self._tests = root, {path.resolve() for path in tests}
        self.loaded = sorted(path for path in set(map(Path.resolve, loaded)) if not self._is_build_output(path))
        self._with_a_match: dict[Path, SourceFile] = {}

    @property
    def not_loaded(self) -> list[Path]:
        return sorted(self._own_files.difference(self.loaded))

    @cached_property
    def _own_files(self) -> set[Path]:
        return set(own_files(checkout_of(self._root)))

    def _is_build_output(self, path: Path) -> bool:
        """Whether a build generated the file. A suite that builds before it runs would overwrite an edit there."""
        return bool(_BUILT.search(self._name(path))) and path not in self._own_files

    def is_among_tests(self, path: Path) -> bool:
        return path in self._tests or bool(_TESTS.search(self._name(path)))

    def search(self, sentences: Collection[str], paths: Iterable[Path]) -> dict[str, list[Place]]:
        """Every place that each sentence may come from. Each file is read once, and kept only if it has a match."""
        wanted = {text: TextWords(text) for text in sentences}
        pairs = {text: set(pairwise(sentence.words)) for text, sentence in wanted.items()}
        by_pair = defaultdict(list)
        for text, pair in ((text, pair) for text, own in pairs.items() for pair in own):
            by_pair[pair].append(text)
        # These may share no pair of words with their source, as "Tone: warm" shares none with "Tone: {tone}".
        short = [text for text, own in pairs.items() if len(own) <= 3]
        places: dict[str, list[Place]] = {text: [] for text in wanted}
        for file in filter(None, map(self._read, paths)):
            shared = Counter(text for pair in by_pair.keys() & pairwise(file.words.words) for text in by_pair[pair])
            likely = [text for text, count in shared.items() if count >= min(2, len(pairs[text]))]
            found = {text: find(wanted[text], file.words) for text in likely}
            if any(match.is_sure for matches in found.values() for match in matches):
                self._with_a_match[file.path] = file
                found |= {text: find(wanted[text], file.words) for text in {*short, *shared} - found.keys()}
                for text, matches in found.items():
                    places[text] += [Place(file, match) for match in matches]
        return places

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()

    def _read(self, path: Path) -> SourceFile | None:
        name = self._name(path)
        if path in self._with_a_match or _NEVER_A_SOURCE.search(name):
            return self._with_a_match.get(path)
        try:
            text = read_text(path, MEGABYTE)
        except UsageError:
            # The file is too large or is not text, so no prompt comes from it.
            return None
        return SourceFile(path, name, TextWords(text), path in self.loaded, self.is_among_tests(path))
