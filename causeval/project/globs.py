"""Expand the globs that users write."""

from pathlib import Path

from wcmatch import glob


def files_matching(pattern: str, folder: Path) -> list[Path]:
    # The standard library's glob follows links in circles, and Path.glob walks into .venv and .causeval.
    names = glob.glob(Path(pattern).as_posix(), root_dir=folder, flags=glob.GLOBSTAR)
    return [path for name in sorted(names) if (path := folder / name).is_file()]
