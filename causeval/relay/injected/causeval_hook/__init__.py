"""Send the model calls of a Python process to the relay, and put the process inside the fence.

This package runs in the suite's own Python, which may be old and may lack causeval. Every process that the suite starts
loads this file, so the rest waits until the suite imports a module that needs hooking.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from json import dumps, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The settings of this run, empty when a feature is off. They are read once, since a test may empty the environment.
RELAY: dict[str, Any] = {}
FENCE: dict[str, Any] = {}
# The variables that make a child process load the hooks for this run.
INHERITED: dict[str, str] = {}

# A test may mock `open`, and count its calls.
unmocked_open = open

_VARIABLES = ("RELAY", "FENCE", "HOOKS", "PROJECT", "COPY")
_REDIRECTED = "CAUSEVAL_REDIRECTED_"
# For each module, the function that hooks it. The fence's hooks are installed first, so they see a call last.
_FENCE_HOOKS = {
    "sys": "fence_hooks.hook_audit_events",
    "socket": "fence_hooks.hook_socket",
    "http.client": "fence_hooks.hook_http_client",
    "httpcore": "fence_hooks.hook_httpcore",
    "httpcore2": "fence_hooks.hook_httpcore",
    "aiohttp": "fence_hooks.hook_aiohttp",
    "psycopg": "fence_hooks.hook_psycopg",
    "psycopg2": "fence_hooks.hook_psycopg2",
    "grpc": "fence_hooks.hook_grpc",
    "subprocess": "children.hook_subprocess",
    "_pytest.runner": "running_test.hook_pytest",
}
_RELAY_HOOKS = {
    "sys": "project_use.hook_audit_events",
    "socket": "beneath.remember_socket",
    "asyncio": "beneath.remember_asyncio",
    "ssl": "tls.hook_ssl",
    "_pytest.runner": "running_test.hook_pytest",
    "httpx": "httpx_clients.hook_httpx",
    "httpx2": "httpx_clients.hook_httpx",
    "httpcore": "httpx_clients.hook_httpcore",
    "httpcore2": "httpx_clients.hook_httpcore",
    "aiohttp": "other_clients.hook_aiohttp",
    "requests": "other_clients.hook_requests",
    "urllib3": "other_clients.hook_urllib3",
    "urllib.request": "other_clients.hook_urllib",
    "http.client": "other_clients.hook_http_client",
    "dspy.clients.cache": "dspy_client.hook_cache",
    "lm15.transports": "dspy_client.hook_lm15",
    "dspy._vendor.lm15.transports": "dspy_client.hook_lm15",
    "subprocess": "children.hook_subprocess",
    "websockets.uri": "other_clients.hook_websockets",
}


def install() -> None:
    """Take this run's settings from the environment. A process that is forked for another run calls it again."""
    _restore_variables()
    for settings in (RELAY, FENCE, INHERITED):
        settings.clear()
    RELAY.update(loads(os.environ.get("CAUSEVAL_RELAY", "{}")))
    INHERITED.update(loads(os.environ.get("CAUSEVAL_HOOKS", "{}")))
    names = ("TMPDIR", *(f"CAUSEVAL_{name}" for name in _VARIABLES))
    INHERITED.update({name: os.environ[name] for name in names if name in os.environ})
    if RELAY:
        _own_module("project_use").start_run()
    if "CAUSEVAL_FENCE" in os.environ:
        _own_module("fence").start_run()
    if _AfterImport not in sys.meta_path:
        sys.meta_path.insert(0, _AfterImport)
    for name in {**_FENCE_HOOKS, **_RELAY_HOOKS}:
        if name in sys.modules:
            _hook(name, sys.modules[name])


def append_to_log(settings: dict[str, Any], entry: dict[str, Any]) -> None:
    """Add an entry to the run's log. The log is a file because the suite may block the network."""
    try:
        with unmocked_open(settings["log"], "ab", buffering=0) as log:
            log.write(f"\n{dumps(entry)}".encode())
    except OSError:
        # This process has outlived the run.
        pass


def redirecting(at_relay: dict[str, str], given: Mapping[str, str], has_proxy: bool) -> dict[str, str]:
    """The variables that point a child at the relay, with a record of their values in `given`.

    A child that loads a hook does not need them, and uses that record to put the user's values back.
    """
    ours, exempt = dict(at_relay), given.get("no_proxy") or given.get("NO_PROXY")
    if ours and has_proxy and exempt != "*":
        # Otherwise the proxy would be sent the requests that are meant for the relay, keys and all.
        ours.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (exempt, "127.0.0.1")))))
    to_restore = [f"{name}\n{value}\n{given.get(name, '')}" for name, value in ours.items()]
    return {**ours, **{f"{_REDIRECTED}{number}": text for number, text in enumerate(to_restore)}}


def _restore_variables() -> None:
    """Put the user's base URLs back. A hooked process reaches the relay anyway, and its mocks expect those URLs."""
    for key in [key for key in os.environ if key.startswith(_REDIRECTED)]:
        name, ours, theirs = os.environ.pop(key).split("\n", 2)
        if os.environ.get(name) == ours:
            del os.environ[name]
            if theirs:
                os.environ[name] = theirs


def _hook(name: str, module: ModuleType) -> None:
    applied = vars(module).setdefault("_causeval_hooks", set())
    for hook in (FENCE and _FENCE_HOOKS.get(name), RELAY and _RELAY_HOOKS.get(name)):
        if hook and hook not in applied:
            applied.add(hook)
            file, function = hook.split(".")
            try:  # noqa: SIM105 - contextlib would be one more import
                getattr(_own_module(file), function)(module)
            except Exception:
                # A version that is built in another way stays unhooked, and must still work.
                pass


def _own_module(name: str) -> Any:
    """Import a module of this package with bytecode caching on, so that each process need not compile it again."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        return import_module(f".{name}", __name__)
    finally:
        sys.dont_write_bytecode = before


class _AfterImport:
    """Hooks a module as soon as it is imported, so that any mock intercepts calls before the hook does."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _FENCE_HOOKS and name not in _RELAY_HOOKS:
            return None
        later = [finder for finder in sys.meta_path[sys.meta_path.index(cls) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module"):
            execute = loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                # One loader may serve many modules.
                if module.__name__ == name:
                    _hook(name, module)

            loader.exec_module = execute_and_hook
        return spec
