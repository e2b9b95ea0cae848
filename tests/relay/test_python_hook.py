import shutil
import subprocess
import sys

import pytest

from causeval.relay.calls import Caller
from tests.support.model_server import ModelServer, Raw
from tests.support.watching import BODY, Proxy, outcomes, run_pytest, run_watched, tls_server

CLIENTS = ("httpx", "httpx_async", "httpx2", "httpx2_async", "requests", "aiohttp", "urllib")
PRELUDE = f"""
import asyncio, json, os, socket, ssl, subprocess, sys, urllib.request
import aiohttp, httpx, httpx2, pytest, requests

URL, BODY = os.environ["URL"] + "/chat/completions", json.loads(os.environ["BODY"])
each_client = pytest.mark.parametrize("client", {CLIENTS})

def ask(client, ca=None, proxy=None, headers=None, url=URL):
    headers = headers or {{"Authorization": "Bearer key"}}
    context = ssl.create_default_context(cafile=ca)
    if client == "requests":
        return requests.post(url, json=BODY, headers=headers, verify=ca or True, proxies={{"https": proxy}} if proxy else None).text
    if client == "urllib":
        handlers = urllib.request.HTTPSHandler(context=context), urllib.request.ProxyHandler(proxy and {{"https": proxy}})
        request = urllib.request.Request(url, json.dumps(BODY).encode(), headers)
        return urllib.request.build_opener(*handlers).open(request).read().decode()
    if client in ("httpx", "httpx2"):
        return sys.modules[client].post(url, json=BODY, headers=headers, verify=context, proxy=proxy, follow_redirects=True).text
    async def send():
        if client == "aiohttp":
            async with aiohttp.ClientSession(trust_env=True) as session:
                async with session.post(url, json=BODY, headers=headers, ssl=context, proxy=proxy) as response:
                    return await response.text()
        async with sys.modules[client[:-6]].AsyncClient(verify=context, proxy=proxy, follow_redirects=True) as session:
            return (await session.post(url, json=BODY, headers=headers)).text
    return asyncio.run(send())
"""  # noqa: E501


def run(folder, server, tests, *arguments, **env):
    return run_pytest(folder, PRELUDE + tests, *arguments, env={"URL": server.url, **env})


def for_each_client(test, outcome):
    return {f"{test}[{client}]": [outcome] for client in CLIENTS}


def test_each_client_is_watched_unless_it_is_blocked(tmp_path, server):
    tests = """
@each_client
def test_live(client):
    assert "SPOKE40" in ask(client)

@each_client
def test_broken_hook(client, monkeypatch):
    monkeypatch.setattr(sys.modules["causeval_hook.routing"], "route", None)
    assert "SPOKE40" in ask(client)

def refuse_the_model(address):
    if f":{address[1]}/" in URL:
        raise RuntimeError("blocked")

@each_client
def test_blocked(client, monkeypatch):
    connect = socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda self, to: refuse_the_model(to) or connect(self, to))
    with pytest.raises(Exception):
        ask(client)

def test_bare():
    import http.client
    connection = http.client.HTTPConnection(URL.split("/")[2])
    connection.request("POST", "/v1/chat/completions", json.dumps(BODY))
    assert connection.getresponse().status == 200

def test_other_api():
    ask("httpx", url=URL.replace("/v1/chat/completions", "/v2/chat"))

def test_no_model_call():
    httpx.post(URL.replace("chat/completions", "messages"), json={"text": "To a chat room"})

@each_client
def test_audited(client):
    sys.addaudithook(lambda event, details: event == "socket.connect" and refuse_the_model(details[1]))
    with pytest.raises(Exception):
        ask(client)
"""
    server.respond = lambda call: "SPOKE40"
    watch = run(tmp_path, server, tests)
    assert outcomes(watch) == {
        **for_each_client("test_live", "watched"),
        **for_each_client("test_broken_hook", "hook-error"),
        **for_each_client("test_blocked", "network-block"),
        **for_each_client("test_audited", "network-block"),
        "test_bare": ["own-transport"],
        "test_other_api": ["other-api"],
    }
    assert watch.calls[0].caller == Caller("test_app.py::test_live[httpx]", None, "call")
    assert len(server.calls) == 2 * len(CLIENTS) + 3
    watched, direct = server.calls[: len(CLIENTS)], server.calls[len(CLIENTS) : 2 * len(CLIENTS)]
    for through_relay, plain in zip(watched, direct, strict=True):
        plain.headers.pop("connection", None)
        assert through_relay.headers == plain.headers | {"authorization": "Bearer key"}
        assert (through_relay.path, through_relay.body) == (plain.path, BODY)


