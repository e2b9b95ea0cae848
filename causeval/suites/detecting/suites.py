"""List a project's suites, the one that is likeliest to call a model first."""

import shlex
from pathlib import Path

from causeval.model.report import FoundSuite
from causeval.suites.detecting.layout import Layout, quoted_variable
from causeval.suites.detecting.scripts import find_adk, find_inspect, find_scripts
from causeval.suites.detecting.tools import find_javascript, find_promptfoo, find_pytest

_FINDERS = (find_promptfoo, find_scripts, find_adk, find_inspect, find_pytest, find_javascript)
_MOST_SUITES = 4


def find_suites(folder: Path) -> list[FoundSuite]:
    layout = Layout(folder)
    candidates = [candidate for find in _FINDERS for candidate in find(layout) if candidate.likelihood >= 0]
    suites: dict[str, FoundSuite] = {}
    for candidate in sorted(candidates, key=lambda candidate: (-candidate.likelihood, -candidate.files)):
        flags, variables = _joined(*candidate.flags), " ".join(map(quoted_variable, candidate.variables))
        suites.setdefault(
            flags, FoundSuite(tool=candidate.tool, files=candidate.files, flags=flags, variables=variables)
        )
    return list(suites.values())[:_MOST_SUITES]


def _joined(flag: str, value: str) -> str:
    """A flag and its value for a shell. Double quotes, which every system takes, are used where they are safe."""
    quoted = shlex.quote(value)
    return f'{flag} "{value}"' if quoted != value and not set('"$`\\!').intersection(value) else f"{flag} {quoted}"
