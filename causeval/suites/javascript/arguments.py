"""Read the arguments of --vitest and --jest, as far as it takes to narrow a run."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from causeval.errors import UsageError

_NAME_FILTERS = ("-t", "--testNamePattern", "--test-name-pattern")
# A run must reach every test and write its report where we read it, so these are ours to set.
_REPLACED = (*_NAME_FILTERS, "--outputFile", "--reporter", "--bail", "--watch", "--watchAll")
_WITH_VALUE = re.compile(
    r"-[ctrw]|--(?:config|root|rootDir|dir|project|selectProjects|reporters?|env(?:ironment)?|pool|mode|exclude|shard"
    r"|retry|outputFile|\w+(?:Timeout|Workers|Concurrency|Patterns?)|test-[\w-]+)"
)


@dataclass(frozen=True)
class JavaScriptArguments:
    folder: Path
    """The package in which the tool starts."""
    options: list[str]
    paths: list[str]
    """Parts of the test files' paths, from `folder`."""
    name_filter: str | None


def parse(flag: str, text: str, root: Path) -> JavaScriptArguments:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}.") from None
    options: list[str] = []
    paths: list[str] = []
    name_filter = None
    remaining = iter(words[words[:1] == ["run"] :])
    for word in remaining:
        name, has_value, value = word.partition("=")
        takes_next = not has_value and _WITH_VALUE.fullmatch(name)
        value = next(remaining, "") if takes_next else value
        if name in _NAME_FILTERS:
            name_filter = value
        elif not word.startswith("-"):
            # A number can only be the value of an option that we do not know.
            (options if word.isdigit() else paths).append(word)
        elif name not in _REPLACED:
            options += [word, value] if takes_next else [word]
    folder = _package_of(root / paths[0], root) if paths else root
    relative = (os.path.relpath(root / path, folder) if (root / path).exists() else path for path in paths)
    return JavaScriptArguments(folder, options, [path for path in relative if path != "."], name_filter)


def _package_of(path: Path, root: Path) -> Path:
    folders = (candidate for candidate in (path, *path.parents) if candidate.is_relative_to(root))
    return next((folder for folder in folders if (folder / "package.json").is_file()), root)
