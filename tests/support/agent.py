"""A scripted agent for the loopback model, and one eval run against it."""

import json

from tests.support.model_server import Raw, chat, claude


def tools(*names):
    return [{"type": "function", "function": {"name": name}} for name in names]


TOOLS = tools("lookup", "refund", "bash", "shell", "powershell")


def calls(*made, text=None, finish="tool_calls"):
    """A reply that calls tools: each is a name, or a name and its arguments."""
    return {"made": [(call, {}) if isinstance(call, str) else call for call in made], "text": text, "finish": finish}


def render(reply, call):
    if isinstance(reply, str | Raw):
        return reply
    if call.path.endswith("/messages"):
        blocks = [{"type": "tool_use", "id": "toolu", "name": name, "input": given} for name, given in reply["made"]]
        return claude(*[{"type": "text", "text": reply["text"]}] * bool(reply["text"]), *blocks, stop="tool_use")
    functions = [
        {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
        for name, given in reply["made"]
    ]
    listed = [{"id": f"random{id(call)}", "function": function} for function in functions]
    return chat(reply["text"], reply["finish"], tool_calls=listed)


def scripted(*replies):
    """Gives the replies in order within each run, then keeps giving the last."""

    def respond(call):
        given = sum(message["role"] == "assistant" for message in call.body["messages"])
        return render(replies[min(given, len(replies) - 1)], call)

    return respond


def run(project, server, replies, provider=None, config=None, **case):
    """The result of `causeval run`, with the run's warnings."""
    server.respond = scripted(*replies)
    case = {"id": "a", "input": "Go.", "tools": TOOLS, "expected": {"mustContain": "Done"}} | case
    evals = [{key: value for key, value in case.items() if value is not None}]
    project.setup(evals=evals, provider=server.provider(**provider or {}), **config or {})
    finished = project.cli("run", "--json")
    assert finished.out, finished.err
    return finished.json["results"][0] | {
        "warnings": {warning["code"]: warning["message"] for warning in finished.json["warnings"]}
    }


def told(server):
    """The tool results in the last request."""
    return [message["content"] for message in server.calls[-1].body["messages"] if message["role"] == "tool"]
