"""Load prompts together with the files that they are built from. Several prompts of one file become one PromptFile."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import BOM, line_of, read_text, shown
from causeval.model.base import Notice
from causeval.model.prompt import SEPARATOR, PromptFile, split_name
from causeval.project.imports import usual_files
from causeval.project.tree import checkout_of
from causeval.prompts.discovery import files_to_search, is_dependency, unread_language_notice
from causeval.prompts.includes import AGENT_FILES, find_includes
from causeval.prompts.loading import MAX_PROMPT_BYTES, checked_reader, parse_prompt, reader_for
from causeval.prompts.reader import WATCH_INSTEAD, Chosen, ImportedName


def load_prompts(paths: Sequence[Path], root: Path, searches_agent_files: bool = True) -> list[PromptFile]:
    """A path is that of a file, with or without a ::selector, or of a folder to search."""
    gatherer = Gatherer(root, searches_agent_files)
    for path in paths:
        if not gatherer.add(path):
            notes = "".join(f"\n{notice.message}" for notice in gatherer.notices)
            raise UsageError(f"{_why_empty(path)} {WATCH_INSTEAD}{notes}")
    return gatherer.files()


def _why_empty(path: Path) -> str:
    if SEPARATOR in str(path):
        return f"{shown(path)} is computed, and leads to no text in the project."
    how = "by its path" if path.is_dir() else f"as in {shown(path)}::SYSTEM_PROMPT"
    return f"{shown(path)}: no prompt was found here. If there is one, name it {how}."


class Gatherer:
    def __init__(self, root: Path, searches_agent_files: bool = True) -> None:
        self._skipped_names = () if searches_agent_files else AGENT_FILES
        self._root = Path(os.path.normpath(root.absolute()))
        self._texts: dict[Path, str] = {}
        self._selectors: dict[Path, dict[str, None]] = {}
        self._parsed: dict[str, PromptFile] = {}
        self._followed: dict[tuple[Path, str, bool], bool] = {}
        self._searched: set[Path] = set()
        """Files that the user did not name. An unreadable file is a warning if it is here, and an error otherwise."""
        self._checkouts = [checkout_of(self._root)]
        self.notices: list[Notice] = []

    def add(self, path: Path) -> bool:
        """Add the prompts that the path names, and return whether there were any."""
        name, selector = split_name(str(path))
        file = Path(os.path.normpath(Path(name).absolute()))
        if not any(file.is_relative_to(checkout) for checkout in self._checkouts):
            self._checkouts.append(checkout_of(file if file.is_dir() else file.parent))
        # With its selectors, a name can be longer than the system allows for a path.
        if not selector and path.is_dir():
            return bool(list(self.search(file)))
        reader = checked_reader(self._name(file) + str(path).removeprefix(name))
        self._texts[file] = read_text(Path(name), MAX_PROMPT_BYTES)
        self._searched.discard(file)
        return self._take(file, reader.choose(self._name(file), self._texts[file].removeprefix(BOM), selector))

    def files(self) -> list[PromptFile]:
        files: dict[Path, PromptFile] = {}
        # The list grows during the loop, when a template includes another template.
        paths = list(self._selectors)
        for path in paths:
            try:
                files[path] = self._parse(path)
            except UsageError as error:
                if path not in self._searched:
                    raise
                self._skip(error)
                continue
            for included in self._included(path, files[path]):
                if included not in paths:
                    self._searched.add(included)
                    paths.append(included)
        loaded = list(files.values())
        return [replace(first, notices=tuple(self.notices)) for first in loaded[:1]] + loaded[1:]

    def _parse(self, path: Path) -> PromptFile:
        selectors = self._selectors.get(path, {})
        name = SEPARATOR.join([self._name(path), *filter(None, selectors)])
        if name not in self._parsed:
            self._parsed[name] = parse_prompt(name, self._text(path))
        return self._parsed[name]

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()

    def _text(self, path: Path) -> str:
        if path not in self._texts:
            self._texts[path] = read_text(path, MAX_PROMPT_BYTES)
            self._searched.add(path)
        return self._texts[path]

    def _skip(self, error: UsageError) -> None:
        self.notices.append(
            Notice(code="prompt-unread", message=f"A file was skipped. Mend it if it is a prompt. {error}")
        )

    def search(self, folder: Path) -> Iterator[Path]:
        """Add the folder's prompts, and yield each file that holds a prompt or imports one."""
        folder, unread = Path(os.path.normpath(folder.absolute())), []
        for path in (found for found in files_to_search(folder) if found.name.lower() not in self._skipped_names):
            name, reader = self._name(path), reader_for(path.name)
            try:
                text = read_text(path, MAX_PROMPT_BYTES).removeprefix(BOM)
            except UsageError:
                continue
            # The folders above the searched one are left out, since their names say nothing about any one file.
            if not reader.may_hold_prompt(f"{folder.name}/{path.relative_to(folder).as_posix()}", text):
                continue
            if not reader.is_readable:
                unread.append(name)
                continue
            self._text(path)
            try:
                if self._take(path, reader.find(name, text)):
                    yield path
            except UsageError as error:
                self._skip(error)
        self.notices += [unread_language_notice(unread)] if unread else []

    def _take(self, path: Path, chosen: Chosen) -> bool:
        if chosen.selectors:
            self._selectors.setdefault(path, {}).update(dict.fromkeys(chosen.selectors))
            # Parse now, while the reader still has this file's syntax tree in its cache.
            with suppress(UsageError):
                self._parse(path)
        followed = [self._follow(path, imported) for imported in dict.fromkeys(chosen.imported_names)]
        return bool(chosen.selectors) or any(followed)

    def _follow(self, importer: Path, imported: ImportedName) -> bool:
        """Add the prompts that an imported name leads to, and return whether there were any."""
        if path := self._first_file(usual_files(imported.module, importer, self._folders_above(importer))):
            key = (path, imported.name, imported.is_sure)
            if key not in self._followed:
                self._followed[key] = False
                with suppress(UsageError):
                    text = self._text(path).removeprefix(BOM)
                    chosen = reader_for(path.name).follow(self._name(path), text, imported)
                    self._followed[key] = self._take(path, chosen)
            if self._followed[key]:
                return True
        # What is imported from a Python package may itself be a module.
        head, _, rest = imported.name.partition(".")
        inner = imported._replace(module=f"{imported.module}/{head}", name=rest)
        return importer.suffix == ".py" and bool(rest) and self._follow(importer, inner)

    def _included(self, path: Path, file: PromptFile) -> Iterator[Path]:
        for passage in file.passages:
            for include in find_includes(file.path, passage.text) if passage.instructs else ():
                if found := self._first_file(include.files(path, self._folders_above(path))):
                    yield found
                elif not include.is_optional:
                    place = f"{file.path}:{line_of(file.text, passage.starts[include.span.start])}"
                    tag = " ".join(include.span.of(passage.text).split())
                    problem = "leads to no file of the project" if include.names else "computes the name of its file"
                    message = (
                        f"{place}: {tag} {problem}, so the rules there are not checked. Name that file as a prompt."
                    )
                    self.notices.append(Notice(code="include-unresolved", message=message))

    def _folders_above(self, path: Path) -> list[Path]:
        return [
            folder for folder in path.parents if any(folder.is_relative_to(checkout) for checkout in self._checkouts)
        ]

    def _first_file(self, candidates: Iterable[Path]) -> Path | None:
        """The first candidate that exists, is inside the project and is not a hidden file such as .env.

        An untrusted branch can choose these paths through its imports and includes.
        """
        for candidate in candidates:
            path = Path(os.path.normpath(candidate))
            if os.path.isfile(path) and not (real := path.resolve()).name.startswith("."):  # noqa: PTH113 - never raises
                checkouts = (
                    checkout for checkout in map(Path.resolve, self._checkouts) if real.is_relative_to(checkout)
                )
                if any(not is_dependency(real.relative_to(checkout)) for checkout in checkouts):
                    return path
        return None
