"""The fence: on a variant, a suite may change nothing outside its copy that its first pass did not change.

The hooks do the recording and the refusing. This file gives them their settings, and reads what they log.
"""

import json
import os
import re
import socket
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from causeval.files import read_log
from causeval.redact import excerpt, redact
from causeval.relay import paths
from causeval.relay.calls import Caller
from causeval.relay.injected import with_hooks
from causeval.scratch import ScratchFolder

ACTIONS = {
    "request": "send",
    "connection": "connect to",
    "write": "change",
    "folder": "make the folder",
    "program": "start",
}
"""For each kind of action, the words that follow "it tried to"."""

# The hooks of both languages get these, so they must also be valid in JavaScript.
_PATTERNS = {
    "modelCalls": paths.SURELY_A_MODEL,
    "loopback": r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[?::1?\]?|",
    # An id in a URL's path: a segment with a digit that is no API version, or a long one with several capitals.
    "ids": r"(?<=/)(?!v\d{1,2}(?:[a-z]+\d?)?(?:/|$))(?:[^/:]*\d[^/:]*|(?=(?:[^/:]*?[A-Z]){5})[^/:]{16,})",
    "harmlessPaths": r"^/(?:dev|proc)/|^\\\\\.\\|[/\\]__pycache__(?:[/\\]|$)",
    "shells": "sh|bash|dash|zsh|ksh|cmd",
    "shellTokens": r"""\d?>&[\d-]|[\d&]?>>?|[;&|()`\n]|(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|()`>"'\\])+""",
    "shellPrefixes": r"\w+=.*|[{!$]|if|then|elif|else|while|until|do|exec|env|nohup|time|command",
    "shellBuiltins": r"cd|echo|printf|pwd|export|set|unset|exit|test|true|false|for|done|fi|[\[}:]|\d?>.*",
    # These programs are fenced by subcommand, so that a first pass with `git rev-parse` does not allow `git push`.
    "withSubcommands": "git|gh|docker|kubectl|helm|terraform|aws|gcloud|az|npm|pip|systemctl",
}
_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class RefusedAction:
    """An action that the fence refused."""

    kind: str
    target: str
    allow: str
    """The value of --allow that permits it."""
    caller: Caller = field(compare=False)

    def __str__(self) -> str:
        return redact(f"{ACTIONS[self.kind]} {excerpt(self.target, 300)}")


@dataclass
class Footprint:
    """What some runs did outside their copy."""

    targets: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The targets of each kind of action, and of the hooks' other notes, such as "hook", "port" and "made"."""

    def add(self, other: "Footprint") -> None:
        for kind, targets in other.targets.items():
            self.targets[kind] |= targets

    @property
    def can_run_side_by_side(self) -> bool:
        """Whether the runs held no fixed port and changed nothing outside their copy, as far as a hook has seen."""
        seen = self.targets
        changes = seen["connection"] or seen["write"] or seen["folder"] or self._other_requests
        return bool(seen["hook"]) and not (changes or seen["fixed-port"] or seen["unannounced-port"])

    @property
    def running_servers(self) -> set[int]:
        """The ports on this machine that the runs wrote or connected to, and whose servers they did not start."""
        reached = (*self._other_requests, *self.targets["connection"])
        return {int(found[1]) for target in reached if (found := re.search(rf"{_LOOPBACK}:(\d+)", target))}

    @property
    def shows_hooked_agent(self) -> bool:
        """Whether the agent under test ran in a hooked process, and so inside the fence.

        A hooked process that calls no model and starts another program may only be the agent's launcher.
        """
        calls_model = self.targets["model-call"] or self._other_requests != self.targets["request"]
        return bool(self.targets["hook"] and (calls_model or not self.targets["program"]))

    @property
    def _other_requests(self) -> set[str]:
        """The requests that are not model calls. The hooks log any /messages, which may be the application's own."""
        return {target for target in self.targets["request"] if not paths.is_model_path(target.partition(" ")[2])}


@dataclass
class FencedRun:
    """One start of a test tool inside the fence. `footprint` and `attempts` are complete once it has ended."""

    folder: Path | None = None
    """None when there is no fence."""
    settings: dict[str, Any] = field(default_factory=dict)
    footprint: Footprint = field(default_factory=Footprint)
    attempts: list[RefusedAction] = field(default_factory=list)
    job: int = 0
    """A number that no other run has while this one is under way."""

    def environment(self, added: Mapping[str, str], own: Path) -> Mapping[str, str]:
        """The variables in `added`, plus those that put a child process inside the fence. It may write in `own`."""
        if self.folder is None:
            return added
        shared = self.folder.parent
        own_folders = [f"{folder.resolve()}{os.sep}" for folder in (own, shared)]
        own_folders += self.settings["ownFolders"]
        settings = self.settings | {"log": str(self.folder / "log"), "ownFolders": own_folders}
        (self.folder / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
        ours = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(_temporary_folder(shared, self.job)))
        return with_hooks({**added, **ours, "CAUSEVAL_FENCE": str(self.folder / "settings.json")})

    def read_log(self) -> None:
        log = self.folder and self.folder / "log"
        for entry in read_log(log) if log and log.exists() else ():
            if "allow" in entry:
                self.attempts.append(
                    RefusedAction(entry["kind"], entry["target"], entry["allow"], Caller.named_in(entry))
                )
            else:
                self.footprint.targets[entry["kind"]].add(entry["target"])


