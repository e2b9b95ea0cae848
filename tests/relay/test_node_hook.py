import json
import os
import shutil
import subprocess

import pytest

from causeval.suites.injected import INJECTED
from causeval.suites.watching.activity import FirstPass
from tests.support.model_server import ModelServer, Raw
from tests.support.watching import BODY, Proxy, outcomes, run_watched, tls_server

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

PACKAGES = "vitest jest nock nock14@npm:nock@14 nock13@npm:nock@13 msw undici undici6@npm:undici@6 openai axios"
PRELUDE = """
import assert from "node:assert";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
const { URL: base, BODY: body, CA, PROXY } = process.env;
const url = `${base}/chat/completions`, origin = new URL(base).origin, path = new URL(url).pathname;
const post = { method: "POST", body, headers: { authorization: "Bearer key" } };
const viaFetch = async (options) => (await fetch(url, { ...post, ...options })).text();
const viaHttp = (options) => new Promise((resolve, reject) => {
  const client = url.startsWith("https") ? https : http;
  const request = client.request(url, { ...post, ...options }, (response) => {
    let text = "";
    response.on("data", (piece) => (text += piece)).on("end", () => resolve(text));
  });
  request.on("error", reject).end(body);
});
const live = (text) => assert.match(text, /SPOKE40/);
const mocked = (text) => assert.equal(text, "mocked");
"""


@pytest.fixture(scope="module")
def node_modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    subprocess.run(["npm", "install", "--prefix", folder, *PACKAGES.split()], check=True, capture_output=True)
    return folder / "node_modules"


@pytest.fixture
def folder(tmp_path, node_modules):
    (tmp_path / "node_modules").symlink_to(node_modules)
    return tmp_path


def run(folder, server, script, **env):
    return run_watched(folder, ["node", "app.mjs"], {"app.mjs": PRELUDE + script}, {"URL": server.url, **env})


def test_fetch_and_http_are_watched_and_keep_their_address(tmp_path):
    script = """
    const response = await fetch(url, post);
    assert.equal(response.url, url);
    live(await response.text());
    live(await (await fetch(new Request(url, post))).text());
    live(await viaHttp());
    await fetch(`${base}/embeddings`, post);
    """
    with ModelServer() as server:
        watch = run(tmp_path, server, script)
    assert outcomes(watch) == {None: ["watched"] * 3}
    assert [call.body for call in server.calls] == [BODY] * 4
    assert {call.headers["host"] for call in server.calls} == {f"127.0.0.1:{server.server_port}"}
    assert not any("x-causeval" in call.headers for call in server.calls)


def test_a_redirect_is_followed_by_fetch_which_drops_the_key(tmp_path):
    with ModelServer() as server, ModelServer() as other:
        server.respond = lambda call: Raw(307, "", {"location": f"{other.url}/elsewhere"})
        run(tmp_path, server, "live(await viaFetch());")
    assert not {"authorization", "x-causeval"} & other.calls[0].headers.keys()


def test_a_network_block_that_allows_every_other_port_still_blocks(tmp_path):
    script = """
    const net = (await import("node:net")).default, connect = net.Socket.prototype.connect;
    net.Socket.prototype.connect = function (...args) {
      if (args.flat()[0].port == new URL(url).port) throw new Error("blocked");
      return connect.apply(this, args);
    };
    await assert.rejects(viaFetch());
    await assert.rejects(viaHttp());
    """
    with ModelServer() as server:
        watch = run(tmp_path, server, script)
    assert (outcomes(watch), server.calls) == ({None: ["network-block"] * 2}, [])


def test_own_authorities_are_left_alone(tmp_path):
    script = """
    live(await viaHttp({ ca: fs.readFileSync(CA) }));
    live(await viaHttp({ rejectUnauthorized: false }));
    await assert.rejects(viaFetch());
    """
    with tls_server(tmp_path) as server:
        watch = run(tmp_path, server, script, CA=server.authority)
    assert [call.cause for call in watch.unwatched] == ["own-tls"]
    assert [call.fault and call.fault.code for call in watch.calls] == [None, "unreachable"]


