"""Read a promptfoo config's prompts and providers. Nothing is run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from causeval.errors import UsageError
from causeval.files import shown
from causeval.project.documents import Document, load_document
from causeval.project.globs import files_matching
from causeval.redact import excerpt
from causeval.traces.loose_json import to_list

FILE = "file://"
EVERY_CHOICE = "all"
_DATA_SUFFIXES = (".yaml", ".yml", ".json")
_RED_TEAM_KEYS = {"redteam", "plugins", "strategies"}
_CODE = re.compile(r"^exec:|\.(?:py|[cm]?[jt]s|rb|sh)(?::[\w.]+)?$")
_PATH = re.compile(r"[^\s{}]+\.(?:txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(?::[\w.]+)?")


@dataclass(frozen=True)
class PromptOrProvider:
    """One prompt or provider."""

    key: str
    index: int
    names: tuple[str, ...]
    path: Path | None = None
    """Where a prompt's text is, perhaps with a ::selector. None if code makes it."""
    match: str | None = None
    """Its file, if the entry is a pattern."""
    is_unread: bool = False
    """It is named under `file`, a key that promptfoo ignores."""
    member: tuple[Path, int] | None = None
    """A provider's file and its place there, if the entry is a file of providers."""

    def answers_to(self, reference: str) -> bool:
        """Whether a test's `prompts` or `providers` means this one: by a name, a group of names or a wildcard."""
        start = reference.removesuffix("*") if reference.endswith("*") else f"{reference}:"
        return any(name == reference or name.startswith(start) for name in self.names)


def prompt_entries(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [{"raw": reference, "label": label} for reference, label in value.items()]
    return to_list(value)


def matching_files(reference: str, folder: Path) -> list[Path]:
    pattern = reference.removeprefix(FILE)
    if (folder / pattern).is_file():
        return [folder / pattern]
    return files_matching(pattern, folder)


def is_code(reference: str) -> bool:
    return bool(_CODE.search(reference))


class PromptfooConfig:
    def __init__(self, path: Path) -> None:
        if path.is_dir():
            candidates = [path / f"promptfooconfig{suffix}" for suffix in _DATA_SUFFIXES]
            path = next((candidate for candidate in candidates if candidate.is_file()), candidates[0])
        if path.suffix.lower() not in _DATA_SUFFIXES:
            raise UsageError(f"{shown(path)}: only a YAML or JSON config can be read without running it.")
        self.path = path.absolute()
        self.folder = self.path.parent
        self.document: Document = load_document(path)
        self.data: dict[str, Any] = self.document.data if isinstance(self.document.data, dict) else {}
        if self.data.keys() & _RED_TEAM_KEYS and not (self.data.get("tests") or self.data.get("scenarios")):
            raise UsageError(
                f"{shown(path)}: a red-team config has no tests until they are generated. "
                "Run `promptfoo redteam generate`, then pass the redteam.yaml that it writes to --promptfoo."
            )
        if not self.data.keys() & {"prompts", "tests"}:
            raise UsageError(f"{shown(path)}: not a promptfoo config: it has neither `prompts` nor `tests`.")

    @cached_property
    def prompts(self) -> list[PromptOrProvider]:
        return list(self._prompts())

    @cached_property
    def providers(self) -> list[PromptOrProvider]:
        return list(self._providers())

    def pick(
        self, choices: Sequence[PromptOrProvider], wanted: str | None, flag: str, command: str
    ) -> PromptOrProvider | None:
        """By name, or by its number in the list. An error offers `command` with each value of the flag."""
        found = list(choices)
        if wanted is not None:
            found = [choice for choice in choices if wanted in choice.names]
            found = found or [choice for number, choice in enumerate(choices, 1) if wanted == str(number)]
        if len(found) == 1 or not choices:
            return found[0] if found else None
        kind = flag.rpartition("-")[2]
        problem = f"it has {len(choices)} {kind}s" if wanted is None else f'"{wanted}" does not single out a {kind}'
        rows = [
            (str(number), excerpt(" ".join(choice.names[0].split()), 60)) for number, choice in enumerate(choices, 1)
        ]
        listed = "".join(
            f"\n  {command} {flag} {value}   # {name}"
            for value, name in (*rows, (EVERY_CHOICE, "each, reported apart"))
        )
        raise UsageError(f"{shown(self.path)}: {problem}. Pick one, by number or by name:{listed}")

    def _providers(self) -> Iterator[PromptOrProvider]:
        key = "targets" if "targets" in self.data else "providers"
        for index, entry in enumerate(to_list(self.data.get(key))):
            is_file = isinstance(entry, str) and entry.startswith(FILE) and entry.endswith(_DATA_SUFFIXES)
            if not is_file or not (path := self.folder / entry.removeprefix(FILE)).is_file():
                yield PromptOrProvider(key, index, _provider_names(entry))
                continue
            members = to_list(load_document(path).data)
            for number, member in enumerate(members):
                yield PromptOrProvider(key, index, (*_provider_names(member), entry), member=(path, number))

    def _prompts(self) -> Iterator[PromptOrProvider]:
        entries = self.data.get("prompts")
        is_list = isinstance(entries, list)
        for index, entry in enumerate(prompt_entries(entries)):
            fields = entry if isinstance(entry, dict) else {"raw": entry}
            key = next((key for key in ("raw", "file", "id") if isinstance(fields.get(key), str)), None)
            if key == "file" and _is_reference(str(fields.get("id"))):
                key = "id"
            text = str(fields.get(key, ""))
            names = tuple(str(fields[name]) for name in ("label", "id") if fields.get(name))
            if is_code(text) and _is_reference(text):
                yield PromptOrProvider("prompts", index, (*names, text.removeprefix(FILE)))
            elif key == "file" or _is_reference(text):
                paths = matching_files(text, self.folder) or [self.folder / text.removeprefix(FILE)]
                for path in paths:
                    match = f"{FILE}{path.relative_to(self.folder)}" if path.is_relative_to(self.folder) else text
                    known = (*names, match.removeprefix(FILE))
                    yield PromptOrProvider(
                        "prompts", index, known, path, match if len(paths) > 1 else None, key == "file"
                    )
            else:
                selector = "prompts" + (f".{index}" if is_list else "") + (f".{key}" if fields is entry else "")
                yield PromptOrProvider(
                    "prompts", index, (*names, " ".join(text.split())), Path(f"{self.path}::{selector}")
                )


def _is_reference(text: str) -> bool:
    return text.startswith((FILE, "exec:")) or bool(_PATH.fullmatch(text))


def _provider_names(entry: Any) -> tuple[str, ...]:
    if not isinstance(entry, dict):
        return (str(entry),)
    if names := tuple(str(entry[key]) for key in ("label", "id") if entry.get(key)):
        return names
    # The other form has the provider's type as its one key.
    kind, settings = next(iter(entry.items()), ("", None))
    inner = settings if isinstance(settings, dict) else {}
    return (*(str(inner[key]) for key in ("label", "id") if inner.get(key)), kind)
