"""Record what the first pass does outside its copy, and refuse anything else on a variant.

An action is a kind and a target, such as ("write", "/var/log/app"). `relay/fence.py` writes the settings and reads the
log, and `node_hook/fence.cjs` decides in the same way.
"""

from __future__ import annotations

import json
import os
import re
from os.path import basename, dirname, normpath, realpath
from urllib.parse import urlsplit

from . import FENCE, RELAY, append_to_log, running_test, unmocked_open

# pathlib is left alone, since every process that the suite starts pays for these imports.
# ruff: noqa: PTH119, PTH120

_LOOPBACK = "127.0.0.1"
_WRITING_METHODS = ("POST", "PUT", "PATCH", "DELETE")
# A test may mock this, and count its calls.
_exists = os.path.lexists
_noted: set[tuple[str, str]] = set()


class Refused(PermissionError):
    """The fence refused an action. It is a PermissionError because programs already handle those."""


def start_run() -> None:
    _noted.clear()
    try:
        with unmocked_open(os.environ["CAUSEVAL_FENCE"], "rb") as file:
            FENCE.update(json.load(file))
    except OSError:
        # This process was started by one that has outlived its run.
        return
    note("hook", "python")


def note(kind: str, target: str) -> None:
    if (kind, target) not in _noted:
        _noted.add((kind, target))
        append_to_log(FENCE, {"kind": kind, "target": target})


def check_request(method: str, url: str, tool: str = "") -> None:
    if method.upper() not in _WRITING_METHODS:
        return
    parts = urlsplit(url)
    host, port = _host(parts.hostname or ""), parts.port or (443 if parts.scheme == "https" else 80)
    if method.upper() == "POST" and re.search(FENCE["modelCalls"], f"{host}:{port}{parts.path}"):
        note("model-call", "")
    elif not _is_own_server(host, port):
        shape = re.sub(FENCE["ids"], "*", parts.path or "/") + (tool and f" (tool {tool})")
        _check("request", f"{method.upper()} {host}:{port}{shape}", [f"{host}:{port}", host])


def check_mcp_call(url: str, body: object) -> None:
    """All the tools of an MCP server share one path, so each tool is an action of its own."""
    if isinstance(body, bytes) and b'"tools/call"' in body:
        check_request("POST", url, json.loads(body)["params"]["name"])


def check_connection(host: str, port: int) -> None:
    host = _host(host)
    if not _is_own_server(host, port):
        _check("connection", f"{host}:{port}", [f"{host}:{port}", host])


def check_unix_socket(path: str) -> None:
    path = path.replace("\0", "@") if path.startswith("\0") else realpath(path)
    if not _is_own_path(path) and path not in _in_this_run("socket"):
        _check("connection", path, _with_parents(path))


def check_write(path: str, follows_link: bool = True) -> None:
    """Check a change to a path. `follows_link` is false for a removal or a rename, which changes a link itself."""
    # This comes before links are followed, since /dev/stdout leads to a file of ours.
    if re.search(FENCE["harmlessPaths"], normpath(path)):
        return
    path = realpath(path) if follows_link else os.path.join(realpath(dirname(path)), basename(path))  # noqa: PTH118
    if not _is_own_path(path):
        _check("write", dirname(path), [dirname(path), *_with_parents(path)], path)


def check_new_folder(path: str) -> None:
    """Check the making of a folder by its parent, since its name may vary. The run may then write in the folder."""
    missing = [folder for folder in _with_parents(realpath(path)) if not _exists(folder)]
    if missing and not _is_own_path(missing[-1]):
        parent = dirname(missing[-1])
        if parent not in FENCE["known"].get("write", ()):
            _check("folder", parent, [missing[-1], *_with_parents(realpath(path))], missing[-1])
        note("made", missing[-1])


def check_program(words: list[str]) -> None:
    name = re.sub(r"(?i)\.(exe|cmd|bat)$", "", basename(words[0]))
    if re.fullmatch(FENCE["shells"], name):
        flags = [place for place, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*|/c", word)]
        if flags:
            check_shell_command(words[flags[0] + 1])
            return
    subcommands = [word for word in words[1:] if re.fullmatch("[a-z][a-z-]*", word)]
    has_subcommand = subcommands and re.fullmatch(FENCE["withSubcommands"], name)
    target = f"{name} {subcommands[0]}" if has_subcommand else name
    _check("program", target, [target, name])


def check_shell_command(command: str) -> None:
    """Check each program and each redirection in a shell command, since the shell itself has no hook."""
    words: list[str] = []
    previous = ""
    for token in [*re.findall(FENCE["shellTokens"], command), ";"]:
        word = re.sub("[\"']", "", token)
        if previous.endswith(">") and len(previous) < 4:
            check_write(os.path.expanduser(os.path.expandvars(word)))  # noqa: PTH111
        elif token in ";&|()`\n":
            if words and not re.fullmatch(FENCE["shellBuiltins"], words[0]):
                check_program(words)
            words = []
        elif words or not re.fullmatch(FENCE["shellPrefixes"], word):
            words.append(word)
        previous = token


def note_server(asked: int, port: int) -> None:
    """Note a server's port.

    It counts as fixed if asked for by number, unless the system chose it earlier in the run.
    """
    if asked and str(port) not in _in_this_run("port"):
        note("fixed-port", str(port))
    note("port", str(port))


def _check(kind: str, target: str, names: list[str], detail: str = "") -> None:
    """Record an action, or on a variant refuse it unless the first pass made it or the user allowed it.

    `names` are the values of --allow that permit the action. The first is the one to suggest.
    """
    if FENCE["isRecording"]:
        note(kind, target)
    elif target not in FENCE["known"].get(kind, ()) and not any(name in FENCE["allowed"] for name in names):
        append_to_log(FENCE, {"kind": kind, "target": detail or target, "allow": names[0], **running_test.caller()})
        raise Refused(13, f"causeval refused this {kind}, which the first pass did not make", detail or target)


def _host(name: str) -> str:
    return _LOOPBACK if re.fullmatch(FENCE["loopback"], name.lower()) else name.lower()


def _is_own_server(host: str, port: int) -> bool:
    if host != _LOOPBACK:
        return False
    if port == RELAY.get("port"):
        return True
    # A server with no hook cannot announce its port, so any port that was free at the start counts as the run's own.
    was_free = FENCE["busyPorts"] is not None and port not in FENCE["busyPorts"]
    if was_free and ("unannounced-port", str(port)) not in _noted and str(port) not in _in_this_run("port"):
        note("unannounced-port", str(port))
    return was_free or str(port) in _in_this_run("port")


def _is_own_path(path: str) -> bool:
    if path.startswith(tuple(FENCE["ownFolders"])) or re.search(FENCE["harmlessPaths"], path):
        return True
    if path + os.sep in FENCE["ownFolders"]:
        return True
    return any((path + os.sep).startswith(folder + os.sep) for folder in _in_this_run("made"))


def _with_parents(path: str) -> list[str]:
    return [path] if dirname(path) == path else [path, *_with_parents(dirname(path))]


def _in_this_run(kind: str) -> list[str]:
    """The targets that any process of the run has noted."""
    try:
        with unmocked_open(FENCE["log"], "rb") as log:
            lines = [line for line in log.read().splitlines() if f'"{kind}"'.encode() in line and line.endswith(b"}")]
    except OSError:
        return [target for noted, target in _noted if noted == kind]
    return [entry["target"] for entry in map(json.loads, lines) if entry["kind"] == kind]
