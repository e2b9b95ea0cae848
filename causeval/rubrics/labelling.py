"""Show a run's uncertain results one by one, and ask the user to label each."""

import sys
from pathlib import Path
from typing import Literal, get_args

from causeval.errors import UsageError
from causeval.files import read_text, shown, write_text
from causeval.model.rubric_cases import Label
from causeval.reports.screen import Screen
from causeval.reports.wording import count
from causeval.rubrics.evaluate import dataset_fingerprint
from causeval.rubrics.results import STATUSES, RubricRun
from causeval.rubrics.state import JudgedState, judged_state
from causeval.rubrics.stored import json_line, load_cases, load_labels, load_run
from causeval.rubrics.terminal import print_check, print_state

_Choice = Literal["pass", "fail", "review", "skipped", "next", "quit"]
_PROMPT = "[p]ass, [f]ail, [r]eview, [s]kipped (does not apply), [n]ext or [q]uit; a note may follow: "


def walk(
    run_file: Path, labels: Path, dataset: str | None, statuses: str, reviewer: str | None, limit: int | None
) -> None:
    wanted = {status.strip().lower() for status in statuses.split(",")}
    if not wanted <= set(STATUSES):
        raise UsageError(f"--statuses takes any of {', '.join(STATUSES)}, with commas between.")
    run, screen = load_run(run_file), Screen()
    known = load_labels(labels) if labels.exists() else []
    done = {(label.case_id, label.rubric_id) for label in known}
    checks = [check for check in run.checks if check.status in wanted and (check.case_id, check.rubric_id) not in done]
    states, saved = _states(run, dataset, screen), 0
    for number, check in enumerate(checks[:limit], start=1):
        screen.heading((f"{number}/{len(checks[:limit])}  {check.case_id}", "bold"))
        print_state(screen, states[check.case_id] | {"criterion": check.criterion})
        print_check(screen, check)
        choice, note = _ask()
        if choice == "quit":
            break
        if choice != "next":
            given = {"source": "human", "reviewer": reviewer, "note": note or None}
            label = Label(case_id=check.case_id, rubric_id=check.rubric_id, expected=choice)
            _append(labels, label.model_copy(update=given))
            saved += 1
    screen.heading(f"Saved {count(saved, 'label')} to {shown(labels)}. Left without one: {len(checks) - saved}.")


def _states(run: RubricRun, dataset: str | None, screen: Screen) -> dict[str, JudgedState]:
    """What to show of each case: all of it if the dataset is at hand, or else the excerpts that the run stored."""
    states = {
        case.case_id: {"user_input": case.input_excerpt or "", "assistant_response": case.output_excerpt or ""}
        for case in run.cases
    }
    path = dataset or (run.dataset.path if Path(run.dataset.path or "").is_file() else None)
    cases = [case for case in load_cases(Path(path)) if case.id in states] if path else []
    if cases and dataset_fingerprint(cases) != run.dataset.fingerprint:
        screen.line((f"{path} differs from the dataset that was judged.", "yellow"))
        cases = cases if dataset else []
    return states | {case.id: judged_state(case, None)[0] for case in cases}


def _ask() -> tuple[_Choice, str]:
    while True:
        print(_PROMPT, end="", flush=True)
        line = sys.stdin.readline()
        if not sys.stdin.isatty():
            print()
        word, _, note = line.strip().partition(" ")
        if not word:
            return "next" if line else "quit", ""
        for choice in get_args(_Choice):
            if choice.startswith(word.lower()):
                return choice, note.strip()


def _append(path: Path, label: Label) -> None:
    text = read_text(path) if path.exists() else ""
    line_end = "\r\n" if "\r\n" in text else "\n"
    text += line_end if text and not text.endswith("\n") else ""
    write_text(path.resolve(), text + json_line(label).replace("\n", line_end))
