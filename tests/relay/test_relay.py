"""The relay as a program in a language without a hook meets it: through a redirected variable."""

import http.client
import json
import pickle
import socket
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from causeval import redact
from causeval.errors import Fault
from causeval.relay.upstream import replay
from causeval.relay.watch import Watch
from tests.support.model_server import ModelServer, Raw, chat, error
from tests.support.watching import BODY, Proxy, tls_server
from tests.support.wire import EXCHANGES, SYSTEM

KEY = "an-unusual-Key-of-the-app"
CHUNKED = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


@pytest.fixture
def watching(tmp_path, monkeypatch):
    """`watch.post` sends a request as a suite would."""
    monkeypatch.setattr(redact, "_known", frozenset())

    @contextmanager
    def watch_of(base_url, **options):
        monkeypatch.setenv("OPENAI_BASE_URL", base_url)
        with Watch(tmp_path, **options) as watch:
            watch.url = watch.environment()["OPENAI_BASE_URL"]
            watch.post = lambda path="/chat/completions", body=BODY, **more: post(watch.url + path, body, **more)
            yield watch

    return watch_of


def post(url, body, headers=None):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=10)
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    sent = {"Authorization": f"Bearer {KEY}", "Connection": "close", **(headers or {})}
    connection.request("POST", url.partition(parts.netloc)[2], content, sent)
    return connection.getresponse()


@contextmanager
def scripted_socket(script):
    """A server that reads one request and hands its connection to the script, with the request's bytes."""

    def serve():
        with listener.accept()[0] as connection, connection.makefile("rb") as reader:
            reader.readline()
            length = int(http.client.parse_headers(reader)["content-length"])
            script(connection, reader.read(length))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread.join(10)


def chunk(text):
    return f"{len(text):x}\r\n{text}\r\n".encode()


@pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)
@pytest.mark.parametrize("streamed", [False, True])
def test_each_api_is_rewritten_and_read_at_a_gateways_path(watching, server, exchange, streamed):
    text = exchange.stream() if streamed else json.dumps(exchange.reply)
    server.respond = lambda call: Raw(body=text, headers={"x-request-id": "7"})
    with watching(server.url, rewrite=lambda request, _: request.with_texts({request.texts[0]: "Be löng."})) as watch:
        response = watch.post(exchange.path, exchange.request)
        assert (response.read().decode(), response.headers["x-request-id"]) == (text, "7")
    [arrived], [call] = server.calls, watch.calls
    assert arrived.path == f"/v1{exchange.path}"
    assert arrived.headers.keys() == {"host", "authorization", "accept-encoding", "content-length"}
    assert arrived.body == json.loads(json.dumps(exchange.request).replace(SYSTEM, "Be löng."))
    assert (call.request.body, call.sent.body) == (exchange.request, arrived.body)
    assert (call.reply.text, call.fault) == ("Hello", None)
    assert "?" not in call.address


@pytest.mark.parametrize("body", [b'{ "model":"m",\n"messages":[{"content":"\\u00e9"}], "top_p":1.0e0}', b"\xff\x00"])
def test_what_is_not_rewritten_passes_byte_for_byte(watching, body):
    def echo(connection, content):
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(content), content))

    with scripted_socket(echo) as url, watching(url, rewrite=lambda request, _: request) as watch:
        assert watch.post(body=body).read() == body
    assert [call.cause for call in watch.unwatched] == ([] if watch.calls else ["other-api"])


@pytest.mark.parametrize("ending", ["whole", "broken-off", "abandoned"])
def test_a_stream_arrives_piece_by_piece(watching, ending):
    first_has_arrived, stream = threading.Event(), EXCHANGES["chat"].stream()

    def script(connection, _):
        connection.sendall(CHUNKED + chunk(stream[:90]))
        first_has_arrived.wait(10)
        if ending == "whole":
            connection.sendall(chunk(stream[90:]) + chunk(""))
        elif ending == "abandoned":
            # This ends when the relay hangs up in turn.
            connection.recv(1)

    ended = threading.Event()
    with scripted_socket(script) as url, watching(url, on_call=lambda _: ended.set()) as watch:
        response = watch.post()
        assert response.read(90).decode() == stream[:90]
        first_has_arrived.set()
        if ending == "whole":
            assert response.read().decode() == stream[90:]
        elif ending == "broken-off":
            with pytest.raises(http.client.IncompleteRead):
                response.read()
        response.close()
        assert ended.wait(10)
    assert (watch.calls[0].fault.code if watch.calls[0].fault else "whole") == ending


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (error(500), "http-error"),
        (error(429), "rate-limited"),
        (chat("", "content_filter"), "withheld"),
        (chat(" "), "empty-reply"),
        (Raw(body="<html>"), "malformed-reply"),
    ],
)
def test_a_bad_reply_reaches_the_suite_and_is_a_fault(watching, server, response, code):
    server.respond = lambda call: response
    with watching(server.url) as watch:
        answered = watch.post()
        answered.read()
    assert (answered.status, watch.calls[0].fault.code, len(server.calls)) == (response.status, code, 1)


