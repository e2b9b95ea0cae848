"""Put the parts of a prompt together, for when causeval itself sends it to a model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from causeval.model.prompt import Passage, PromptFile
from causeval.prompts.includes import find_includes


class Assembly(NamedTuple):
    passages: list[Passage]
    """The messages to send. Included files, and texts that fill another text's placeholder, are not listed here."""
    partials: dict[str, str]
    """The text of each included file, by the name that the templates use."""


def assemble(files: Sequence[PromptFile]) -> Assembly:
    included = _included_files(files)
    own = [file for file in files if all(file is not other for other in included.values())] or files[:1]
    used: list[Passage] = []

    def filled(file: PromptFile, passage: Passage, outer: tuple[Passage, ...]) -> str:
        content = passage.content
        for placeholder, name in passage.parts:
            found = _named(name, [file]) or _named(name, files) or _named(name.rpartition(".")[2], files)
            if len(found) == 1 and found[0][1] not in (*outer, passage):
                used.append(found[0][1])
                content = content.replace(placeholder, filled(*found[0], (*outer, passage)))
        return content

    # If two texts each fill a placeholder of the other, the first text is the message.
    contents = [
        (passage, filled(file, passage, ())) for file in own for passage in file.passages if passage not in used
    ]
    passages = [replace(passage, content=content) for passage, content in contents if passage not in used]
    return Assembly(passages, {name: file.passages[0].content for name, file in included.items()})


def _named(name: str, files: Sequence[PromptFile]) -> list[tuple[PromptFile, Passage]]:
    return [(file, passage) for file in files for passage in file.passages if passage.selector == name]


def _included_files(files: Sequence[PromptFile]) -> dict[str, PromptFile]:
    included = {}
    for file in files:
        for passage in file.passages:
            tags = (
                include
                for include in find_includes(file.path, passage.text)
                if passage.text.startswith("{%", include.span.start)
            )
            for name in (name for tag in tags for name in tag.names):
                if fitting := [other for other in files if other is not file and _is_named(other.path, name)]:
                    included[name] = max(fitting, key=lambda candidate: _shared_start(candidate.path, file.path))
    return included


def _is_named(path: str, name: str) -> bool:
    wanted = [part for part in PurePosixPath(name).parts if part not in ("..", "/")]
    return list(PurePosixPath(path).parts[-len(wanted) :]) == wanted


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([PurePosixPath(one).parts, PurePosixPath(other).parts]))  # noqa: RUF071 - by parts
