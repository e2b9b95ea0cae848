"""Enough of GitHub to run the action's own steps: a runner, and the comments API on loopback."""

import fnmatch
import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.support.project import REPOSITORY

ACTION = yaml.safe_load((REPOSITORY / "action/action.yml").read_text())
TOKEN = "token-of-the-workflow"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
_ISSUES = "/repos/shop/bot/issues"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        api, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        api.requests.append((self.command, self.path))
        route, status, result, link = (self.command, url.path), 200, {}, ""
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            status = 401
        elif route == ("GET", f"{_ISSUES}/7/comments"):
            query = {name: int(values[0]) for name, values in parse_qs(url.query).items()}
            size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
            result = api.comments[(page - 1) * size : page * size]
            if page * size < len(api.comments):
                link = f'<{api.url}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
        elif api.is_read_only or route == ("GET", "/user"):
            status = 403
        elif route == ("POST", f"{_ISSUES}/7/comments"):
            status, result = 201, api.add(body["body"], BOT)
        elif self.command == "PATCH" and url.path.startswith(f"{_ISSUES}/comments/"):
            result = api.comments[int(url.path.rpartition("/")[2])]
            result.update(body)
        else:
            status = 404
        self.send_response(status)
        self.send_header("link", link)
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *arguments):
        pass


class Api(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.requests, self.is_read_only = [], [], False
        self.artifacts = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, body, user=None):
        self.comments.append({"id": len(self.comments), "body": body, "user": user or {"login": "a", "type": "User"}})
        return self.comments[-1]


@dataclass
class Job:
    failed: bool = False
    log: str = ""
    summary: str = ""
    node: str = ""
    outputs: dict = field(default_factory=dict)
    uploaded: dict = field(default_factory=dict)

    @property
    def commands(self):
        return [line for line in self.log.splitlines() if line.lstrip().startswith("::")]


def run_action(api, event, inputs, temp, installs=False, python=sys.executable):
    """Run the steps of action.yml in the current folder. Other people's actions are stood in for."""
    assert inputs.keys() <= ACTION["inputs"].keys()
    temp, job, values = Path(mkdtemp(dir=temp)), Job(), {"github.token": TOKEN}

    def filled(text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values.get(found[1], ""), text)

    def holds(term):
        name, operator, literal = term.split()
        return (values.get(name, "") == literal.strip("'")) == (operator == "==")

    values |= {
        f"inputs.{name}": inputs.get(name, filled(declared["default"])) for name, declared in ACTION["inputs"].items()
    }
    (temp / "event").write_text(json.dumps(event))
    environment = os.environ | {
        "GITHUB_ACTION_PATH": str(REPOSITORY / "action"),
        "GITHUB_ACTOR": "a",
        "GITHUB_API_URL": api.url,
        "GITHUB_EVENT_PATH": str(temp / "event"),
        "GITHUB_OUTPUT": str(temp / "output"),
        "GITHUB_REPOSITORY": "shop/bot",
        "GITHUB_STEP_SUMMARY": str(temp / "summary"),
        "GITHUB_WORKSPACE": str(Path.cwd()),
        "RUNNER_TEMP": str(temp),
    }
    for step in ACTION["runs"]["steps"]:
        terms = step["if"].split(" && ") if "if" in step else []
        if (job.failed and "always()" not in terms) or not all(holds(term) for term in terms if term != "always()"):
            continue
        if step.get("uses", "").startswith("actions/upload-artifact@"):
            job.uploaded = {path.name: path.read_text() for path in Path(filled(step["with"]["path"])).iterdir()}
            api.artifacts[filled(step["with"]["name"])] = job.uploaded
        elif step.get("uses", "").startswith("actions/download-artifact@"):
            for name in fnmatch.filter(api.artifacts, filled(step["with"]["pattern"])):
                (folder := Path(filled(step["with"]["path"]), name)).mkdir(parents=True)
                for file, text in api.artifacts[name].items():
                    (folder / file).write_text(text)
        elif step.get("uses", "").startswith("actions/setup-node@"):
            job.node = filled(step["with"]["node-version"])
        elif step.get("uses", "").startswith("actions/setup-python@"):
            values["steps.python.outputs.python-path"] = python
        elif step.get("id") == "install" and not installs:
            values["steps.install.outputs.python"] = sys.executable
            values["steps.install.outputs.downloads"] = str(temp / "downloads")
        else:
            (temp / "output").write_text("")
            command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", filled(step["run"])]
            own = {name: filled(value) for name, value in step["env"].items()}
            done = subprocess.run(command, env=environment | own, capture_output=True, text=True, check=False)
            job.failed |= bool(done.returncode)
            job.log += done.stdout + done.stderr
            pairs = (line.split("=", 1) for line in (temp / "output").read_text().splitlines())
            values |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in pairs}
    job.summary = (temp / "summary").read_text() if (temp / "summary").exists() else ""
    job.outputs = {name: filled(output["value"]) for name, output in ACTION["outputs"].items()}
    return job