NOCK = """
const nock = (await import("%s")).default;
nock.disableNetConnect();
nock.enableNetConnect((host) => !host.endsWith(new URL(url).port));
nock(origin).post(path).twice().reply(200, "mocked");
mocked(await viaHttp());
"""
MOCK_AGENT = """
const { MockAgent, setGlobalDispatcher } = await import("%s");
const agent = new MockAgent();
agent.disableNetConnect();
setGlobalDispatcher(agent);
agent.get(origin).intercept({ path, method: "POST" }).reply(200, "mocked");
mocked(await viaFetch());
await assert.rejects(viaFetch());
"""
MSW = """
const msw = await import("msw");
(await import("msw/node")).setupServer(msw.http.post(url, () => new Response("mocked"))).listen();
mocked(await viaFetch());
mocked(await viaHttp());
"""
MOCKS = {
    # The newest nock and msw work on the socket.
    "nock": (NOCK % "nock" + "mocked(await viaFetch()); await viaFetch().catch(() => {});", {"network-block"}),
    "msw": (MSW, {"network-block"}),
    "nock 14": (NOCK % "nock14" + "mocked(await viaFetch()); await assert.rejects(viaFetch());", {"mock"}),
    # It replaces http.request whole, so no hook hears of its calls.
    "nock 13": (NOCK % "nock13", set()),
    "MockAgent": (MOCK_AGENT % "undici", {"mock"}),
    "MockAgent 6": (MOCK_AGENT % "undici6", {"mock"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("mock", MOCKS)
def test_a_mocked_call_never_goes_live(folder, mock):
    script, causes = MOCKS[mock]
    with ModelServer() as server:
        watch = run(folder, server, script)
    assert (watch.calls, server.calls) == ([], [])
    assert {call.cause for call in watch.unwatched} == causes


@pytest.mark.slow
def test_sdks_and_clients_are_watched_through_the_users_proxy_and_authority(folder, monkeypatch):
    script = """
    const undici = await import("undici"), { default: OpenAI } = await import("openai");
    live(JSON.stringify(await new OpenAI({ baseURL: base, apiKey: "k" }).chat.completions.create(JSON.parse(body))));
    live(await (await undici.request(url, post)).body.text());
    const { default: axios } = await import("axios");
    live(JSON.stringify((await axios.post(url, JSON.parse(body), { proxy: false })).data));
    live(JSON.stringify((await axios.post(url, JSON.parse(body))).data));
    live(await (await new undici.Pool(origin).request({ ...post, path })).body.text());
    live(await (await undici.fetch(url, { ...post, dispatcher: new undici.EnvHttpProxyAgent() })).text());
    live(await (await undici.fetch(url, { ...post, dispatcher: new undici.ProxyAgent(PROXY) })).text());
    const ca = fs.readFileSync(CA);
    live(await (await undici.fetch(url, { ...post, dispatcher: new undici.Agent({ connect: { ca } }) })).text());
    """
    with tls_server(folder) as server, Proxy() as users, Proxy() as own:
        monkeypatch.setenv("HTTPS_PROXY", users.url)
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", server.authority)
        watch = run(folder, server, script, CA=server.authority, PROXY=own.url)
    assert outcomes(watch) == {None: [*["watched"] * 4, "own-transport", "own-transport", "own-proxy", "own-tls"]}
    assert users.tunnels
    assert len(own.tunnels) == 1


TESTS = """
const ask = () => fetch(`${process.env.URL}/chat/completions`, { method: "POST", body: process.env.BODY })
  .then((response) => response.text());
describe("café", () => {
  test("first", ask);
  test("second", ask);
  afterAll(ask);
});
describe("together", () => {
  test.concurrent("one", ask);
  test.concurrent("two", ask);
});
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "joint"),
    [
        ("vitest run --globals", " > "),
        ("vitest run --globals --pool threads", " > "),
        ("vitest run --globals --pool vmThreads", " > "),
        ("jest", " "),
    ],
)
def test_calls_are_named_after_their_test_unless_tests_run_together(folder, command, joint):
    files = {"app.test.js": TESTS, "package.json": "{}"}
    with ModelServer() as server:
        watch = run_watched(folder, f"node_modules/.bin/{command}".split(), files, {"URL": server.url})
    names = [f"café{joint}first", f"café{joint}second", None, None, None]
    assert [(call.caller.test, call.caller.file) for call in watch.calls] == [
        (name, str(folder / "app.test.js")) for name in names
    ]
    # Only the hook's call is made again at each start of the tool.
    first_pass = FirstPass.sort(watch.calls, [], [], [f"app.test.js::{name}" for name in names[:2]], {})
    assert first_pass.calls_of_each_start == [watch.calls[2]]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("promptfoo"), reason="needs promptfoo")
def test_promptfoo_is_watched(tmp_path):
    quiet = {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1", "PROMPTFOO_CONFIG_DIR": str(tmp_path)}
    quiet["NODE_OPTIONS"] = f"--require {json.dumps(os.fspath(INJECTED / 'no_ping.cjs'))}"
    with tls_server(tmp_path) as server:
        provider = {"id": "openai:chat:m", "config": {"apiBaseUrl": server.url, "apiKey": "k"}}
        config = json.dumps({"prompts": ["Hi"], "providers": [provider], "tests": [{"vars": {}}]})
        watch = run_watched(tmp_path, ["promptfoo", "eval", "--no-cache"], {"promptfooconfig.json": config}, quiet)
    assert outcomes(watch) == {None: ["watched"]}
    assert watch.calls[0].reply.text == "Hello, it is SPOKE40."
