"""Install our hooks, and make an editable install import from the copy. Python loads this at start-up."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

# pathlib is left alone, since every process that the suite starts pays for these imports.
# ruff: noqa: PTH110, PTH120


def _in_copy(path: str) -> str:
    project, copy = os.environ["CAUSEVAL_PROJECT"], os.environ["CAUSEVAL_COPY"]
    real = os.path.realpath(path)
    if not (real + os.sep).startswith(project + os.sep):
        project = os.environ.get("CAUSEVAL_ORIGIN", project)
    if not (real + os.sep).startswith(project + os.sep):
        return path
    copied = copy + real[len(project) :]
    # A dependency folder is a link back to the project.
    return copied if os.path.exists(copied) and os.path.realpath(copied) != real else path


class _Redirect:
    """An import finder that loads modules from the copy, for editable installs that use a finder and not sys.path."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            folders = spec.submodule_search_locations
            if spec.has_location and spec.origin and (copied := _in_copy(spec.origin)) != spec.origin:
                folders = None if folders is None else [_in_copy(folder) for folder in folders]
                return spec_from_file_location(name, copied, submodule_search_locations=folders)
            if (
                not spec.has_location
                and folders
                and (moved := [_in_copy(folder) for folder in folders]) != list(folders)
            ):
                spec.submodule_search_locations = moved
            return spec
        return None


def _run_users_sitecustomize() -> None:
    later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    if "CAUSEVAL_HOOKS" in os.environ:
        writes_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, False
        __import__("causeval_hook").install()
        sys.dont_write_bytecode = writes_no_bytecode
    if PathFinder.find_spec("causeval_libraries"):
        __import__("causeval_libraries").install()
    _run_users_sitecustomize()
    if "CAUSEVAL_COPY" in os.environ:
        sys.path[:] = [_in_copy(entry) if entry else entry for entry in sys.path]
        sys.meta_path.insert(0, _Redirect)
