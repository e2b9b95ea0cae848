"""A small application with a pytest suite, whose calls have a price."""

import json
import textwrap

from tests.support.model_server import Raw

APP = """\
import json, pathlib, urllib.request
PROMPT = pathlib.Path(__file__).with_name("prompt.md").read_text()

def ask(question, headers={{}}, query="", timeout=60, **settings):
    messages = [{{"role": "system", "content": PROMPT}}, {{"role": "user", "content": question}}]
    body = json.dumps({{"model": "gpt-4o", "messages": messages}} | settings).encode()
    request = urllib.request.Request("{url}/chat/completions" + query, body, headers)
    return json.load(urllib.request.urlopen(request, timeout=timeout))["choices"][0]["message"]["content"]
"""


def write_app(project, server, monkeypatch, prompt, tests):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("prompt.md", prompt)
    project.write("app.py", APP.format(url=server.url))
    project.write("test_app.py", "from app import *\n" + textwrap.dedent(tests))
    project.write("causeval.yaml", {"prompt": "prompt.md", "analysis": "offline"})


def billed(text, tokens_in, tokens_out, **fields):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}
    return Raw(body=json.dumps({"choices": [choice], "usage": usage} | fields))
