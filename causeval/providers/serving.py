"""Offer recordings or the embedded model on loopback as chat completions, for the demo's application to call."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from causeval.errors import CausevalError
from causeval.providers.base import Provider, Request
from causeval.providers.recordings import FixtureProvider

_NOT_RECORDED = "the demo has no recorded answer to this. To try your own edits, set `type: local` in causeval.yaml"


@contextmanager
def serving(provider: Provider) -> Iterator[str]:
    """Serve the provider within a `with` block, and yield the server's base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            status, reply = _answer(provider, json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, format: str, *arguments: Any) -> None:
            return

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _answer(provider: Provider, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    request = Request(body["messages"])
    if isinstance(provider, FixtureProvider) and not provider.holds(request):
        return 400, {"error": {"message": _NOT_RECORDED}}
    try:
        reply = provider.send(request)
    except CausevalError as error:
        return 400, {"error": {"message": str(error)}}
    message = {"role": "assistant", "content": reply.text}
    choice = {"index": 0, "message": message, "finish_reason": "length" if reply.truncated else "stop"}
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    return 200, {"object": "chat.completion", "model": provider.model, "choices": [choice], "usage": usage}
