"""Prepare a copy of the project for one run of a test tool."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from causeval import process
from causeval.errors import Fault
from causeval.redact import excerpt, redact
from causeval.relay.fence import FencedRun
from causeval.relay.injected import python_hooks
from causeval.suites.copied_repository import git_variables, origin_of, repository_files
from causeval.suites.failures import COLOUR
from causeval.suites.inventory import take_inventory
from causeval.suites.project_copy import CopyPool, ProjectCopy
from causeval.suites.warm.starter import Launch, Starter
from causeval.suites.watching.watcher import WatchedRun

_STACK_FRAME = re.compile(r"\s+(?:at|❯) .*:\d+:\d+\)?\s*$")
_ENVIRONMENT = {
    "CAUSEVAL_DRY_RUN": "1",
    # Bytecode would land in the linked environment, and could outlive a mutant of the same size.
    "PYTHONDONTWRITEBYTECODE": "1",
    # `uv run` would point the user's editable install at the copy.
    "UV_NO_SYNC": "1",
    "NO_COLOR": "1",
}


@dataclass(frozen=True)
class Workdir:
    """A copy of the project that is ready for one run."""

    copy: ProjectCopy
    """`copy.place(path)` finds a file of the user's in it, and `copy.write(path, text)` replaces one for this run."""
    folder: Path
    """Where commands start."""
    scratch: Path
    """An empty folder outside the project, for the tool's report. Python can import from it."""
    env: Mapping[str, str]
    timeout: float
    starter: Starter
    watched: WatchedRun = field(default_factory=WatchedRun)
    inputs: dict[str, set[str]] = field(default_factory=dict)
    """By eval id, the user messages by which its calls can be known. Fill it if the hooks cannot name the test."""
    fenced: FencedRun = field(default_factory=FencedRun)
    is_warm: bool = False

    @property
    def tree(self) -> str:
        """The prefix that turns a path of the user's into its path in the copy."""
        return str(self.copy.place(Path(os.sep)))

    def call(self, command: str | Sequence[str], env: Mapping[str, str] | None = None) -> process.Finished:
        """Run a command in the copy: a string through the shell, a list directly. Raises Fault on a timeout."""
        added = self.watched.environment({**self.env, **(env or {})})
        added = self.fenced.environment(added, own=self.copy.scratch)
        return self.starter.run(
            Launch(command, self.copy, self.folder, self.scratch, added, self.timeout, self.watched.follow),
            self.is_warm,
        )

    def readable(self, text: str) -> str:
        """Replace the copy's paths in a tool's output, which differ from job to job, with the user's own paths."""
        text = text.replace(f"{self.folder}{os.sep}", "").replace(self.tree, "")
        return text.replace(str(self.scratch), "<scratch>")

    def last_words(self, finished: process.Finished, lines: int = 3, hidden: str = "") -> str:
        """The last lines of the output. Pass the command as `hidden`: a shell may repeat it, and reports must not."""
        said = finished.stderr.strip() or finished.stdout
        said = redact(self.readable(said.replace(hidden, "the command") if hidden else said))
        # Node prints an error's stack after its message, so the frames would crowd the message out.
        told = [line for line in COLOUR.sub("", said).splitlines() if line.strip() and not _STACK_FRAME.match(line)]
        return excerpt(" ".join(line.strip() for line in told[-lines:]), 400)


class Workdirs:
    """The copies in which one suite runs. The project is not read before the first of them is needed."""

    def __init__(self, folder: Path, also_copy: Sequence[str], may_start_warm: bool) -> None:
        self._folder, self._also_copy = folder, also_copy
        self._copies: CopyPool | None = None
        self._lock = threading.Lock()
        self.starter = Starter(lambda: ProjectCopy(self.copies.inventory), may_start_warm)

    @property
    def copies(self) -> CopyPool:
        with self._lock:
            if self._copies is None:
                inventory = take_inventory(self._folder, self._also_copy)
                self._copies = CopyPool(replace(inventory, repository=repository_files(inventory.top)))
            return self._copies

    @contextmanager
    def prepared(self, texts: Mapping[Path, str], timeout: float, names_prompt: bool) -> Iterator[Workdir]:
        """Provide a fresh copy with `texts` in their files.

        With `names_prompt`, CAUSEVAL_PROMPT_PATH names the first.
        """
        try:
            with (
                self.copies.fresh_copy() as copy,
                tempfile.TemporaryDirectory(dir=copy.scratch, ignore_cleanup_errors=True) as scratch,
            ):
                paths = [copy.write(path, text) for path, text in texts.items()]
                env = self._variables(copy, scratch)
                if paths and names_prompt:
                    env["CAUSEVAL_PROMPT_PATH"] = str(paths[0])
                yield Workdir(copy, copy.place(self._folder), Path(scratch), env, timeout, self.starter)
        except OSError as error:
            message = f"the copy of the project failed: {error.strerror or error}. TMPDIR sets its place"
            raise Fault("copy-failed", message, fatal=True) from None

    def close(self) -> None:
        if self._copies:
            self._copies.close()
        self.starter.close()

    def _variables(self, copy: ProjectCopy, scratch: str) -> dict[str, str]:
        top = self.copies.inventory.top
        return _ENVIRONMENT | {
            **git_variables(copy.place(top)),
            "CAUSEVAL_PROJECT": str(top),
            "CAUSEVAL_ORIGIN": origin_of(top),
            "CAUSEVAL_COPY": str(copy.place(top)),
            "PYTHONPATH": os.pathsep.join(filter(None, (python_hooks(), scratch, os.getenv("PYTHONPATH")))),
            "PWD": str(copy.place(self._folder)),
        }
