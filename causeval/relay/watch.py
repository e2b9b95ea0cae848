"""Watch one run of a suite.

with Watch(scratch, rewrite=..., admit=...) as watch:
    process.run(command, env=watch.environment(env))
watch.calls, watch.unwatched
"""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from causeval.files import read_log
from causeval.relay import paths
from causeval.relay.calls import Call, Caller, Unwatched
from causeval.relay.injected import with_hooks
from causeval.relay.project_use import ProjectUse, read_uses
from causeval.relay.server import Admit, Relay, Rewrite, Route
from causeval.relay.upstream import CA_VARIABLES

# Programs in languages that have no hook are watched through these, when the user has set them.
BASE_URL_VARIABLES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")

_PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")
# These hand their variables to a program that cannot reach this machine's loopback.
_REMOTE_PROGRAMS = "docker|docker-compose|podman|kubectl|ssh"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Watch:
    def __init__(
        self,
        scratch: Path,
        *,
        rewrite: Rewrite | None = None,
        admit: Admit | None = None,
        on_call: Callable[[Call], None] | None = None,
        replayable: bool = False,
    ) -> None:
        """`scratch` is a folder for this run alone, in which the hooks keep their logs.

        `rewrite` returns the request to send, or its argument to send the suite's own bytes. Then `admit` returns
        a fault to refuse the call, and `on_call` hears of each call when it has ended. They run in the relay's thread
        and hold up every other call, so they must be quick. An error in one is raised when the watch ends.
        The calls of a `replayable` watch keep their address and headers, for `upstream.replay`.
        """
        self.calls: list[Call] = []
        """In the order in which they ended."""
        self.unwatched: list[Unwatched] = []
        """Whole only after the watch has ended."""
        self.uses: list[ProjectUse] = []
        """Empty until the watch has ended."""
        self._use_log = scratch / "causeval-uses"
        self._log = scratch / "causeval-unwatched.jsonl"
        self._on_call = on_call
        self._replayable = replayable
        self._routes = [name for name in BASE_URL_VARIABLES if _route(os.environ.get(name, ""))]
        self._proxies = {_host_and_port(url): url for name in _PROXY_VARIABLES if (url := _proxy_in(name))}
        self._rewrite = rewrite
        self._admit = admit

    def __enter__(self) -> Self:
        self._log.write_bytes(b"")
        self._use_log.write_bytes(b"")
        self._relay = Relay(_route, self._proxies, self._rewrite, self._admit, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        self._relay.close()
        self.uses += read_uses(self._use_log)
        notes = list(read_log(self._log))
        # The Node hook notes a call as mocked when it begins, and takes that back when the call leaves after all.
        taken_back = {note["takeBack"] for note in notes if "takeBack" in note}
        for note in notes:
            if "cause" in note and note.get("id") not in taken_back:
                caller = Caller(note.get("test"), note.get("file"), note.get("phase"))
                self.unwatched.append(Unwatched(caller, note["host"], note["cause"]))

    def environment(self, added: Mapping[str, str] | None = None) -> dict[str, str]:
        """`added` holds what the child gets on top of our own environment. The result takes its place."""
        added = dict(added or {})
        current = {**os.environ, **added}
        redirected = {name: self._relay.url_of(name) for name in self._routes if name not in added}
        if redirected and self._proxies:
            # Otherwise the proxy would be sent the requests that are meant for the relay, keys and all.
            exempt = current.get("no_proxy") or current.get("NO_PROXY")
            if exempt != "*":
                redirected |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (exempt, "127.0.0.1"))))
        settings = {
            "port": self._relay.port,
            "token": self._relay.token,
            "log": str(self._log),
            "paths": paths.READABLE,
            "otherPaths": paths.UNREADABLE,
            "certainPaths": paths.CERTAIN,
            "baseUrlVariables": BASE_URL_VARIABLES if _route("https://provider.invalid") else (),
            "remotePrograms": _REMOTE_PROGRAMS,
            "proxies": list(self._proxies),
            "authorities": [os.environ[name] for name in CA_VARIABLES if os.environ.get(name)],
        }
        # A hook puts these back, so that mocks see the address that they were written for.
        to_restore = {
            f"CAUSEVAL_REDIRECTED_{number}": "\n".join((name, ours, current.get(name, "")))
            for number, (name, ours) in enumerate(redirected.items())
        }
        ours = {"CAUSEVAL_RELAY": json.dumps(settings), "CAUSEVAL_USE_LOG": str(self._use_log)}
        return with_hooks(added | redirected | to_restore | ours)

    def _note(self, seen: Call | Unwatched) -> None:
        if isinstance(seen, Unwatched):
            self.unwatched.append(seen)
            return
        call = seen if self._replayable else replace(seen, destination=None)
        self.calls.append(call)
        if self._on_call:
            self._on_call(call)


def _is_http(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _proxy_in(variable: str) -> str | None:
    """None when it is unset, or names a kind of proxy that the relay cannot use, such as SOCKS."""
    value = os.environ.get(variable, "")
    url = value if "://" in value else f"http://{value}"
    return url if _is_http(url) else None


def _host_and_port(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def _route(base_url: str) -> Route | None:
    """None when the relay cannot go where the suite would, or not by the same proxy."""
    if not _is_http(base_url):
        return None
    parts = urlsplit(base_url)
    exempt = {"no": os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")}
    if parts.hostname in _LOOPBACK or proxy_bypass_environment(parts.netloc, exempt):
        return Route(base_url, None)
    for name in _PROXY_VARIABLES:
        if name.lower() in (f"{parts.scheme}_proxy", "all_proxy") and os.environ.get(name):
            proxy = _proxy_in(name)
            return Route(base_url, proxy) if proxy else None
    return Route(base_url, None)
