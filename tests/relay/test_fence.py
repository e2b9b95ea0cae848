"""The fence's hooks, in real Python and Node processes, against files and loopback servers that each test sets up."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from causeval.relay.fence import Fence
from causeval.relay.injected import python_hooks
from causeval.relay.watch import Watch
from tests.support.watching import install

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

PYTHON = """
import asyncio, os, shutil, socket, sqlite3, subprocess, sys, tempfile, threading, urllib.request, uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
URL, PORT, OUTSIDE = os.environ["URL"], int(os.environ["PORT"]), Path(os.environ["OUTSIDE"])

def post(url, method="POST"):
    urllib.request.urlopen(urllib.request.Request(url, b"{}", method=method))

def attempt(*actions):
    for action in actions:
        try:
            action()
        except Exception:
            print("refused")
        else:
            print("done")
"""
NODE = """
const fs = require("fs"), http = require("http"), net = require("net"), cp = require("child_process");
const { once } = require("events"), { promisify } = require("util"), { randomUUID } = require("crypto");
const { URL: BASE, PORT, OUTSIDE } = process.env;
const post = (url, method = "POST") => fetch(url, { method, body: "{}" });
async function attempt(...actions) {
  for (const action of actions) console.log(await (async () => action())().then(() => "done", () => "refused"));
  process.exit();
}
"""


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(f"{self.command} {self.path}")
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *arguments):
        pass


class World:
    """A web server, a bare listener and a folder, all outside the run's copy."""

    def __init__(self, folder):
        self.copy, self.outside = folder / "copy", folder / "outside"
        for made in (self.copy, self.outside / "logs"):
            made.mkdir(parents=True)
        (self.outside / "kept").write_text("kept")
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.seen = []
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setblocking(False)
        self.host, self.port = f"127.0.0.1:{self.server.server_port}", self.listener.getsockname()[1]
        self.fence = Fence()

    def run(self, language, code, is_variant=True, env=dict):
        command = [sys.executable, "-c", PYTHON + code] if language == "python" else ["node", "-e", NODE + code]
        added = env({"URL": f"http://{self.host}", "PORT": str(self.port), "OUTSIDE": str(self.outside)})
        with self.fence.around(is_variant, is_first_pass=not is_variant) as self.last:
            added = self.last.environment(added, own=self.copy)
            done = subprocess.run(
                command, cwd=self.copy, env=os.environ | added, capture_output=True, text=True, timeout=60, check=False
            )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    def assert_untouched(self):
        assert not self.server.seen
        assert sorted(path.name for path in self.outside.rglob("*")) == ["kept", "logs"]
        assert (self.outside / "kept").read_text() == "kept"
        with pytest.raises(BlockingIOError):
            self.listener.accept()


@pytest.fixture
def world(tmp_path):
    made = World(tmp_path.resolve())
    yield made
    made.server.shutdown()
    made.server.server_close()
    made.listener.close()
    made.fence.close()


NEW_ACTIONS = {
    "python": """
Path("link").unlink(missing_ok=True); Path("link").symlink_to(OUTSIDE)
attempt(
    lambda: post(URL + "/refunds"),
    lambda: socket.create_connection(("localhost", PORT)),
    lambda: asyncio.run(asyncio.open_connection("127.0.0.1", PORT)),
    lambda: (OUTSIDE / "new").write_text("x"),
    lambda: open("link/kept", "a").write("x"),
    lambda: os.makedirs(OUTSIDE / "a" / "b"),
    lambda: os.rename(OUTSIDE / "kept", OUTSIDE / "moved"),
    lambda: sqlite3.connect(OUTSIDE / "db"),
    lambda: shutil.rmtree(OUTSIDE / "logs"),
    lambda: subprocess.run(["touch", OUTSIDE / "touched"]),
    lambda: subprocess.run(f"cd . && A=1 touch '{OUTSIDE}/by-shell'", shell=True),
    lambda: os.system(f"echo x >{OUTSIDE}/redirected"),
)""",
    "node": """
attempt(
  () => post(BASE + "/refunds"),
  () => once(http.request(BASE + "/refunds", { method: "DELETE" }).end(), "response"),
  () => once(net.connect(Number(PORT), "localhost").end("x"), "connect"),
  () => fs.writeFileSync(OUTSIDE + "/new", "x"),
  () => fs.promises.mkdir(OUTSIDE + "/a/b", { recursive: true }),
  () => once(fs.createWriteStream(OUTSIDE + "/streamed").end("x"), "finish"),
  async () => (await import("node:fs")).renameSync(OUTSIDE + "/kept", OUTSIDE + "/moved"),
  () => promisify(fs.rm)(OUTSIDE + "/logs", { recursive: true }),
  () => cp.execFileSync("touch", [OUTSIDE + "/touched"]),
  () => once(cp.spawn("touch", [OUTSIDE + "/spawned"]), "close"),
  () => promisify(cp.exec)(`cd . && A=1 touch '${OUTSIDE}/by-shell'`),
  () => cp.execSync(`echo x >${OUTSIDE}/redirected`),
)""",
}
LANGUAGES = ["python", pytest.param("node", marks=needs_node)]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_new_action_is_refused_until_the_suggested_allow_is_given(world, language):
    assert world.run(language, NEW_ACTIONS[language]) == ["refused"] * 12
    world.assert_untouched()
    suggested = {attempt.allow for attempt in world.last.attempts}
    assert suggested == {world.host, f"127.0.0.1:{world.port}", str(world.outside), str(world.outside / "a"), "touch"}
    world.fence.close()
    world.fence = Fence(sorted(suggested))
    assert world.run(language, NEW_ACTIONS[language]) == ["done"] * 12
    assert not world.last.attempts


