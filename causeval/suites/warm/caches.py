"""Where the compiled code of a suite's libraries is kept. An environment made by uv has none of its own."""

import os
from contextlib import suppress
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import replacing

_NEW_BYTECODE = "new-bytecode"


def cache_variables(scratch: Path) -> dict[str, str]:
    """`injected/causeval_libraries.py` reads these."""
    return {"CAUSEVAL_BYTECODE": str(_bytecode_folder()), "CAUSEVAL_NEW_BYTECODE": str(scratch / _NEW_BYTECODE)}


def keep_new_bytecode(scratch: Path) -> None:
    # A cache that cannot be written costs time, and nothing else.
    with suppress(OSError, UsageError):
        for file in (scratch / _NEW_BYTECODE).glob("*.pyc"):
            _bytecode_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(_bytecode_folder() / file.name) as new:
                new.write_bytes(file.read_bytes())


def _bytecode_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - it never raises
    return Path(caches, "causeval", "bytecode").absolute()
