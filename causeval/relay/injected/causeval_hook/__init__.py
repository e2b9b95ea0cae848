"""Send the model calls of a Python process to the relay.

This package runs in the suite's own Python, which may be old and may lack causeval. Every process that the suite starts
loads this file, so the rest waits until the suite imports a module that needs hooking.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# It is read now, because a test may empty the environment.
SETTINGS_JSON = os.environ.get("CAUSEVAL_RELAY", "{}")

_REDIRECTED = "CAUSEVAL_REDIRECTED_"
# For each module, the function of this package that hooks it.
_HOOKS = {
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
    "websockets.uri": "other_clients.hook_websockets",
}


def install() -> None:
    _restore_variables()
    import_module(".project_use", __name__).start_run()
    sys.meta_path.insert(0, _AfterImport)
    for name in _HOOKS:
        if name in sys.modules:
            _hook(name, sys.modules[name])


def _restore_variables() -> None:
    """A hooked process needs no redirected variable, and its mocks must see the address that they were written for."""
    for key in [key for key in os.environ if key.startswith(_REDIRECTED)]:
        name, ours, theirs = os.environ.pop(key).split("\n", 2)
        if os.environ.get(name) == ours:
            del os.environ[name]
            if theirs:
                os.environ[name] = theirs


def _hook(name: str, module: ModuleType) -> None:
    if vars(module).get("_causeval_hooked"):
        return
    vars(module)["_causeval_hooked"] = True
    file, function = _HOOKS[name].split(".")
    try:  # noqa: SIM105 - contextlib would be one more import
        getattr(import_module(f".{file}", __name__), function)(module)
    except (AttributeError, ImportError):
        # A version that is built in another way stays unwatched, and must still work.
        pass


class _AfterImport:
    """Hooks a module as soon as it has run, so that every mock is laid on top of the hook."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _HOOKS:
            return None
        later = [each for each in sys.meta_path[sys.meta_path.index(cls) + 1 :] if hasattr(each, "find_spec")]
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
