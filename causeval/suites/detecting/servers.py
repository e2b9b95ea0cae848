"""Start the application's server along with a suite that calls it over HTTP.

A server that is already running would never see the edited prompt.
"""

import os
import re
from pathlib import Path

from causeval.suites.detecting.layout import Layout, shell_command

# Ollama's and LM Studio's ports are left out, since those serve a model and not the application.
_LOCAL_ADDRESS = re.compile(r"https?://(?:localhost|127\.0\.0\.1|0\.0\.0\.0):(?!11434|1234\b)(\d{4,5})")
_STARTS_ITS_OWN = re.compile(
    r"TestClient|ASGITransport|Popen|uvicorn\.(?:run|Server)|\bspawn\(|\.listen\(|serve_forever"
)
_WEB_APPLICATION = re.compile(r"^(\w+)(?:: \w+)? = (FastAPI|Flask)\(", re.MULTILINE)
_LISTENS = re.compile(r"serve_forever\(|\.listen\(|run_app\(")
_MOST_TRIES = 60


def with_server(server: str, port: int, command: str) -> str:
    """A shell command that starts the server, waits until it answers, and runs the suite."""
    wait = f"curl -so /dev/null --retry {_MOST_TRIES} --retry-connrefused --retry-delay 1 http://localhost:{port}/ready"
    return f"{server} >/dev/null 2>&1 & {wait}; {command}"


def server_port(layout: Layout, script: Path) -> int | None:
    """The port of the local server that a script needs, unless it reaches the application by importing it."""
    text = layout.graph.text(script)
    own = (path for path in layout.graph.reached_from(script) if path.parent == script.parent)
    found = next(filter(None, (_LOCAL_ADDRESS.search(layout.graph.text(path)) for path in own)), None)
    imports_application = any(
        not path.is_relative_to(script.parent) and layout.graph.calls_model(path)
        for path in layout.graph.reached_from(script)
    )
    return int(found[1]) if found and not (imports_application or _STARTS_ITS_OWN.search(text)) else None


def server_command(layout: Layout, port: int) -> str | None:
    """How to start the project's server, as far as its files show."""
    sources = [path for path in layout.named(r".*\.(?:py|[cm]?js)") if not re.search("test|eval", path.name)]
    sources.sort(key=lambda path: len(path.parts))
    for path in sources:
        if found := _WEB_APPLICATION.search(layout.graph.text(path)):
            folder = layout.graph.import_root(path) or path.parent
            module = ".".join(path.relative_to(folder).with_suffix("").parts)
            start = ["uvicorn", f"{module}:{found[1]}"] if found[2] == "FastAPI" else ["flask", "--app", module, "run"]
            return shell_command(folder, [layout.program("python", folder), "-m", *start, "--port", str(port)])
    for name in ("dev", "start"):
        for command in layout.commands:
            if command.file.name == "package.json" and command.name == name:
                return shell_command(command.file.parent, ["npm", "run", name], [f"PORT={port}"])
    for path in sources:
        if _LISTENS.search(layout.graph.text(path)):
            program = layout.program("python", layout.top) if path.suffix == ".py" else "node"
            return shell_command(layout.top, [program, os.path.relpath(path, layout.top)])
    return None