def test_respx_and_vcr_come_first(tmp_path, server):
    tests = """
import respx, vcr

@pytest.mark.parametrize("client", ["httpx", "httpx_async"])
def test_respx(client):
    with respx.mock(assert_all_called=False) as mock:
        mock.route(host="127.0.0.1", port=json.loads(os.environ["CAUSEVAL_RELAY"])["port"]).pass_through()
        with pytest.raises(AssertionError):
            ask(client)
        mock.post(URL).respond(text="mocked")
        assert ask(client) == "mocked"

@each_client
def test_vcr(client):
    with vcr.use_cassette("cassette.json", serializer="json", record_mode="none"):
        assert ask(client) == "recorded"

def test_transport():
    httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200))).post(URL, json=BODY)

@each_client
def test_afterwards(client):
    assert "SPOKE40" in ask(client)

request = {"method": "POST", "uri": URL, "body": "", "headers": {}}
response = {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": "recorded"}}
json.dump({"version": 1, "interactions": [{"request": request, "response": response}]}, open("cassette.json", "w"))
"""
    watch = run(tmp_path, server, tests)
    assert outcomes(watch) == {
        "test_respx[httpx]": ["mock"] * 2,
        "test_respx[httpx_async]": ["mock"] * 2,
        "test_transport": ["mock"],
        **for_each_client("test_vcr", "mock"),
        **for_each_client("test_afterwards", "watched"),
    }
    assert len(server.calls) == len(CLIENTS)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    wanted = ("responses", "requests-mock", "pytest-socket", "pytest-httpx", "websockets")
    installer = ["uv", "pip"] if shutil.which("uv") else [sys.executable, "-m", "pip"]
    subprocess.run([*installer, "install", "-q", "--no-deps", "--target", folder, *wanted], check=True)
    return folder


@pytest.mark.slow
def test_other_mocks_and_blocks_come_first(tmp_path, server, packages):
    tests = """
import responses, requests_mock, vcr

@responses.activate
def test_responses():
    responses.post(URL, body="mocked")
    assert ask("requests") == "mocked"

def test_requests_mock():
    with requests_mock.Mocker() as mock:
        mock.post(URL, text="mocked")
        assert ask("requests") == "mocked"

def test_pytest_httpx(httpx_mock):
    httpx_mock.add_response(url=URL, text="mocked")
    assert ask("httpx") == "mocked"

@each_client
@pytest.mark.disable_socket
def test_pytest_socket(client):
    with pytest.raises(Exception):
        ask(client)

def test_websocket():
    from websockets.sync.client import connect
    with pytest.raises(Exception):
        connect(URL.replace("http", "ws").replace("chat/completions", "realtime"))

def test_recording():
    with vcr.use_cassette("new.yaml"):
        ask("httpx2")
    recorded = open("new.yaml").read()
    assert URL in recorded and "causeval" not in recorded
"""
    plugins = ("-p", "pytest_socket", "-p", "pytest_httpx", "--allow-unix-socket")
    watch = run(tmp_path, server, tests, *plugins, PYTHONPATH=str(packages))
    assert outcomes(watch) == {
        **{f"test_{name}": ["mock"] for name in ("responses", "requests_mock", "pytest_httpx")},
        **for_each_client("test_pytest_socket", "network-block"),
        "test_websocket": ["websocket"],
        "test_recording": ["watched"],
    }
    assert len(server.calls) == 1