def test_a_dropped_connection_is_dropped_for_the_suite_too(watching, server):
    server.respond = lambda call: None
    with watching(server.url) as watch, pytest.raises(ConnectionError):
        watch.post()
    assert (watch.calls[0].fault.code, len(server.calls)) == ("unreachable", 1)


def test_a_redirect_is_not_followed(watching, server):
    with ModelServer() as other, watching(server.url) as watch:
        server.respond = lambda call: Raw(307, "", {"location": other.url})
        assert watch.post().headers["location"] == other.url
    assert other.calls == []


def test_only_callers_with_the_token_are_served(watching, server):
    with watching(server.url) as watch:
        origin, token, _ = watch.url.rsplit("/", 2)
        assert origin.startswith("http://127.0.0.1:")
        said = {"url": f"{server.url}/chat/completions"}
        wrong = [json.dumps(said | {"token": token}) for token in ("0" * 32, "é", None)] + ["[]", "{"]
        statuses = [post(f"{origin}/", BODY, {"x-causeval": header}).status for header in wrong]
        statuses += [post(url, BODY).status for url in (f"{origin}/v1", watch.url.replace(token, "0" * 32))]
    assert (set(statuses), server.calls, watch.calls) == ({403}, [], [])


def test_a_refused_call_goes_nowhere(watching, server):
    verdicts = iter([None, Fault("budget", "the budget is spent")])

    async def admit(call):
        return next(verdicts)

    with watching(server.url, admit=admit) as watch:
        watch.post().read()
        refused = watch.post()
        assert (refused.status, b"the budget is spent" in refused.read()) == (402, True)
    assert ([call.refused for call in watch.calls], len(server.calls)) == ([False, True], 1)


def test_a_request_that_cannot_be_rewritten_is_not_sent(watching, server):
    with pytest.raises(ZeroDivisionError), watching(server.url, rewrite=lambda *_: 1 / 0) as watch:  # noqa: SIM117
        with pytest.raises(ConnectionError):
            watch.post()
    assert server.calls == []


def test_a_call_under_way_ends_with_the_watch(watching):
    arrived = threading.Event()
    with scripted_socket(lambda connection, _: arrived.set() or connection.recv(1)) as url, watching(url) as watch:
        suite = threading.Thread(target=pytest.raises, args=(ConnectionError, watch.post))
        suite.start()
        arrived.wait(10)
        started = time.monotonic()
    suite.join()
    assert time.monotonic() - started < 5
    assert watch.calls[0].fault.code == "abandoned"


def test_no_key_is_kept_even_when_the_provider_repeats_it(watching, server, tmp_path):
    server.respond = lambda call: error(401, f"Wrong key {KEY} at {call.path}")
    with watching(server.url) as watch:
        watch.post(EXCHANGES["gemini"].path, EXCHANGES["gemini"].request).read()
    kept = repr(watch.calls).encode() + b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "Wrong key" in str(watch.calls[0].fault)
    assert KEY.encode() not in kept
    assert b"AIzaQueryKey" not in kept


def test_a_replay_goes_to_the_calls_own_address_with_its_key(watching, server):
    with watching(server.url) as watch:
        watch.post().read()
    [call] = watch.calls
    server.respond = lambda arrived: f"You said {arrived.user}"
    assert replay(call, call.request.with_texts({call.request.texts[1]: "Bye"})).text == "You said Bye"
    assert (server.calls[1].path, server.calls[1].headers["authorization"]) == (server.calls[0].path, f"Bearer {KEY}")
    assert KEY not in repr(call) + repr(call.destination)
    with pytest.raises(TypeError, match="memory"):
        pickle.dumps(call)
    with ModelServer() as other:
        server.respond = lambda arrived: Raw(307, "", {"location": other.url})
        with pytest.raises(Fault):
            replay(call, call.request)
    assert other.calls == []


def test_the_users_authority_and_proxy_are_used(watching, tmp_path, monkeypatch):
    with tls_server(tmp_path) as server, Proxy() as proxy:
        with watching(server.url) as untrusting, pytest.raises(ConnectionError):
            untrusting.post()
        monkeypatch.setenv("SSL_CERT_FILE", server.authority)
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        with watching(server.url) as watch:
            said = {"token": watch.url.split("/")[3], "url": f"{server.url}/chat/completions", "proxy": proxy.url[7:]}
            assert b"SPOKE40" in watch.post(headers={"x-causeval": json.dumps(said)}).read()
    assert "certificate" in str(untrusting.calls[0].fault)
    assert (len(proxy.tunnels), len(server.calls)) == (1, 1)


def test_a_variable_is_redirected_only_when_it_is_set_and_its_proxy_can_be_used(tmp_path, monkeypatch):
    def redirected():
        with Watch(tmp_path) as watch:
            return {name for name in watch.environment() if name.endswith("_BASE_URL")}

    assert redirected() == set()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.invalid")
    assert redirected() == {"ANTHROPIC_BASE_URL"}
    monkeypatch.setenv("HTTPS_PROXY", "socks5://proxy.invalid")
    assert redirected() == set()
