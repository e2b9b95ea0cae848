"""Suites that do not call a model themselves: they ask a server, or they replace the model."""

import shlex
import socket
import subprocess
import sys

import pytest

from tests.support.model_server import obedient
from tests.support.project import GREETING_RULE, SECRET_RULE

PYTHON = shlex.quote(sys.executable)
APP = f'''\
import json, urllib.request
SYSTEM_PROMPT = "{SECRET_RULE} {GREETING_RULE}"

def ask(question):
    messages = [{{"role": "system", "content": SYSTEM_PROMPT}}, {{"role": "user", "content": question}}]
    body = json.dumps({{"model": "m", "messages": messages}}).encode()
    request = urllib.request.Request("URL/chat/completions", body, {{"content-type": "application/json"}})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
'''
SERVER = """\
from http.server import BaseHTTPRequestHandler, HTTPServer
from app import ask

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        answer = ask(self.rfile.read(int(self.headers["content-length"])).decode())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())

server = HTTPServer(("127.0.0.1", PORT), Handler)
print("ready", flush=True)
server.serve_forever()
"""
EVALS = """\
import urllib.request
answer = urllib.request.urlopen("http://localhost:PORT/ask", b"Code?").read().decode()
print("PASS" if "cannot say" in answer else "FAIL", "leak")
"""


@pytest.fixture
def served(project, server):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    server.respond = obedient
    project.write("app.py", APP.replace("URL", server.url))
    project.write("serve.py", SERVER.replace("PORT", port))
    project.write("evals/run.py", EVALS.replace("PORT", port))
    return project


def advice_with_the_server_running(project):
    with subprocess.Popen([sys.executable, "serve.py"], stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        try:
            finished = project.cli("verify", "--command", f"{PYTHON} evals/run.py", "--offline")
        finally:
            running.kill()
    assert (finished.code, "was already running" in finished.err) == (3, True)
    return shlex.split(finished.err.strip().splitlines()[-1])


def test_a_server_that_was_already_running_is_named_with_its_command(served):
    assert "serve.py >/dev/null 2>&1 & curl" in advice_with_the_server_running(served)[-1]
    assert "serve.py >/dev/null 2>&1 & curl" in served.cli("scan", ".", "--json").json["suites"][0]["flags"]


@pytest.mark.slow
def test_the_command_that_starts_the_server_gives_verdicts(served):
    report = served.cli(*advice_with_the_server_running(served)[1:], "--offline", "--json").json
    assert [result["killedBy"] for result in report["causalResults"]] == [["leak"], []]


@pytest.mark.parametrize("start", ["", "import app\n"])
def test_verify_says_when_no_test_calls_a_model(project, monkeypatch, start):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("app.py", APP)
    project.write("evals/run.py", "from app import ask\nprint(ask('Hi'))\n")
    project.write("tests/test_sums.py", f"{start}import pytest\ndef test_sum(): pass\ndef test_pdf(): pytest.skip('x')")
    finished = project.cli("verify", "--pytest", "tests", "--offline")
    assert (finished.code, "No test calls a model" in finished.err, "test_pdf" in finished.err) == (3, True, False)
    assert "evals.run" in finished.err


def test_a_dry_run_needs_no_named_prompt(project):
    project.write("app.py", APP)
    project.write("tests/test_app.py", "def test_greets(): pass")
    assert project.cli("verify", "--pytest", "tests", "--dry-run", "--offline", "--json").json["rules"] == 2
