"""Make libraries quick to load: keep their bytecode, and write down which of them a run imports.

Every Python process of a suite loads this, so it imports next to nothing.
"""

from __future__ import annotations

import _imp
import atexit
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, source_hash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

# ruff: noqa: PTH118, PTH120, PTH123

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


def is_library(path: object) -> bool:
    return isinstance(path, str) and (path.startswith(_STANDARD_LIBRARY) or any(part in path for part in _INSTALLED))


def importing_library(frame: FrameType | None) -> str | None:
    """The name of the library module whose import led to this frame, if there is one."""
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    name = frame.f_globals.get("__name__") if frame and is_library(frame.f_code.co_filename) else None
    return None if name == "__main__" else name


def digest(value: bytes) -> str:
    return source_hash(value).hex()


def install() -> None:
    if "CAUSEVAL_BYTECODE" in os.environ:
        _keep_bytecode(os.environ["CAUSEVAL_BYTECODE"])
    # Only the process that the command starts is recorded, so its children must not see the variable.
    if record := os.environ.pop("CAUSEVAL_IMPORTS", None):
        _record_imports(record)


def _keep_bytecode(cache: str) -> None:
    """A file is found by its content, so it can never stand for another version of the source."""
    compile_source = SourceFileLoader.source_to_code

    # Python calls this only when the library has no valid bytecode of its own.
    def source_to_code(loader: Any, data: Any, path: Any, *arguments: Any, **options: Any) -> Any:
        if not (isinstance(data, bytes) and is_library(path)) or "_optimize" in options:
            return compile_source(loader, data, path, *arguments, **options)
        name = f"{digest(data)}-{len(data)}-{MAGIC_NUMBER.hex()}-{sys.flags.optimize}.pyc"
        try:
            code = marshal.loads(loader.get_data(os.path.join(cache, name)))
            _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
        except (OSError, EOFError, ValueError, TypeError):
            code = compile_source(loader, data, path, *arguments, **options)
            # A run writes only into its own folder. causeval moves the file into the cache afterwards.
            if new_files := os.environ.get("CAUSEVAL_NEW_BYTECODE"):
                loader.set_data(os.path.join(new_files, name), marshal.dumps(code))
        return code

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]


def _record_imports(path: str) -> None:
    process, arguments, search_path = os.getpid(), list(sys.argv), os.environ.get("PATH")
    changes: dict[str, tuple[frozenset[str], str | None]] = {}
    """For each variable that the project set: the modules that were loaded by then, and the digest of its one value."""

    def notice_variable(event: str, details: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv") and not importing_library(sys._getframe(1)):
            name, value = os.fsdecode(details[0]), digest(os.fsencode(details[1])) if details[1:] else None
            loaded, first_value = changes.get(name) or (frozenset(sys.modules), value)
            changes[name] = loaded, value if value == first_value else None

    def write() -> None:
        files = _files_of_modules()
        libraries = [name for name, file in files.items() if is_library(file)]
        record = {
            "python": sys.executable,
            "arguments": arguments,
            "searchPath": search_path,
            "libraries": libraries,
            "ownPackages": list(
                {name.partition(".")[0] for name in files} - {name.partition(".")[0] for name in libraries}
            ),
            "variables": {
                name: (len(loaded.intersection(libraries)), value) for name, (loaded, value) in changes.items()
            },
        }
        try:
            if os.getpid() == process:
                with open(path, "w", encoding="utf-8") as file:
                    __import__("json").dump(record, file)
        except OSError:
            pass

    sys.addaudithook(notice_variable)
    atexit.register(write)


def _files_of_modules() -> dict[str, str]:
    """In the order in which their imports ended."""
    files = {}
    for name, module in list(sys.modules.items()):
        try:
            # Asking a lazy module for an attribute would load it.
            spec = object.__getattribute__(module, "__dict__")["__spec__"]
            if spec.name == name and spec.has_location and not name.startswith(("causeval_", "sitecustomize")):
                files[name] = spec.origin
        except Exception:
            continue
    return files
