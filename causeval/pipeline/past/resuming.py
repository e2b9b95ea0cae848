"""Open the journal, and decide which of its runs a resumed verification may count as its own."""

import logging
from dataclasses import replace

from causeval.changes.comparison import EvalComparison
from causeval.changes.fingerprints.requests import calls_another_model, models_in, without_opening
from causeval.files import digest
from causeval.model.base import Notice
from causeval.model.runner import Runner
from causeval.model.snapshot import Snapshot
from causeval.pipeline.past.fingerprints import fingerprints_of_run
from causeval.pipeline.project import Project
from causeval.suites.watching.earlier_replies import store_replies
from causeval.text import first_few
from causeval.verifier.journal import Header, Journal, cannot_resume

log = logging.getLogger("causeval")


def open_journal(project: Project, snapshot: Snapshot, runner: Runner, resume: bool) -> tuple[Journal, list[Notice]]:
    header = _header(project, snapshot, runner)
    journal = Journal(project.store.journal, header)
    warnings = _resume(project, journal, header) if resume else []
    if project.watcher and project.watcher.first_pass:
        store_replies(project.store.first_pass, project.watcher.first_pass.calls)
    return journal, warnings


def _resume(project: Project, journal: Journal, header: Header) -> list[Notice]:
    if not project.store.journal.is_file():
        message = "There is no journal, so the run starts afresh. To resume, use the folder and --out of that run."
        return [Notice(code="nothing-to-resume", message=message)]
    earlier, warnings = journal.load(), []
    if calls_another_model(earlier.models, header.models, earlier.fingerprints, header.fingerprints):
        raise cannot_resume([f"model ({first_few(earlier.models)})"])
    # A version 1 journal has no fingerprints. It needs none if causeval itself runs the evals.
    is_same = earlier.version == 1 and project.calls_model
    unchanged = header.fingerprints if is_same else EvalComparison(earlier.fingerprints, header.fingerprints).unchanged
    if changed := journal.keep_only(unchanged):
        message = (
            f"The journal's runs of {first_few(changed)} are made again, "
            "because code, data or settings that they use may have changed since. "
            "To save those runs, resume before you edit."
        )
        warnings.append(Notice(code="journal-stale", message=message))
    if journal.earlier:
        log.info("Runs kept from before: %d. The estimate includes them, but they cost nothing", len(journal.earlier))
    if journal.damaged_lines:
        message = (
            f"Lines of the journal that are torn or damaged: {journal.damaged_lines}. Their runs are made again. "
            "If no run was killed, check the disk."
        )
        warnings.append(Notice(code="journal-damaged", message=message))
    return warnings


def _header(project: Project, snapshot: Snapshot, runner: Runner) -> Header:
    seen = project.watcher.first_pass if project.watcher else None
    # Only a --runner runs in the project itself, where it may write data. Any other suite runs in a copy.
    fingerprints = fingerprints_of_run(None, project, snapshot, only_code=project.adapter is None).fingerprints
    return Header(
        version=2,
        inputs={
            "prompt": digest(project.texts),
            "evals": digest([case.model_dump() for case in (*runner.evals, *project.suite.accepted)]),
            "model or runner": runner.identity,
        },
        models=sorted(models_in(seen.calls if seen else ())),
        fingerprints={
            eval_id: replace(found, requests=without_opening(found.requests)) for eval_id, found in fingerprints.items()
        },
    )
