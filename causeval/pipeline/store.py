"""The output folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from pydantic import ValidationError
from pydantic_core import to_json

from causeval.errors import UsageError
from causeval.files import BOM, read_text, replacing, shown, write_pieces, write_text
from causeval.model.report import Report
from causeval.project.options import PathName
from causeval.reports.badges import causal_badge, trace_badge
from causeval.reports.changes.markdown import render_comment
from causeval.reports.for_commit import without_answers
from causeval.reports.html import html_pieces

FOLDER_NAME = ".causeval"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.report = folder / "report.json"
        self.last_verify = folder / "last-verify.json"
        """People commit this file as a baseline, so it holds no model answers. Those are in `last_verify_runs`."""
        self.last_verify_runs = folder / "last-verify-runs.json"
        self.html = folder / "report.html"
        self.summary = folder / "summary.md"
        self.badge = folder / "badge.svg"
        self.trace_badge = folder / "badge-trace.svg"
        self.journal = folder / "journal.jsonl"
        self.rule_ids = folder / "rule-ids.json"
        # This marker exists once drafts have been accepted that the last report does not count.
        self.outdated = folder / ".outdated"
        self.first_pass = folder / "first-pass.jsonl"
        self.cache = folder / "cache"

    @classmethod
    def at(cls, out: PathName | None, root: Path) -> Self:
        return cls(Path(out) if out else root / FOLDER_NAME)

    def prepare(self) -> None:
        """Create the folder's .gitignore.

        Call this before any model call, so that an unwritable folder costs nothing.
        """
        # --out may name a folder of the user's, whose other files must stay visible to git.
        is_ours = self.folder.name == FOLDER_NAME or not self.folder.is_dir() or not any(self.folder.iterdir())
        ignore = (self.folder if is_ours else self.cache) / ".gitignore"
        if not ignore.exists() and not (self.folder / ".gitignore").exists():
            write_text(ignore, "*\n")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the folder, since two verifications would mix their journals. The lock is freed if the process dies."""
        from filelock import FileLock, Timeout

        self.prepare()
        lock = FileLock(self.folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            message = (
                f"Another verification is using {shown(self.folder)}. Wait for it, or give this one its own --out."
            )
            raise UsageError(message) from None
        except OSError as error:
            raise UsageError(f"{shown(self.folder)}: cannot be written: {error.strerror}. Use another --out.") from None
        try:
            yield
        finally:
            lock.release()

    def save(self, report: Report) -> None:
        is_full_verify = _is_worth_keeping(report)
        if is_full_verify:
            _write_report(self.last_verify, without_answers(report))
            _write_report(self.last_verify_runs, report)
        _write_report(self.report, report)
        self.outdated.unlink(missing_ok=True)
        self.render(report)
        write_text(self.trace_badge, trace_badge(report))
        if is_full_verify:
            write_text(self.badge, causal_badge(report))
        elif not (self.badge.is_file() and self.last_verify.is_file()):
            # A damaged file of an earlier run must not fail this one.
            with suppress(UsageError):
                write_text(self.badge, causal_badge(self.verified()))

    def amend(self, report: Report) -> None:
        """Replace the last report with one that says more about the same run."""
        _write_report(self.report, report)
        self.render(report)

    def render(self, report: Report) -> None:
        write_pieces(self.html, html_pieces(report))
        write_text(self.summary, render_comment(report))

    def latest(self) -> Report:
        if not self.report.is_file():
            raise UsageError(f"{shown(self.report)} does not exist yet. Run `causeval verify` first.")
        return read_report(self.report)

    def verified(self) -> Report | None:
        """The last full verification, even if it was of another prompt."""
        return read_report(self.last_verify) if self.last_verify.is_file() else None

    def verified_with_runs(self) -> Report | None:
        """The last full verification, with the model's answers if the file that holds them is still there."""
        return read_report(self.last_verify_runs) if self.last_verify_runs.is_file() else self.verified()

    def load(self) -> list[Report]:
        """The last report, then the last full verification if it is of the same prompt."""
        reports = list(filter(None, (self.latest(), self.verified_with_runs())))
        return [report for report in reports if report.run.prompt_hash == reports[0].run.prompt_hash]


def _write_report(path: Path, report: Report) -> None:
    # As text, the report of a long prompt would take several times the memory.
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines((to_json(report, indent=2), b"\n"))


def _is_worth_keeping(report: Report) -> bool:
    """Whether the report may replace the last good verification: it must be full, and not spoiled by an outage."""
    tried = [result for result in report.causal_results if result.per_eval]
    is_spoiled = (
        report.summary.causal_coverage is None
        or report.was_stopped
        or (bool(tried) and all(result.undecided for result in tried))
    )
    return report.run.mode == "verify" and not (report.run.partial or is_spoiled)


def read_report(path: Path) -> Report:
    try:
        return Report.model_validate_json(read_text(path, limit=2**30).removeprefix(BOM))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "file"
        raise UsageError(
            f"{shown(path)}: not a report that this version can read ({where}: {problem['msg']})."
        ) from None
