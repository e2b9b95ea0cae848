"""What a watched run did with the project: the files that it loaded, read and listed, and the programs it started."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from causeval.relay.calls import Caller

UseKind = Literal["code", "file", "folder", "process", "hook"]

# Libraries start these to learn about the machine, and test tools to compile.
_SENDS_NOTHING = re.compile(r"uname|file|lsb_release|ldconfig|sw_vers|sysctl|getconf|ldd|ps|git|esbuild")
_HOOKED = re.compile(r"python[\d.]*|node")


@dataclass(frozen=True)
class ProjectUse:
    caller: Caller
    """A module is loaded once in a process, so only the first test that imports it is named."""
    kind: UseKind
    """The kind `hook` only says that a process loaded our hook. Without one, the run's use of files is unknown."""
    name: str
    """The absolute path in the user's own tree, or the name of a program."""
    outside_copy: bool = False
    """Whether the run read the user's own file and not the copy, so that no mutation could reach it."""

    @property
    def is_hooked(self) -> bool:
        """Whether the program that was started loads our hook. Python and Node do, unless told not to."""
        return bool(_HOOKED.fullmatch(self.name))

    @property
    def hides_work(self) -> bool:
        """Whether this is the start of a process that could read files and send requests unobserved."""
        is_worker_of_the_tool = self.caller.test is None and self.is_hooked
        return self.kind == "process" and not (is_worker_of_the_tool or _SENDS_NOTHING.fullmatch(self.name))


def loaded_files(uses: Iterable[ProjectUse]) -> set[Path]:
    return {Path(use.name) for use in uses if use.kind in ("code", "file")}
