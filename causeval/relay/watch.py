"""Watch one run of a suite: give the hooks their settings, and read what they log.

with Watch(scratch, rewrite=..., admit=...) as watch:
    process.run(command, env=watch.environment(env))
watch.calls, watch.unwatched, watch.uses
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from causeval.files import read_log
from causeval.relay import paths
from causeval.relay.calls import Caller, Unwatched
from causeval.relay.injected import with_hooks
from causeval.relay.injected.causeval_hook import redirecting
from causeval.relay.project_use import ProjectUse
from causeval.relay.proxies import can_reach
from causeval.relay.server import Relay
from causeval.relay.upstream import CA_VARIABLES

# A program in a language with no hook is watched by pointing these variables at the relay, if the user has set them.
BASE_URL_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
# These hand their variables to a program that cannot reach this machine's loopback.
_REMOTE_PROGRAMS = "docker|docker-compose|podman|kubectl|ssh"


class Watch(Relay):
    def __init__(self, scratch: Path, **callbacks: Any) -> None:
        """`scratch` is a folder for this run alone, in which the hooks keep their log."""
        super().__init__(**callbacks)
        self.uses: list[ProjectUse] = []
        """Empty until the watch has ended."""
        self._log = scratch / "causeval-watch.jsonl"
        self._log.write_bytes(b"")

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        notes = list(read_log(self._log))
        # The Node hook first logs every call as mocked, and withdraws that note when the call does reach the network.
        taken_back = {note["takeBack"] for note in notes if "takeBack" in note}
        for note in notes:
            if "cause" in note and note.get("id") not in taken_back:
                self.unwatched.append(Unwatched(Caller.named_in(note), note["host"], note["cause"]))
        self.uses += dict.fromkeys(
            ProjectUse(Caller.named_in(note), note["use"], note["name"], note["outsideCopy"])
            for note in notes
            if "use" in note
        )

    def environment(self, added: Mapping[str, str] | None = None) -> dict[str, str]:
        """The variables in `added`, plus those that send a child process's model calls to this relay."""
        added = dict(added or {})
        at_relay = {
            name: f"http://127.0.0.1:{self.port}/{self.token}/{name}"
            for name in BASE_URL_VARIABLES
            if name not in added and can_reach(os.environ.get(name, ""))
        }
        settings = {
            "port": self.port,
            "token": self.token,
            "log": str(self._log),
            "paths": paths.READABLE,
            "otherPaths": paths.UNREADABLE,
            "certainPaths": paths.CERTAIN,
            "baseUrlVariables": BASE_URL_VARIABLES if can_reach("https://provider.invalid") else (),
            "remotePrograms": _REMOTE_PROGRAMS,
            "proxies": list(self.proxies),
            "authorities": [os.environ[name] for name in CA_VARIABLES if os.environ.get(name)],
        }
        redirected = redirecting(at_relay, {**os.environ, **added}, has_proxy=bool(self.proxies))
        return with_hooks(added | redirected | {"CAUSEVAL_RELAY": json.dumps(settings)})
