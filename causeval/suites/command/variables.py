"""Take the environment variables off the front of a shell command, as in `MODE=live python evals.py`."""

import os
import re
import shlex

_LEADING = re.compile(r"""\s*(\w+)=((?:[^\s'"$`\\~;&|<>()]|'[^']*'|"[^"$`\\]*")*)\s+""")
_SETS_PYTHON_PATH = re.compile(r"""\bPYTHONPATH=(?![^\s]*\$\{?PYTHONPATH)(?:[^\s'";&|]|'[^']*'|"[^"]*")+""")


def split_variables(command: str, python_path: str) -> tuple[str, dict[str, str]]:
    """Split a command from its leading variables, so that a plain Python command can start warm.

    `python_path` holds our hook, so it is kept even when the command sets PYTHONPATH.
    """
    if re.search(r"[;&|\n$`]", command):
        return _SETS_PYTHON_PATH.sub(r'\g<0>:"$PYTHONPATH"', command), {}
    variables = {}
    while found := _LEADING.match(command):
        variables[found[1]] = "".join(shlex.split(found[2]))
        command = command[found.end() :]
    if "PYTHONPATH" in variables:
        variables["PYTHONPATH"] = os.pathsep.join((python_path, variables["PYTHONPATH"]))
    return command, variables
