"""The files of one version of a project, with the prompts' own text left out."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from os.path import relpath
from pathlib import Path

from causeval.files import MEGABYTE
from causeval.model.edits import blanked
from causeval.model.prompt import PromptFile, Span
from causeval.project.tree import checkout_of, own_files

BLANK = "\0"
"""Stands in for a character that is left out, so that the other characters keep their offsets."""

_LARGEST_TEXT = 4 * MEGABYTE
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:(\w+)")
_CAUSEVAL_OUTPUT = re.compile(rb'\W*"schemaVersion"\s*:\s*\d+,\s*"(?:run|before)"')
_CAUSEVAL_FILE = re.compile(r"causeval\.(?:lock|ya?ml|json)")
_JOINS_STRINGS = re.compile(r"""[\s"'`+,\\]""")


class ProjectTree:
    """The files of a project. A name is a path from the project's folder, and may go up to the top of the checkout."""

    def __init__(self, root: Path, prompts: Sequence[PromptFile], left_out: Collection[Path]) -> None:
        """`left_out` holds the files whose content is hashed elsewhere, such as the eval files."""
        self.root = root.resolve()
        self._prompts = defaultdict(list)
        for prompt in prompts:
            self._prompts[prompt.path].append(prompt)
        self._left_out = {self.name_of(path.resolve()) for path in left_out}
        self.hash = cache(self._hash)

    def name_of(self, path: Path) -> str:
        return Path(relpath(path, self.root)).as_posix()

    @cached_property
    def names(self) -> frozenset[str]:
        """The files that a commit would hold too."""
        found = map(self.name_of, own_files(checkout_of(self.root)))
        return frozenset(name for name in found if "__pycache__" not in name and not self.is_left_out(name))

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def is_left_out(self, name: str) -> bool:
        return name in self._left_out or bool(_CAUSEVAL_FILE.fullmatch(posixpath.basename(name)))

    def listing(self, folder: str) -> list[str]:
        """The names directly in a folder."""
        prefix = "" if (inner := posixpath.normpath(folder)) == "." else f"{inner}/"
        return sorted(
            {name.removeprefix(prefix).partition("/")[0] for name in self.names if name.startswith(prefix)} - {".."}
        )

    def source(self, name: str) -> str:
        if prompts := self._prompts.get(name):
            return prompts[0].text
        return (self.root / name).read_bytes().decode(errors="replace") if (self.root / name).is_file() else ""

    def without_prompts(self, name: str) -> str:
        """The source with BLANK for the prompts' text. Their placeholders stay, since those are code."""
        spans = [span for prompt in self._prompts.get(name, ()) for span in _text_spans(prompt)]
        return blanked(self.source(name), spans, BLANK)

    def _hash(self, name: str) -> str:
        """The file's hash. It is empty for a file that is missing, that is only a prompt, or that causeval wrote."""
        path = self.root / name
        if name in self._prompts:
            rest = tidied(self.without_prompts(name))
            return rest and hashlib.sha256(rest.encode()).hexdigest()
        try:
            with path.open("rb") as file:
                if path.stat().st_size > _LARGEST_TEXT:
                    is_report = _CAUSEVAL_OUTPUT.match(file.peek())
                    return "" if is_report else hashlib.file_digest(file, "sha256").hexdigest()
                content = file.read()
        except OSError:
            return ""
        # A commit holds only the pointer to a file in Git LFS, and that gives the file's hash.
        if pointer := _LFS_POINTER.match(content):
            return pointer[1].decode()
        if _CAUSEVAL_OUTPUT.match(content):
            return ""
        # git may change the line ends of a text file when it checks it out.
        return hashlib.sha256(content if b"\0" in content else content.replace(b"\r\n", b"\n")).hexdigest()


def _text_spans(prompt: PromptFile) -> Iterator[Span]:
    """The characters of the instructions, and the quotes and plus signs that join their pieces."""
    for passage in (passage for passage in prompt.passages if passage.instructs):
        placeholders = (
            found for placeholder in prompt.code for found in re.finditer(re.escape(placeholder), passage.text)
        )
        in_placeholders = {index for found in placeholders for index in range(*found.span())}
        yield from (
            Span(start, end)
            for index, (start, end) in enumerate(zip(passage.starts, passage.ends, strict=True))
            if index not in in_placeholders
        )
        yield from (Span(*found.span()) for found in _JOINS_STRINGS.finditer(prompt.text, *passage.place))


def tidied(text: str) -> str:
    """The text without BLANK characters, and without the empty lines and line ends that an editor or git may change."""
    lines = (line.rstrip() for line in text.replace(BLANK, "").removeprefix("\ufeff").splitlines())
    return "\n".join(filter(None, lines))
