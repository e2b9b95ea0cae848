"""Stop a verification whose suite calls a separately started server, which would never see an edited prompt."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from causeval.errors import UsageError
from causeval.pipeline.project import Project
from causeval.project.options import Options
from causeval.project.tree import checkout_of
from causeval.redact import redact
from causeval.suites.detecting.layout import Layout, shell_command
from causeval.suites.detecting.servers import server_command, with_server


def check_for_running_server(project: Project) -> None:
    """Raise an error if the first pass sent no application prompt to a model, and called a local server instead."""
    watcher = project.watcher
    if not (watcher and project.fencing and project.adapter) or (watcher.sent and watcher.sent.files):
        return
    top = checkout_of(project.loaded.root.resolve())
    footprint = project.fencing.fence.first_pass
    for port in sorted(footprint.running_servers):
        is_listening, server = _server_on(port, top)
        # Ignore a database or a cache, which was not started in the project and gets no HTTP request.
        if not server and any(f":{port}" in request for request in footprint.targets["request"]):
            server = server_command(Layout(top), port) or "YOUR_SERVER"
        if server:
            state = "was already running, so it would never see an edited prompt. Stop it"
            problem = f"The suite calls a server on port {port}, which {state if is_listening else 'is not running'}."
            raise UsageError(
                redact(f"{problem} Have the command start it:\n  {_command(project.adapter.options, server, port)}")
            )


def _server_on(port: int, top: Path) -> tuple[bool, str | None]:
    """Whether anything listens on the port, and the command line of a process of this project that does."""
    try:
        sockets = [found for found in psutil.net_connections("tcp") if found.status == psutil.CONN_LISTEN]
    except psutil.Error:
        return True, None
    owners = [found.pid for found in sockets if found.laddr and found.laddr.port == port]
    # A server that reloads its code shares the socket with a worker, which is the younger of the two.
    for pid in sorted(filter(None, owners)):
        with suppress(psutil.Error):
            server = psutil.Process(pid)
            folder, words = Path(server.cwd()), server.cmdline()
            # A worker or a process that has renamed itself shows no command that could be run again.
            if folder.is_relative_to(top) and len(words) > 1 and " " not in words[0] and "-c" not in words:
                return True, shell_command(folder, words)
    return bool(owners), None


def _command(options: Options, server: str, port: int) -> str:
    junit_commands = {
        "pytest": "python -m pytest {} --junitxml={{junit}}",
        "vitest": "npx vitest run {} --reporter=junit --outputFile={{junit}}",
    }
    suite = options.junit_command
    for tool, template in junit_commands.items():
        if (arguments := getattr(options, tool)) is not None:
            suite = template.format(arguments)
    alone = replace(options, pytest=None, vitest=None, jest=None, evalite=None, promptfoo=None)
    if suite:
        return replace(alone, junit_command=with_server(server, port, suite)).next_command("verify")
    others = {"jest": "npx jest", "evalite": "npx evalite", "promptfoo": "promptfoo eval --no-cache -c"}
    commands = (f"{start} {value}" for tool, start in others.items() if (value := getattr(options, tool)) is not None)
    return replace(alone, command=with_server(server, port, options.command or next(commands, ""))).next_command(
        "verify"
    )
