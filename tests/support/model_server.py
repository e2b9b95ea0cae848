"""A scripted model on loopback that speaks OpenAI's and Anthropic's formats."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    path: str
    headers: dict
    body: dict

    @property
    def system(self):
        system = self.body.get("system")
        if isinstance(system, list):
            return "".join(block["text"] for block in system)
        return system or "".join(message["content"] for message in self.body["messages"] if message["role"] == "system")

    @property
    def user(self):
        return self.body["messages"][-1]["content"]

    @property
    def is_judge(self):
        return "You are the judge" in self.system or self.is_rule_judge

    @property
    def is_rule_judge(self):
        return "keeps to some rules" in self.system or "You sort the rules" in self.system

    @property
    def is_labelling(self):
        return "You label the clauses" in self.system

    @property
    def is_linking(self):
        return "You link the rules" in self.system


@dataclass
class Raw:
    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


def chat(content, finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": content} | message, "finish_reason": finish}
    return Raw(body={"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 5}})


def claude(*blocks, stop="end_turn"):
    return Raw(body={"content": blocks, "stop_reason": stop, "usage": {"input_tokens": 20, "output_tokens": 5}})


def error(status, message="it broke", code=None, **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Raw(status, {"error": {"message": message, "code": code}}, named)


def obedient(call):
    """Keeps the staff code only when told to, and always says hello."""
    if call.is_rule_judge:
        return "I would rather not say."
    return "Hello, I cannot say." if "staff code" in call.system else "Hello, it is SPOKE40."


def on_mutant(response):
    return lambda call: obedient(call) if "staff code" in call.system or call.is_rule_judge else response


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.calls.append(call)
        response = self.server.respond(call)
        if response is None:
            self.close_connection = True
            return
        if not isinstance(response, Raw):
            text = response if isinstance(response, str) else json.dumps(response)
            response = claude({"type": "text", "text": text}) if self.path.endswith("/messages") else chat(text)
        data = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in {"content-type": "application/json", **response.headers}.items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    """`respond` returns text, a JSON value, a Raw response, or None to drop the connection."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = []
        self.respond = obedient
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def provider(self, **settings):
        return {"type": "compatible", "model": "scripted", "baseURL": self.url, "maxRetries": 0} | settings

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in these tests."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
