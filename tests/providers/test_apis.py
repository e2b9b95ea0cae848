import gzip
import json
from contextlib import suppress

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causeval.errors import Fault
from causeval.providers.apis.reading import api_at, fault_in, read_request, read_response
from tests.support.wire import EXCHANGES, SYSTEM, TOOL, USER

each_api = pytest.mark.parametrize("exchange", EXCHANGES.values(), ids=EXCHANGES)


def request_of(exchange, body=None):
    return read_request(exchange.path, {}, json.dumps(exchange.request if body is None else body).encode())


@each_api
def test_a_request_gives_its_model_and_texts(exchange):
    request = request_of(exchange)
    assert request.model == "m"
    found = [(text.kind, text.text) for text in request.texts]
    assert found == [("system", SYSTEM), ("user", USER), ("tool-description", TOOL)]


def test_a_tool_that_has_only_a_type_gives_its_descriptions():
    parameters = {"properties": {"name": {"description": "What to look for."}}}
    tool = {"type": "tool_search", "execution": "client", "description": TOOL, "parameters": parameters}
    request = request_of(EXCHANGES["responses"], {"model": "m", "input": USER, "tools": [tool]})
    found = [(text.kind, text.text) for text in request.texts]
    assert found == [("user", USER), ("tool-description", TOOL), ("field-description", "What to look for.")]


@each_api
def test_replacing_a_text_changes_nothing_else(exchange):
    request = request_of(exchange)
    changed = request.with_texts({request.texts[0]: "Be long."})
    assert json.dumps(changed.body) == json.dumps(exchange.request).replace(SYSTEM, "Be long.")
    assert request.body == exchange.request
    assert request.with_texts({request.texts[0]: SYSTEM}) is request


@pytest.mark.parametrize(("api", "key"), [("messages", "system"), ("gemini", "systemInstruction")])
def test_a_part_that_is_left_blank_is_dropped(api, key):
    request = request_of(EXCHANGES[api])
    assert request.with_texts({request.texts[0]: "\n"}).body.keys() == request.body.keys() - {key}


@each_api
@pytest.mark.parametrize("form", ["whole", "stream", "crlf", "gzip", "br"])
def test_a_reply_reads_the_same_in_every_form(exchange, form):
    whole, stream = json.dumps(exchange.reply).encode(), exchange.stream().encode()
    forms = {"whole": whole, "stream": stream, "crlf": stream.replace(b"\n", b"\r\n")}
    packed = {"gzip": gzip.compress(whole), "br": brotli.compress(stream)}
    headers = {"content-encoding": form} if form in packed else {}
    reply = read_response(api_at(exchange.path), 200, headers, (forms | packed)[form])
    assert (reply.text, reply.input_tokens, reply.output_tokens, fault_in(reply)) == ("Hello", 20, 5, None)
    assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == [("find", {"id": 1})]


@each_api
def test_a_stream_that_is_cut_anywhere_is_a_fault(exchange):
    stream = exchange.stream().strip().encode()
    for length in range(len(stream)):
        with suppress(Fault):
            assert fault_in(read_response(api_at(exchange.path), 200, {}, stream[:length]))


@each_api
def test_an_error_inside_a_stream_is_a_fault(exchange):
    stream = exchange.stream() + 'data: {"type": "error", "error": {"message": "overloaded"}}\n\n'
    assert "overloaded" in str(fault_in(read_response(api_at(exchange.path), 200, {}, stream.encode())))


def test_a_chat_rooms_messages_are_no_model_call():
    assert read_request("https://chat.example/channels/1/messages", {}, b'{"content": "Hi"}') is None


def damaged(value, data):
    """The value, with one part of it replaced by something of another shape."""
    if not isinstance(value, dict | list | tuple) or not value or data.draw(st.integers(0, 4)) == 0:
        return data.draw(st.sampled_from([None, 1, -1.5, True, "", "text", [], {}, [None], [[]], {"text": 1}]))
    copy = dict(value) if isinstance(value, dict) else list(value)
    key = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    copy[key] = damaged(copy[key], data)
    return copy


@each_api
@settings(max_examples=60)
@given(data=st.data())
def test_a_misshapen_body_is_unread_or_a_fault_and_never_a_crash(exchange, data):
    if request := request_of(exchange, damaged(exchange.request, data) or {}):
        assert all(isinstance(text.text, str) for text in request.texts)
        assert json.loads(request.with_texts(dict.fromkeys(request.texts, "")).encoded()) is not None
    for body in (exchange.reply, exchange.events):
        with suppress(Fault):
            reply = read_response(api_at(exchange.path), 200, {}, json.dumps(damaged(body, data)).encode())
            assert fault_in(reply) or reply.text or reply.tool_calls


SCHEMA = {"properties": {"description": {"type": "string", "description": "Keep it short."}}}


@pytest.mark.parametrize(
    ("api", "added"),
    [
        ("chat", {"response_format": {"json_schema": {"schema": SCHEMA}}}),
        ("chat", {"tools": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]}),
        ("responses", {"text": {"format": {"schema": SCHEMA}}}),
        ("messages", {"tools": [{"name": "find", "input_schema": SCHEMA}]}),
        ("messages", {"output_config": {"format": {"schema": SCHEMA}}}),
        ("gemini", {"generationConfig": {"responseSchema": SCHEMA}}),
    ],
)
def test_the_descriptions_in_schemas_are_texts(api, added):
    request = request_of(EXCHANGES[api], EXCHANGES[api].request | added)
    assert [text.text for text in request.of_kind("field-description")] == ["Keep it short."]