@pytest.mark.slow
def test_the_users_proxy_and_authority_are_used_and_a_clients_own_are_left_alone(tmp_path, monkeypatch):
    tests = """
@each_client
def test_users(client):
    assert "SPOKE40" in ask(client)

@each_client
def test_own_proxy(client):
    assert "SPOKE40" in ask(client, proxy=os.environ["OWN_PROXY"])

@each_client
def test_own_authority(client):
    open("own.pem", "w").write(open(os.environ["SSL_CERT_FILE"]).read())
    assert "SPOKE40" in ask(client, ca="own.pem")
"""
    with tls_server(tmp_path) as server, Proxy() as users, Proxy() as own:
        monkeypatch.setenv("HTTPS_PROXY", users.url)
        monkeypatch.setenv("SSL_CERT_FILE", server.authority)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", server.authority)
        watch = run(tmp_path, server, tests, OWN_PROXY=own.url)
    assert outcomes(watch) == {
        **for_each_client("test_users", "watched"),
        **for_each_client("test_own_proxy", "own-proxy"),
        **for_each_client("test_own_authority", "own-tls"),
    }
    assert len(own.tunnels) == len(CLIENTS)
    # The relay keeps its one tunnel open.
    assert len(users.tunnels) > len(CLIENTS)


@pytest.mark.slow
def test_a_client_follows_a_redirect_itself_and_our_token_stays_behind(tmp_path, server):
    tests = """
@pytest.mark.parametrize("client", ["httpx", "httpx2_async", "requests", "aiohttp"])
def test_it(client):
    assert "SPOKE40" in ask(client)
"""
    with ModelServer() as other:
        server.respond = lambda call: Raw(307, "", {"location": f"{other.url}/elsewhere"})
        run(tmp_path, server, tests)
    assert len(other.calls) == 4
    assert not any({"authorization", "x-causeval"} & call.headers.keys() for call in other.calls)


@pytest.mark.slow
def test_names_hold_under_xdist_and_in_child_processes(tmp_path, server):
    tests = """
CHILD = "import os, sys, urllib.request as u\\nfor url in sys.stdin: print(u.urlopen(url.strip(), os.environ['BODY'].encode()).read(), flush=True)"

def start():
    return subprocess.Popen([sys.executable, "-c", CHILD], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

@pytest.fixture(scope="module")
def service():
    with start() as child:
        yield lambda: print(URL, file=child.stdin, flush=True) or child.stdout.readline()

@pytest.mark.xdist_group("service")
def test_starts_it(service):
    assert "SPOKE40" in service()

@pytest.mark.xdist_group("service")
def test_uses_it(service):
    assert "SPOKE40" in service()

def test_command():
    assert "SPOKE40" in start().communicate(URL)[0]

def test_together():
    async def both():
        await asyncio.gather(asyncio.to_thread(ask, "aiohttp"), asyncio.to_thread(ask, "httpx_async"))
    asyncio.run(both())
"""  # noqa: E501
    watch = run(tmp_path, server, tests, "-p", "xdist", "-n", "2", "--dist", "loadgroup")
    assert outcomes(watch) == {
        "test_starts_it": ["watched"],
        None: ["watched"],
        "test_command": ["watched"],
        "test_together": ["watched"] * 2,
    }


def test_the_hook_imports_no_client_and_puts_the_variables_back(tmp_path, monkeypatch, server):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    script = f"""
import os, sys
assert not {{"socket", "ssl", "httpx"}} & sys.modules.keys()
assert os.environ["OPENAI_BASE_URL"] == {server.url!r} and "ANTHROPIC_BASE_URL" not in os.environ
"""
    assert run_watched(tmp_path, [sys.executable, "-c", script]).calls == []


def test_the_usual_authorities_are_read_before_a_connection_needs_them(tmp_path):
    program = """
    import socket, ssl, sys
    address = "127.0.0.1", int(sys.argv[1])
    context = ssl.create_default_context(cafile="certifi/cacert.pem")
    context.wrap_socket(socket.create_connection(address), server_hostname=address[0]).close()
    assert ssl.create_default_context(cafile="certifi/cacert.pem").cert_store_stats()["x509"] == 1
    """
    with tls_server(tmp_path) as server:
        (tmp_path / "certifi").mkdir()
        shutil.copy(server.authority, tmp_path / "certifi/cacert.pem")
        run_watched(tmp_path, [sys.executable, "connect.py", str(server.server_port)], {"connect.py": program})