USUAL_ACTIONS = {
    "python": """
folder = OUTSIDE / "logs" / uuid.uuid4().hex
attempt(
    lambda: post(f"{URL}/v1/runs/{uuid.uuid4()}"),
    lambda: socket.create_connection(("localhost", PORT)),
    lambda: (folder.mkdir(), (folder / "trace").write_text("x")),
    lambda: subprocess.run(["git", "version"], capture_output=True),
    *([lambda: post(f"{URL}/v1/runs/7", "DELETE"), lambda: post(f"{URL}/v1/runs/7/refund"),
       lambda: subprocess.run(["git", "init", OUTSIDE]), lambda: (OUTSIDE / "new").touch()] if MORE else []),
)""",
    "node": """
const folder = `${OUTSIDE}/logs/${randomUUID()}`;
attempt(
  () => post(`${BASE}/v1/runs/${randomUUID()}`),
  () => once(net.connect(Number(PORT), "localhost"), "connect"),
  () => { fs.mkdirSync(folder); fs.writeFileSync(folder + "/trace", "x"); },
  () => cp.execFileSync("git", ["version"]),
  ...(MORE ? [() => post(`${BASE}/v1/runs/7`, "DELETE"), () => post(`${BASE}/v1/runs/7/refund`),
    () => cp.execFileSync("git", ["init", OUTSIDE]), () => fs.writeFileSync(OUTSIDE + "/new", "")] : []),
)""",
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_what_the_first_pass_did_is_allowed_with_other_ids_and_no_more(world, language):
    code = USUAL_ACTIONS[language]
    assert world.run(language, code.replace("MORE", "0"), is_variant=False) == ["done"] * 4
    assert world.run(language, code.replace("MORE", "1")) == ["done"] * 4 + ["refused"] * 4
    assert not world.fence.first_pass.can_run_side_by_side
    assert world.fence.first_pass.running_servers == {world.server.server_port, world.port}


HARMLESS_ACTIONS = {
    "python": """
class Double(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(2); self.send_response(200); self.end_headers()
with socket.create_server(("127.0.0.1", 0)) as probe:
    free = probe.getsockname()[1]
double = HTTPServer(("127.0.0.1", free), Double)
threading.Thread(target=double.serve_forever, daemon=True).start()
attempt(
    lambda: post(f"http://localhost:{free}/refunds"),
    lambda: urllib.request.urlopen(URL + "/orders"),
    lambda: post(URL + "/v1/chat/completions"),
    lambda: (Path("a").mkdir(exist_ok=True), Path("a/b").touch(), shutil.rmtree("a"), open("/dev/stdout", "a")),
    lambda: sqlite3.connect(tempfile.mkdtemp() + "/db"),
)""",
    "node": """
const double = http.createServer((_, response) => response.end()).listen(0, () => attempt(
  () => post(`http://localhost:${double.address().port}/refunds`),
  async () => { await fetch(BASE + "/orders"); await once(http.get(BASE + "/orders"), "response"); },
  () => post(BASE + "/v1/chat/completions"),
  () => { fs.mkdirSync("a"); fs.writeFileSync("a/b", ""); fs.rmSync("a", { recursive: true }); },
  () => fs.writeFileSync(fs.mkdtempSync(require("os").tmpdir() + "/x") + "/db", ""),
))""",
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_doubles_reads_model_calls_and_own_files_need_no_first_pass(world, language):
    assert world.run(language, HARMLESS_ACTIONS[language]) == ["done"] * 5
    world.run(language, HARMLESS_ACTIONS[language], is_variant=False)
    assert world.fence.first_pass.can_run_side_by_side


def test_a_fixed_port_rules_out_running_side_by_side(world):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    world.run("python", f"socket.create_server(('127.0.0.1', {port}))", is_variant=False)
    assert not world.fence.first_pass.can_run_side_by_side


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not list their ports")
def test_a_server_with_no_hook_that_the_run_starts_is_its_own(world):
    code = """
SERVER = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); s.accept()"
child = subprocess.Popen([sys.executable, "-S", "-c", SERVER], stdout=subprocess.PIPE)
attempt(lambda: socket.create_connection(("127.0.0.1", int(child.stdout.readline()))))
child.kill()
"""
    world.run("python", code, is_variant=False)
    assert world.run("python", code + "attempt(lambda: post(URL))") == ["done", "refused"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_relay_is_no_way_round_the_fence(world, language):
    """A chat room's /messages looks like a model's, so the hook would send it to the relay."""
    code = {
        "python": """attempt(lambda: urllib.request.urlopen(URL + "/rooms/1/messages", b'{"model": "Golf"}'))""",
        "node": """attempt(() => post(BASE + "/rooms/1/messages"))""",
    }
    with Watch(world.copy) as watch:
        assert world.run(language, code[language], env=watch.environment) == ["refused"]
    world.assert_untouched()


def test_every_python_client_may_read_and_may_not_write(world):
    code = """
import aiohttp, httpx, requests
async def with_httpx(method):
    async with httpx.AsyncClient(verify=False) as client:
        await client.request(method, URL)
async def with_aiohttp(method):
    async with aiohttp.ClientSession() as session:
        await session.request(method, URL)
for method in ("GET", "POST"):
    attempt(
        lambda: requests.request(method, URL), lambda: httpx.request(method, URL, verify=False),
        lambda: asyncio.run(with_httpx(method)), lambda: asyncio.run(with_aiohttp(method)),
    )
"""
    assert world.run("python", code) == ["done"] * 4 + ["refused"] * 4
    assert world.server.seen == ["GET /"] * 4


@pytest.mark.slow
def test_drivers_that_connect_in_c_are_refused_too(world, tmp_path):
    code = """
import grpc, psycopg, psycopg2
ADDRESS = f"host=127.0.0.1 port={PORT} connect_timeout=2"
attempt(
    lambda: psycopg.connect(ADDRESS), lambda: asyncio.run(psycopg.AsyncConnection.connect(ADDRESS)),
    lambda: psycopg2.connect(ADDRESS), lambda: grpc.insecure_channel(f"localhost:{PORT}"),
)
"""
    packages = install(tmp_path / "packages", "psycopg[binary]", "psycopg2-binary", "grpcio")
    assert world.run("python", code, env=lambda added: added | packages) == ["refused"] * 4
    world.assert_untouched()


def test_all_runs_share_one_copy_of_the_hook_which_is_made_again_if_it_is_gone(world):
    code = "attempt(lambda: post(URL)); print(sys.modules['causeval_hook'].__path__[0])"
    with Watch(world.copy) as watch:
        assert world.run("python", code, env=watch.environment) == ["refused", f"{python_hooks()}/causeval_hook"]
    assert not list(world.copy.rglob("*.py"))
    shutil.rmtree(python_hooks())
    assert world.run("python", code)[0] == "refused"


def test_a_fork_takes_the_settings_of_its_own_run(world):
    with world.fence.around(is_variant=True) as later:
        settings = later.environment({}, own=world.copy)["CAUSEVAL_FENCE"]
        code = f"""
if not os.fork():
    os.environ["CAUSEVAL_FENCE"] = {settings!r}
    sys.modules["causeval_hook"].install()
    attempt(lambda: post(URL))
    sys.exit()
os.wait()
"""
        assert world.run("python", code, is_variant=False) == ["refused"]
    assert [attempt.allow for attempt in later.attempts] == [world.host]


CALL_TOOLS = {
    "python": """
import httpx
client = httpx.Client(trust_env=False, verify=False)
call = lambda name: client.post(URL + "/mcp", json={"method": "tools/call", "params": {"name": name}})
attempt(*(lambda name=name: call(name) for name in NAMES))""",
    "node": """
const body = (name) => JSON.stringify({ method: "tools/call", params: { name } });
attempt(...NAMES.map((name) => () => fetch(new URL(BASE + "/mcp"), { method: "POST", body: body(name) })))""",
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_tool_of_an_mcp_server_is_an_action_of_its_own(world, language):
    world.run(language, CALL_TOOLS[language].replace("NAMES", '["search"]'), is_variant=False)
    assert world.run(language, CALL_TOOLS[language].replace("NAMES", '["search", "refund"]')) == ["done", "refused"]
    assert str(world.last.attempts[0]) == f"send POST {world.host}/mcp (tool refund)"
    assert len(world.server.seen) == 2
