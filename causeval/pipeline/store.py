"""The output folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from causeval.errors import UsageError
from causeval.files import BOM, read_text, shown, write_text
from causeval.model.report import Report
from causeval.pipeline.options import PathName

FOLDER_NAME = ".causeval"


@dataclass(frozen=True)
class Store:
    folder: Path

    @classmethod
    def at(cls, out: PathName | None, root: Path) -> Self:
        return cls(Path(out) if out else root / FOLDER_NAME)

    @property
    def report(self) -> Path:
        return self.folder / "report.json"

    @property
    def last_verify(self) -> Path:
        return self.folder / "last-verify.json"

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def prepare(self) -> None:
        """Called before anything is spent, so that a folder that cannot be written costs nothing."""
        # --out may name a folder of the user's, whose other files must stay visible to git.
        is_ours = self.folder.name == FOLDER_NAME or not self.folder.is_dir() or not any(self.folder.iterdir())
        ignore = (self.folder if is_ours else self.cache) / ".gitignore"
        if not ignore.exists() and not (self.folder / ".gitignore").exists():
            write_text(ignore, "*\n")

    def save(self, report: Report, is_full_verify: bool) -> None:
        text = report.to_json()
        if is_full_verify:
            write_text(self.last_verify, text)
        write_text(self.report, text)

    def load(self) -> list[Report]:
        """The last report, then the last full verification if it is of the same prompt."""
        if not self.report.is_file():
            raise UsageError(f"{shown(self.report)} does not exist yet. Run `causeval verify` first.")
        reports = [read_report(path) for path in (self.report, self.last_verify) if path.is_file()]
        return [report for report in reports if report.run.prompt_hash == reports[0].run.prompt_hash]


def read_report(path: Path) -> Report:
    try:
        return Report.model_validate_json(read_text(path, limit=2**30).removeprefix(BOM))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "file"
        raise UsageError(
            f"{shown(path)}: not a report that this version can read ({where}: {problem['msg']})."
        ) from None
