"""Real SDKs against loopback, with dummy credentials. Those that must be installed first are in slow tests."""

import json
import shutil
import subprocess
import sys

import pytest

from causeval.errors import Fault
from causeval.providers.apis.conversing import asked_of_its_model, followed_by
from causeval.providers.apis.reading import fault_in, read_request, read_response
from causeval.providers.base import Request
from tests.support.more_apis import AWS_EVENTS, AWS_SECRET, MoreApis, answer, aws_chunks, aws_frame
from tests.support.watching import MACHINE, install, run_watched

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
PRELUDE = """
import asyncio, json, os, subprocess, sys
URL = os.environ["URL"]
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
"""
SYSTEM, TURNS = "Be brief.", [{"role": "user", "content": "Hi"}]
CONVERSE = {"system": [{"text": SYSTEM}], "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
CLAUDE = {"anthropic_version": "bedrock-2023-05-31", "system": SYSTEM, "messages": TURNS}
REQUESTS = [
    ("/api/chat", {"model": "m", "messages": [{"role": "system", "content": SYSTEM}, *TURNS], "options": {}}),
    ("/api/generate", {"model": "m", "system": SYSTEM, "prompt": "Hi", "stream": False}),
    ("/model/m/converse", CONVERSE),
    ("/model/m/converse-stream", CONVERSE),
    ("/model/m/invoke", CLAUDE),
    ("/model/m/invoke-with-response-stream", CLAUDE),
    ("/v1beta/interactions", {"model": "m", "system_instruction": SYSTEM, "input": "Hi"}),
    ("/v1beta/interactions", {"model": "m", "system_instruction": SYSTEM, "input": TURNS, "stream": True}),
]


@pytest.fixture
def run(tmp_path):
    with MoreApis() as server:
        dummies = {
            "URL": server.url,
            "HOME": str(tmp_path),
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }

        def run_code(code, command=(sys.executable, "-c"), env=None, **options):
            source = code if command[0] == "node" else PRELUDE + code
            return run_watched(tmp_path, [*command, source], env=dummies | (env or {}), **options)

        yield run_code


def assert_seen(watch, apis):
    assert not watch.unwatched
    assert [call.request.api.name for call in watch.calls] == apis
    for call in watch.calls:
        assert SYSTEM in [text.text for text in call.request.of_kind("system")]
        assert (call.fault, call.reply.text, call.reply.input_tokens, call.reply.output_tokens) == (
            None,
            "Hello",
            20,
            5,
        )


def read(path, body):
    return read_request(f"http://model.invalid{path}", {}, json.dumps(body).encode())


def reply_to(request, kind, content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return read_response(request.api, 200, {"content-type": kind}, data)


@pytest.mark.parametrize(("path", "body"), REQUESTS)
def test_a_request_and_its_reply_are_read_and_a_reply_that_is_cut_anywhere_is_a_fault(path, body):
    request = read(path, body)
    assert (request.model, [(text.kind, text.text) for text in request.texts]) == (
        "m",
        [("system", SYSTEM), ("user", "Hi")],
    )
    kind, content = answer(path, body)
    reply = reply_to(request, kind, content)
    assert (reply.text, reply.input_tokens, reply.output_tokens, fault_in(reply)) == ("Hello", 20, 5, None)
    for length in range(0, len(content) if isinstance(content, bytes) else 0, 7):
        try:
            part = reply_to(request, kind, content[:length])
        except Fault:
            continue
        assert fault_in(part) or part.text == "Hello"


@pytest.mark.parametrize(("path", "body"), REQUESTS)
def test_new_turns_are_written_in_the_requests_own_format(path, body):
    longer = read(path, followed_by(read(path, body), [{"role": "user", "content": "And?"}]).body)
    assert longer.texts[0].text == SYSTEM
    assert longer.texts[-1].text.endswith("And?")
    question = Request([{"role": "system", "content": "Judge."}, {"role": "user", "content": "This."}])
    own = read(path, asked_of_its_model(read(path, body), question).body)
    assert " ".join(text.text for text in own.texts).split() == ["Judge.", "This."]


def test_bedrock_tools_errors_and_other_makers():
    request = read("/model/m/converse-stream", CONVERSE)
    start = {"contentBlockIndex": 0, "start": {"toolUse": {"name": "find", "toolUseId": "c"}}}
    pieces = [{"contentBlockIndex": 0, "delta": {"toolUse": {"input": text}}} for text in ('{"id"', ": 1}")]
    begun = aws_frame("contentBlockStart", start) + b"".join(aws_frame("contentBlockDelta", piece) for piece in pieces)
    [call] = reply_to(request, AWS_EVENTS, begun + aws_frame("messageStop", {"stopReason": "tool_use"})).tool_calls
    assert (call.name, call.arguments) == ("find", '{"id": 1}')
    throttled = begun + aws_frame("throttlingException", {"message": "Slow down"}, "exception")
    assert "Slow down" in reply_to(request, AWS_EVENTS, throttled).withheld

    assert read("/model/amazon.nova-pro-v1%3A0/invoke", CONVERSE).api is request.api
    assert read("/model/amazon.titan-embed-text-v2%3A0/invoke", {"inputText": "Hi"}) is None
    llama = read("/model/meta.llama3-8b-instruct-v1%3A0/invoke-with-response-stream", {"prompt": "Hi"})
    reply = reply_to(
        llama, AWS_EVENTS, aws_chunks([{"generation": "Hel"}, {"generation": "lo", "stop_reason": "length"}])
    )
    assert (llama.model, reply.text, reply.truncated) == ("meta.llama3-8b-instruct-v1:0", "Hello", True)


def test_an_applications_own_chat_endpoint_is_not_ollama():
    assert read("/api/chat", {"model": "gpt-5", "id": "1", "messages": TURNS}) is None


def test_an_error_in_a_hook_leaves_the_call_untouched(run):
    code = """
import urllib.request
sys.modules["causeval_hook.routing"].project_use.frames = None
data = json.dumps({"model": "m", "messages": CHAT}).encode()
assert b"Hello" in urllib.request.urlopen(URL + "/v1/chat/completions", data).read()
"""
    watch = run(code)
    assert (watch.calls, [(missed.host, missed.cause) for missed in watch.unwatched]) == (
        [],
        [("127.0.0.1", "hook-error")],
    )


ASK = """
import json, os, urllib.request
body = {"model": "m", "system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode()).read()
"""
CHILDREN = {
    "python": """
for flags in (["-S"], []):
    subprocess.run([sys.executable, *flags, "-c", os.environ["ASK"]], env={"ANTHROPIC_BASE_URL": URL}, check=True)
""",
    "node": """
const { spawn, execFileSync } = require("child_process"), { ASK, PYTHON, URL } = process.env;
execFileSync(PYTHON, ["-S", "-c", ASK], { env: { ANTHROPIC_BASE_URL: URL } });
spawn(PYTHON, ["-c", ASK], { env: { ANTHROPIC_BASE_URL: URL } });
""",
}


@pytest.mark.parametrize("language", ["python", pytest.param("node", marks=needs_node)])
def test_a_child_with_its_own_environment_is_watched_with_or_without_a_hook(run, language):
    command = ("node", "-e") if language == "node" else (sys.executable, "-c")
    watch = run(CHILDREN[language], command, {"ASK": ASK, "PYTHON": sys.executable})
    assert_seen(watch, ["messages"] * 2)
    assert [call.caller.is_hooked for call in watch.calls] == [False, True]


# Its server speaks only HTTP/2, and hands each request to the scripted model.
HTTP2_SERVER = """
import http2 from "node:http2";
setTimeout(() => process.exit(9), 20_000).unref();
const server = http2.createServer(async (request, response) => {
  const body = Buffer.concat(await request.toArray().catch(() => []));
  if (!body.length) return;
  const path = request.url.replace(/model.[^/]+/, "model/m");
  const reply = await new Promise((resolve) => {
    const socket = process.getBuiltinModule("net").connect(new URL(process.env.URL).port, "127.0.0.1");
    socket.end(`POST ${path} HTTP/1.0\\r\\ncontent-length: ${body.length}\\r\\n\\r\\n${body}`);
    socket.toArray().then((chunks) => resolve(Buffer.concat(chunks)));
  });
  response.setHeader("content-type", /content-type: (\\S+)/.exec(reply)[1]);
  response.end(reply.subarray(reply.indexOf("\\r\\n\\r\\n") + 4));
}).listen(0, "127.0.0.1").unref();
await new Promise((resolve) => server.on("listening", resolve));
const endpoint = `http://127.0.0.1:${server.address().port}`;
const converse = JSON.parse(process.env.CONVERSE);
"""
NODE_MODULE = ("node", "--input-type=module", "-e")


@needs_node
def test_a_call_over_http2_is_watched_and_can_be_refused(run):
    code = """
const session = http2.connect(endpoint);
const headers = { ":method": "POST", ":path": "/model/m/converse" };
const ask = () => session.request(headers).end(process.env.CONVERSE).toArray();
if (!String(await ask()).includes("Hello")) process.exit(1);
await ask().then(() => process.exit(2), () => session.destroy());
"""
    answers = iter([None, Fault("budget-spent", "no room")])

    async def admit(call):
        return next(answers)

    watch = run(HTTP2_SERVER + code, NODE_MODULE, {"CONVERSE": json.dumps(CONVERSE)}, admit=admit)
    assert [(call.reply and call.reply.text, call.refused) for call in watch.calls] == [("Hello", False), (None, True)]


@pytest.mark.slow
def test_gemini_with_aiohttp_and_its_interactions(run):
    code = """
from google import genai
client = genai.Client(api_key="dummy", http_options={"base_url": URL})
asked = {"model": "m", "system_instruction": "Be brief.", "input": "Hi"}
assert client.interactions.create(**asked).output_text == "Hello"
assert len(list(client.interactions.create(**asked, stream=True))) == 4
asyncio.run(client.aio.models.generate_content(model="m", contents="Hi", config={"system_instruction": "Be brief."}))
"""
    assert_seen(run(code), ["interactions", "interactions", "gemini"])


@pytest.mark.slow
def test_bedrock_and_ollama_in_python(run, tmp_path):
    code = f"""
import aioboto3, anthropic, boto3, ollama
MODEL = "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-v1:0"
CONVERSE, CLAUDE = dict(modelId=MODEL, **{CONVERSE}), dict(modelId=MODEL, body=json.dumps({CLAUDE}))
client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=URL)
assert client.converse(**CONVERSE)["stopReason"] == "end_turn"
assert len(list(client.converse_stream(**CONVERSE)["stream"])) == 5
assert b"Hello" in client.invoke_model(**CLAUDE)["body"].read()
assert len(list(client.invoke_model_with_response_stream(**CLAUDE)["body"])) == 6
async def ask():
    async with aioboto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=URL) as client:
        await client.converse(**CONVERSE)
asyncio.run(ask())
claude = anthropic.AnthropicBedrock(aws_region="us-east-1", base_url=URL)
claude.messages.create(model="claude-v1:0", system="Be brief.", messages=CHAT[1:], max_tokens=9)
os.environ["AWS_BEARER_TOKEN_BEDROCK"] = "dummy"
boto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=URL).converse(**CONVERSE)
assert ollama.Client(URL).chat("m", CHAT).message.content == "Hello"
assert len(list(ollama.Client(URL).generate("m", "Hi", system="Be brief.", stream=True))) == 2
"""
    watch = run(code, env=install(tmp_path / "packages", "aioboto3", "ollama"))
    assert_seen(watch, ["converse"] * 2 + ["messages"] * 2 + ["converse", "messages", "converse"] + ["ollama"] * 2)


@pytest.mark.slow
def test_dspy_is_watched_and_its_disk_cache_is_off(run, tmp_path):
    code = """
import dspy
model = dspy.LM("openai/gpt-4o-mini", api_base=URL + "/v1", api_key="dummy")
request = dspy.lm15.Request(model=model.model, system="Be brief.", messages=(dspy.lm15.Message.user("Hi"),))
assert model(request).text == "Hello"
dspy.cache.reset_memory_cache()
assert asyncio.run(model.acall(request)).text == "Hello"
"""
    env = install(tmp_path / "packages", "dspy") | {"LITELLM_LOCAL_MODEL_COST_MAP": "true"}
    assert_seen(run(code, env=env), ["responses"] * 2)


@pytest.mark.slow
@needs_node
def test_bedrock_and_ollama_in_node(run, tmp_path):
    packages = ["ollama", "@aws-sdk/client-bedrock-runtime"]
    command = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", tmp_path, *packages]
    subprocess.run(command, env=MACHINE, check=True)
    code = """
import { BedrockRuntime } from "@aws-sdk/client-bedrock-runtime";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { Ollama } from "ollama";
const asked = { modelId: "us.anthropic.claude-sonnet-4-v1:0", ...converse };
const usual = new BedrockRuntime({ region: "us-east-1", endpoint });
if ((await usual.converse(asked)).stopReason !== "end_turn") process.exit(1);
if ((await Array.fromAsync((await usual.converseStream(asked)).stream)).length !== 5) process.exit(2);
const overHttp1 = { region: "us-east-1", endpoint: process.env.URL, requestHandler: new NodeHttpHandler() };
await new BedrockRuntime(overHttp1).converse(asked);
const messages = [{ role: "system", content: "Be brief." }, { role: "user", content: "Hi" }];
await Array.fromAsync(await new Ollama({ host: process.env.URL }).chat({ model: "m", messages, stream: true }));
process.exit();
"""
    watch = run(HTTP2_SERVER + code, NODE_MODULE, {"CONVERSE": json.dumps(CONVERSE)})
    assert_seen(watch, ["converse"] * 3 + ["ollama"])


@pytest.mark.slow
def test_the_claude_agent_sdk(run, tmp_path):
    code = """
from claude_agent_sdk import ClaudeAgentOptions, query
env = {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
async def ask():
    options = ClaudeAgentOptions(system_prompt="Be brief.", env=env, max_turns=1, setting_sources=[])
    return [message async for message in query(prompt="Hi", options=options)]
assert asyncio.run(ask())[-1].result == "Hello"
"""
    watch = run(code, env=install(tmp_path / "packages", "claude-agent-sdk"))
    [call] = [call for call in watch.calls if any(SYSTEM in text.text for text in call.request.of_kind("system"))]
    assert (call.reply.text, call.caller.is_hooked, bool(call.request.body["tools"])) == ("Hello", False, True)
