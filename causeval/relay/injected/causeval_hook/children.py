"""Keep the programs that a Python process starts watched and fenced. `node_hook/children.cjs` does the same."""

from __future__ import annotations

import json
import os
import re
from functools import wraps

from . import INHERITED, RELAY, redirecting, running_test

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# pathlib is left alone, since every process that the suite starts pays for these imports.
# ruff: noqa: PTH119


def hook_subprocess(subprocess: Any) -> None:
    start = subprocess.Popen.__init__

    def set_environment(command: Any, options: dict[str, Any]) -> None:
        given = os.environ if options.get("env") is None else options["env"]
        program = command if isinstance(command, (str, bytes, os.PathLike)) else command[0]
        added = _lost_variables(given)
        added.update(_redirections(given, _program_name(program, options.get("shell"))))
        if added:
            options["env"] = {**given, **added}

    @wraps(start)
    def start_hooked(self: Any, args: Any, *arguments: Any, **options: Any) -> None:
        # With ten or more positional arguments, `env` may be one of them, and so cannot be passed by keyword.
        if len(arguments) < 10:
            try:  # noqa: SIM105 - contextlib would be one more import
                set_environment(args, options)
            except Exception:
                pass
        start(self, args, *arguments, **options)

    subprocess.Popen.__init__ = start_hooked


def _program_name(program: Any, uses_shell: Any) -> str:
    return os.path.basename(os.fsdecode(program).split()[0] if uses_shell else os.fsdecode(program))


def _lost_variables(given: Any) -> dict[str, str]:
    """The hooks' variables that are missing from a child's custom environment, such as an MCP server's."""
    lost = {name: value for name, value in INHERITED.items() if name not in given}
    for name, separator in (("PYTHONPATH", os.pathsep), ("NODE_OPTIONS", " ")):
        if name in INHERITED and given.get(name) and INHERITED[name] not in given[name]:
            lost[name] = f"{INHERITED[name]}{separator}{given[name]}"
    return lost


def _redirections(given: Any, program: str) -> dict[str, str]:
    """The variables that point a child at the relay, in case it has no hook. A hooked child undoes them."""
    if not RELAY.get("baseUrlVariables") or re.fullmatch(RELAY["remotePrograms"], program):
        return {}
    addresses = {name: given.get(name) for name in RELAY["baseUrlVariables"]}
    caller: dict[str, str] = {}
    if re.fullmatch(r"claude(\.exe)?", program):
        # The Claude Agent SDK starts Claude Code for each query. Setting this variable for it is safe, since it reads
        # no .env file whose value we could override.
        addresses["ANTHROPIC_BASE_URL"] = addresses["ANTHROPIC_BASE_URL"] or "https://api.anthropic.com"
        caller = running_test.caller()
    relay, ours = f"http://127.0.0.1:{RELAY['port']}/{RELAY['token']}/", {}
    for name, url in addresses.items():
        # An error message may quote the address, and encoded credentials would escape redaction.
        if url and url.startswith(("http:", "https:")) and not url.startswith(relay) and "@" not in url:
            ours[name] = relay + json.dumps({"url": url, **caller}).encode().hex()
    return redirecting(ours, given, has_proxy=bool(RELAY["proxies"]))
