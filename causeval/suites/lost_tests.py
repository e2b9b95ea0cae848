"""Warn of the tests that cannot run in the project's copy, because they need files that git ignores."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import MEGABYTE, read_text
from causeval.model.base import IGNORED_FILES_NEEDED, Notice
from causeval.model.eval_ids import file_of
from causeval.model.evals import Outcome
from causeval.suites.inventory import Inventory
from causeval.text import first_few

_NOT_FOUND = re.compile(r"(?i)NotFound|ENOENT|no such file|no module named|cannot find|not found|not exist|missing")
_USES_A_PATH = re.compile(r"(?i)path|open\(|glob|join\(|exists|dir|read_?file|resolve\(|\s/\s")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|.*\.(?:test|spec|eval)\.[cm]?[jt]sx?")
# pytest's reason for skipping a function whose table of cases is empty.
_NO_CASES = "got empty parameter set"


def lost_test_notices(
    inventory: Inventory, folder: Path, root: Path, first: Mapping[str, Outcome], listed_folders: Iterable[Path]
) -> list[Notice]:
    """The warning about such tests, if there are any.

    `first` holds the first results on the original prompt, and each test file that could not be loaded.
    `listed_folders` are the folders that the suite listed outside any test, as it does to generate its cases.
    """
    lost = [*_missing_a_file(inventory, root, first), *_never_collected(inventory, root, first, set(listed_folders))]
    if not lost:
        return []
    paths = sorted({Path(os.path.relpath(path, folder)).as_posix() for _, path in lost})
    message = (
        f"These tests are lost: {first_few(list(dict.fromkeys(test for test, _ in lost)))}. "
        f"They need {first_few(paths)}, which git ignores, so the copy that the suite runs in lacks it. "
        f"Put `suite: {{alsoCopy: {json.dumps(paths[:10], ensure_ascii=False)}}}` in causeval.yaml."
    )
    return [Notice(code=IGNORED_FILES_NEEDED, message=message)]


def _missing_a_file(inventory: Inventory, root: Path, first: Mapping[str, Outcome]) -> Iterator[tuple[str, Path]]:
    @cache
    def paths_in(file: Path) -> str:
        with suppress(UsageError):
            return "\n".join(filter(_USES_A_PATH.search, read_text(file, MEGABYTE).splitlines()))
        return ""

    @cache
    def named_in(text: str) -> Sequence[Path]:
        names = set(re.findall(r"""(?<=["'`/\\])[^"'`/\\\n]+(?=["'`/\\]|$)""", text))
        return [path for path in inventory.left_out if path.name in names or path.name.removesuffix(".py") in names]

    for test, outcome in first.items():
        said = outcome.detail or ""
        clues = [said] if outcome.status != "pass" and _NOT_FOUND.search(said) else []
        if outcome.fault == "test-skipped":
            # An empty table of cases may be built in any file, while a skip's condition is usually in the test's own
            # file.
            code = [file for file in inventory.files if file.suffix == ".py"] if _NO_CASES in said else []
            clues += map(paths_in, [root / file_of(test), *code])
        yield from ((test, path) for path in next(filter(None, map(named_in, clues)), ()))


def _never_collected(
    inventory: Inventory, root: Path, first: Mapping[str, Outcome], listed_folders: set[Path]
) -> Iterator[tuple[str, Path]]:
    """The ignored files that lie next to other tests, or next to the data files from which cases are built."""
    test_folders = {(root / file_of(test)).parent for test in first if file_of(test) != test}
    case_files = {(file.parent, file.suffix) for file in inventory.files if file.parent in listed_folders}
    for path in inventory.left_out:
        is_a_test = path.parent in test_folders and _TEST_FILE.fullmatch(path.name)
        if is_a_test or (path.suffix and (path.parent, path.suffix) in case_files):
            yield f"those from {path.name}", path
