"""Run a program under a watch, and loopback servers for it to call: one with TLS, and a proxy."""

import json
import os
import select
import socket
import ssl
import subprocess
import sys
import textwrap
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from causeval.relay.upstream import CA_VARIABLES
from causeval.relay.watch import BASE_URL_VARIABLES, Watch
from tests.support.model_server import ModelServer

# Installing needs the machine's own proxy and authorities, which are unset during each test.
MACHINE = dict(os.environ)
BODY = {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]}


@pytest.fixture(name="plain_network", autouse=True)
def plain_network_fixture(monkeypatch):
    """The machine's own proxy, authorities and providers play no part."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in (*CA_VARIABLES, *BASE_URL_VARIABLES, "PYTEST_ADDOPTS"):
            monkeypatch.delenv(name)


def install(folder, *packages):
    """The variables with which a Python process finds these packages."""
    command = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", sys.executable, "--target", folder]
    subprocess.run([*command, *packages], env=MACHINE, check=True)
    return {"PYTHONPATH": str(folder)}


def run_watched(folder, command, files=None, env=None, **options):
    """The watch, after the command has passed in the folder."""
    for name, text in (files or {}).items():
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
    scratch = folder / "scratch"
    scratch.mkdir(exist_ok=True)
    with Watch(scratch, **options) as watch:
        added = watch.environment({"BODY": json.dumps(BODY), **(env or {})})
        done = subprocess.run(
            command, cwd=folder, env=os.environ | added, capture_output=True, text=True, timeout=120, check=False
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return watch


def run_pytest(folder, source, *arguments, **options):
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **options.pop("env", {})}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *arguments]
    return run_watched(folder, command, {"test_app.py": source}, env, **options)


def outcomes(watch):
    """For each test's short name, what became of its calls: "watched", or the cause."""
    found = {}
    for call in (*watch.calls, *watch.unwatched):
        name = call.caller.test and call.caller.test.rpartition("::")[2]
        found.setdefault(name, []).append(getattr(call, "cause", "watched"))
    return found


def tls_server(folder):
    """A model server with a certificate of its own, whose path is in `authority`."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=loopback"
    names = ("-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run(
        ["openssl", *request.split(), *names, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    server.authority, server.key = str(certificate), str(key)
    return server


class _Tunnel(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True

    def log_message(self, *arguments):
        pass


class Proxy(ThreadingHTTPServer):
    """It makes tunnels to ports on loopback, and lists them."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.tunnels = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