class Fence:
    """Remembers what the first pass did, and gives each run its settings. All runs of a command share one fence."""

    def __init__(self, allowed: Sequence[str] = ()) -> None:
        self.is_on = "all" not in allowed
        self.first_pass = Footprint()
        self.allowed = [name for target in allowed for name in _names_of(target)]
        self._has_allowance = bool(allowed)
        self._shared: ScratchFolder | None = None
        """The folder for the runs' settings, logs and temporary files."""
        self._busy_jobs: set[int] = set()
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, object]:
        """Leave out the folder and the lock, since a worker of a cluster makes its own."""
        return {name: value for name, value in vars(self).items() if name not in ("_shared", "_lock")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _shared=None, _lock=threading.Lock())

    @contextmanager
    def around(self, is_variant: bool, is_first_pass: bool = False) -> Iterator[FencedRun]:
        """Fence one run. Only a variant's actions are refused, and whatever a first pass does is allowed afterwards."""
        if not self.is_on:
            yield FencedRun()
            return
        with self._lock:
            shared = self._shared = self._shared or ScratchFolder()
            known = {kind: sorted(self.first_pass.targets[kind]) for kind in ACTIONS}
            made = [folder + os.sep for folder in self.first_pass.targets["made"]]
            job = min(set(range(len(self._busy_jobs) + 1)) - self._busy_jobs)
            self._busy_jobs.add(job)
        # Listing the busy ports is slow, and is needed only to recognise a server that the run starts with no hook.
        needs_ports = is_first_pass or (
            is_variant and (self._has_allowance or self.first_pass.targets["unannounced-port"])
        )
        settings = _PATTERNS | {
            "isRecording": not is_variant,
            "known": known,
            "ownFolders": made if is_variant else [],
            "allowed": self.allowed,
            "busyPorts": _busy_ports() if needs_ports else None,
        }
        with tempfile.TemporaryDirectory(dir=shared.path, ignore_cleanup_errors=True) as folder:
            run = FencedRun(Path(folder), settings, job=job)
            try:
                yield run
            finally:
                self._busy_jobs.discard(job)
                run.read_log()
                if is_first_pass:
                    with self._lock:
                        self.first_pass.add(run.footprint)

    def close(self) -> None:
        if self._shared:
            self._shared.remove()
            self._shared = None


def _temporary_folder(shared: Path, job: int) -> Path:
    """The job's own temporary folder, so that parallel runs do not share a file that has a fixed name."""
    # The name is short, because tools put sockets here, and a socket's path has at most 104 characters.
    temporary = shared / str(job)
    if temporary.exists():
        return temporary
    temporary.mkdir()
    # Libraries such as tiktoken keep their downloads in the temporary folder, and would fetch them again.
    for cache in Path(tempfile.gettempdir()).glob("*[-_]cache"):
        with suppress(OSError):
            (temporary / cache.name).symlink_to(cache, target_is_directory=True)
    return temporary


def _names_of(target: str) -> Iterable[str]:
    """A value of --allow as the hooks would write it, whether it means a program, a path or a host."""
    path = Path(target).expanduser()
    yield from (target, str(path.resolve()))
    if path.is_file() and os.access(path, os.X_OK):
        yield path.name
    with suppress(ValueError):
        address = urlsplit(target if "://" in target else f"//{target}")
        if address.hostname and ("://" in target or not address.path):
            host = _LOOPBACK if re.fullmatch(_PATTERNS["loopback"], address.hostname) else address.hostname
            yield f"{host}:{address.port}" if address.port else host


def _busy_ports() -> list[int] | None:
    """The ports on which something listens, or None if the system will not list them.

    macOS lists them only for root.
    """
    with suppress(psutil.Error, OSError), socket.create_server((_LOOPBACK, 0)) as probe:
        sockets = psutil.net_connections("inet")
        ports = {found.laddr.port for found in sockets if found.laddr and found.status in ("LISTEN", "NONE")}
        # Some sandboxes give an empty list. Every server on the machine would then pass for the run's own.
        if (probed := probe.getsockname()[1]) in ports:
            return sorted(ports - {probed})
    return None
