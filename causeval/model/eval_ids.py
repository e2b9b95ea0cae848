"""The one identity of a test: `FILE::NAME`, as in `tests/test_desk.py::test_door[en]` or `desk.test.ts::door > opens`.

The file is relative to the project's root. Reports, the lock and the hooks all use this id, whether the test was read
from source or listed by its tool. An eval that is no function has an id with no file.
"""

SEPARATOR = "::"
TITLE_SEPARATOR = " > "
"""Joins the titles of a JavaScript test and of the suites around it."""


def join(file: str, name: str) -> str:
    return f"{file}{SEPARATOR}{name}"


def file_of(eval_id: str) -> str:
    return eval_id.partition(SEPARATOR)[0]


def name_of(eval_id: str) -> str:
    return eval_id.partition(SEPARATOR)[2]


def function_of(eval_id: str) -> str:
    """The id without the parameters of one case of a pytest function."""
    file, separator, name = eval_id.partition(SEPARATOR)
    return file + separator + name.partition("[")[0]
