"""A scripted model on loopback that speaks Ollama's, Bedrock's and Gemini's Interactions API, in one piece or streamed.

Each reply says Hello. A signed request whose signature does not hold gets status 403.
"""

import base64
import hashlib
import hmac
import json
import re
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from tests.support.wire import EXCHANGES

AWS_SECRET = "dummy-secret"
JSON, EVENTS, AWS_EVENTS = "application/json", "text/event-stream", "application/vnd.amazon.eventstream"
_CONVERSE_USAGE = {"inputTokens": 20, "outputTokens": 5, "totalTokens": 25}
_INTERACTION = {"id": "i", "status": "completed", "usage": {"total_input_tokens": 20, "total_output_tokens": 5}}
_OLLAMA_END = {"model": "m", "done": True, "done_reason": "stop", "prompt_eval_count": 20, "eval_count": 5}
_CLAUDE = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "usage": {"input_tokens": 20, "output_tokens": 5},
}
_CLAUDE_EVENTS = [
    {"type": "message_start", "message": _CLAUDE | {"content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
    {"type": "message_stop"},
]


def aws_frame(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":content-type": JSON, ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + b"\7" + struct.pack(">H", len(value)) + value.encode()
        for key, value in fields.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))


def aws_chunks(events):
    encoded = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
    return b"".join(aws_frame("chunk", {"bytes": text}) for text in encoded)


def _server_sent(events, name):
    return "".join(f"event: {event[name]}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def answer(path, body):
    """The content type, and the content as bytes or as a JSON value."""
    if path.startswith("/api/"):
        pieces = [
            {"message": {"role": "assistant", "content": text}} if path == "/api/chat" else {"response": text}
            for text in (("Hel", "lo") if body.get("stream", True) else ("Hello",))
        ]
        lines = [*(piece | {"done": False} for piece in pieces[:-1]), pieces[-1] | _OLLAMA_END]
        return "application/x-ndjson", "".join(json.dumps(line) + "\n" for line in lines).encode()
    if path.endswith("/converse"):
        message = {"role": "assistant", "content": [{"text": "Hello"}]}
        return JSON, {"output": {"message": message}, "stopReason": "end_turn", "usage": _CONVERSE_USAGE}
    if path.endswith("/converse-stream"):
        events = [
            ("messageStart", {"role": "assistant"}),
            *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": text}}) for text in ("Hel", "lo")),
            ("messageStop", {"stopReason": "end_turn"}),
            ("metadata", {"usage": _CONVERSE_USAGE}),
        ]
        return AWS_EVENTS, b"".join(aws_frame(*event) for event in events)
    if path.endswith("/invoke-with-response-stream"):
        return AWS_EVENTS, aws_chunks(_CLAUDE_EVENTS)
    if path.endswith(("/invoke", "/messages")):
        if body.get("stream"):
            return EVENTS, _server_sent(_CLAUDE_EVENTS, "type")
        return JSON, _CLAUDE | {"content": [{"type": "text", "text": "Hello"}], "stop_reason": "end_turn"}
    if path.endswith("/interactions"):
        if not body.get("stream"):
            return JSON, _INTERACTION | {
                "steps": [{"type": "model_output", "content": [{"type": "text", "text": "Hello"}]}]
            }
        events = [
            {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
            *(
                {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": text}}
                for text in ("Hel", "lo")
            ),
            {"event_type": "interaction.completed", "interaction": _INTERACTION},
        ]
        return EVENTS, _server_sent(events, "event_type")
    if path.endswith("/chat/completions"):
        choice = {"message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}
        return JSON, EXCHANGES["chat"].reply | {"choices": [choice]}
    if path.endswith("/responses"):
        reply = EXCHANGES["responses"].reply
        return JSON, reply | {"output": reply["output"][:1]}
    return JSON, EXCHANGES["gemini"].reply


def signature_holds(path, headers, content):
    scope, names, signature = re.search(
        r"Credential=\w+/(\S+),\s*SignedHeaders=(\S+),\s*Signature=(\w+)", headers["authorization"]
    ).groups()
    listed = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    request = "\n".join(("POST", quote(path), "", listed, names, hashlib.sha256(content).hexdigest()))
    text = "\n".join(("AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()))
    key = f"AWS4{AWS_SECRET}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        kind, reply = answer(self.path.partition("?")[0], json.loads(content))
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        is_signed = self.headers.get("authorization", "").startswith("AWS4-")
        self.send_response(403 if is_signed and not signature_holds(self.path, self.headers, content) else 200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class MoreApis(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
