"""Choose the file that accepted drafts go to. It must be a file that the project's globs match."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from wcmatch import glob

from causeval.errors import UsageError
from causeval.files import shown

_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")


def accepted_file(wanted: Path, is_chosen: bool, globs: Sequence[str], folder: Path) -> Path:
    """The file for accepted drafts. If the user chose none and the globs miss the default, a file that they match."""
    candidates = [wanted] if is_chosen else [wanted, *_alternatives(wanted, globs, folder)]
    for path in candidates:
        if path.suffix.lower() in _SUFFIXES and any(_reads(pattern, folder, path) for pattern in globs):
            return path
    raise UsageError(
        f"Accepted drafts would go to {shown(wanted)}, which no eval glob reads ({', '.join(globs)}). "
        "Add it to `evals` in the config, or set generate.acceptedFile. Nothing was accepted."
    )


def _alternatives(wanted: Path, globs: Sequence[str], folder: Path) -> Iterator[Path]:
    for pattern in map(Path, globs):
        parent = folder.joinpath(*(part for part in pattern.parts[:-1] if part != "**"))
        if (folder / pattern).is_dir():
            yield folder / pattern / wanted.name
        elif "*" in pattern.name and "*" not in str(pattern.parent).replace("**", ""):
            name = pattern.name.replace("**", "*").replace("*", wanted.stem, 1)
            yield parent / (name if Path(name).suffix else name + wanted.suffix)
    # If the globs name only single files, the drafts are added to the first of those files.
    yield from (folder / pattern for pattern in globs if (folder / pattern).is_file())


def _reads(pattern: str, folder: Path, path: Path) -> bool:
    """Whether the pattern would find this file if it existed."""
    literal, path = (folder / pattern).resolve(), path.resolve()
    if literal == path or (literal.is_dir() and path.is_relative_to(literal)):
        return True
    name = path if Path(pattern).is_absolute() else Path(os.path.relpath(path, folder.resolve()))
    return glob.globmatch(name.as_posix(), Path(pattern).as_posix(), flags=glob.GLOBSTAR)
