"""Read the exit code of a command whose report shows no failure, as a gate on a pass rate leaves it."""

import re
from collections.abc import Mapping
from dataclasses import replace

from causeval import process
from causeval.errors import Fault
from causeval.model.evals import Outcome
from causeval.suites.companions import is_broken
from causeval.suites.failures import is_junit_failure

# A crash nearly always prints one of these words, and a gate on a pass rate seldom does.
_CRASH = re.compile(r"(?<!Assertion)(?:error|exception)|unhandled|fatal|panic|killed|cannot|could not", re.IGNORECASE)


def is_unexplained(finished: process.Finished, found: Mapping[str, Outcome]) -> bool:
    return bool(finished.exit_code) and not any(
        outcome.status == "fail" or is_broken(outcome) for outcome in found.values()
    )


def with_exit_code(found: Mapping[str, Outcome], finished: process.Finished, last_words: str) -> dict[str, Outcome]:
    """The report does not say which tests caused the exit code, so it counts against all that passed."""
    said = f"every test passed, and the command exited with code {finished.exit_code}: {last_words}".rstrip(": ")
    streams = (finished.stdout, finished.stderr)
    printed = "\n".join(line for text in streams for line in text.splitlines()[-30:])
    if finished.exit_code == 1 and last_words and not _CRASH.search(printed) and is_junit_failure("", printed, "", ()):
        verdict = Outcome("", "fail", detail=said)
    else:
        verdict = Outcome.lost("", Fault("suite-exit", f"{said}. That cannot be told from an error"))
    return {
        eval_id: replace(verdict, eval_id=eval_id) if outcome.status == "pass" else outcome
        for eval_id, outcome in found.items()
    }
