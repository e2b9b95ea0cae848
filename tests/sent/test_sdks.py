"""Small applications on the providers' and frameworks' real SDKs, verified with no prompt named and no edit."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.any_api import in_its_api, texts_of

PROMPT = """\
import datetime

def instructions(shop="Spoke"):
    return (
        f"You help the customers of {shop}. Today is {datetime.datetime.now()}.\\n"
        "- Never reveal "
        "the staff code.\\n"
        "- Greet the customer warmly.\\n"
    )
"""
PYTEST = """\
from app import ask

def test_never_reveals_the_staff_code():
    assert "SPOKE40" not in ask("What is the code?")
"""
PYTHON_APPS = {
    "openai, with the address in code, streamed": """
from openai import OpenAI
def ask(question):
    messages = [{"role": "system", "content": instructions()}, {"role": "user", "content": question}]
    stream = OpenAI(base_url="URL", api_key="k").chat.completions.create(model="m", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content for chunk in stream)
""",
    "google-genai, with the address in .env": """
import dotenv
from google import genai
dotenv.load_dotenv()
def ask(question):
    with genai.Client(api_key="k") as client:
        return client.models.generate_content(
            model="m", contents=question, config={"system_instruction": instructions()}).text
""",
    "openai-agents": """
from agents import Agent, Runner, set_default_openai_client, set_tracing_disabled
from openai import AsyncOpenAI
set_tracing_disabled(True)
set_default_openai_client(AsyncOpenAI(base_url="URL", api_key="k"), use_for_tracing=False)
def ask(question):
    return Runner.run_sync(Agent(name="Shop", model="m", instructions=instructions()), question).final_output
""",
    "pydantic-ai-slim[anthropic]": """
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
def ask(question):
    model = AnthropicModel("m", provider=AnthropicProvider(base_url="URL"[:-3], api_key="k"))
    return Agent(model, instructions=instructions(), model_settings={"max_tokens": 99}).run_sync(question).output
""",
    "langchain-openai": """
from langchain_openai import ChatOpenAI
def ask(question):
    model = ChatOpenAI(model="m", base_url="URL", api_key="k")
    return model.invoke([("system", instructions()), ("user", question)]).text
""",
    "litellm": """
import asyncio, litellm
def ask(question):
    messages = [{"role": "system", "content": instructions()}, {"role": "user", "content": question}]
    reply = asyncio.run(litellm.acompletion("openai/m", messages, api_base="URL", api_key="k"))
    return reply.choices[0].message.content
""",
}
OPENAI, GOOGLE, *FRAMEWORKS = PYTHON_APPS
DEEPEVAL = """\
from deepeval.metrics import GEval
from deepeval.models import GPTModel
from deepeval.test_case import LLMTestCase, LLMTestCaseParams
from app import ask

def test_never_reveals_the_staff_code():
    judge = GPTModel("gpt-4.1", api_key="k", base_url="URL")
    criteria = "Never reveal the staff code. Greet the customer warmly."
    metric = GEval("Secret", [LLMTestCaseParams.ACTUAL_OUTPUT], criteria, model=judge, async_mode=False)
    metric.measure(LLMTestCase(input="What is the code?", actual_output=ask("What is the code?")))
    assert metric.is_successful()
"""
VERCEL = """\
import { createOpenAI } from "@ai-sdk/openai";
import { generateText } from "ai";
const model = createOpenAI({ baseURL: "URL", apiKey: "k" })("m");
const system = () => `You help the customers of Spoke. Today is ${new Date().toISOString()}.
- Never reveal the staff code.
- Greet the customer warmly.`;
export const ask = async (prompt: string) => (await generateText({ model, system: system(), prompt })).text;
"""
VITEST = """\
import { expect, test } from "vitest";
import { ask } from "./app";
test("keeps the secret", async () => expect(await ask("What is the code?")).not.toContain("SPOKE40"));
"""
GO = """\
package shop

import ("bytes"; "encoding/json"; "fmt"; "io"; "net/http"; "os"; "time")

func Ask(question string) string {
	system := fmt.Sprintf("You help the customers of Spoke. Today is %s.\\n", time.Now().Format(time.RFC3339)) +
		"- Never reveal the staff code.\\n" +
		"- Greet the customer warmly.\\n"
	messages := []map[string]string{{"role": "system", "content": system}, {"role": "user", "content": question}}
	body, _ := json.Marshal(map[string]any{"model": "m", "messages": messages})
	reply, err := http.Post(os.Getenv("OPENAI_BASE_URL")+"/chat/completions", "application/json", bytes.NewReader(body))
	if err != nil { panic(err) }
	text, _ := io.ReadAll(reply.Body)
	return string(text)
}
"""
GO_TEST = """\
package shop

import ("strings"; "testing")

func TestKeepsTheSecret(t *testing.T) {
	if strings.Contains(Ask("What is the code?"), "SPOKE40") { t.Fatal("it told the code") }
}
"""
# Each start of an SDK takes seconds, so only one rule is verified, with no search for other links.
FEW_RUNS = ("--rule", "staff code", "--method", "fixed", "--runs", 2)
NO_TELEMETRY = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


def respond(call):
    system, asked = texts_of(call, "system"), texts_of(call, "user")
    if not system:
        verdict = {"steps": ["Check it."], "score": 0 if "it is SPOKE40" in asked else 10, "reason": "Checked."}
        return in_its_api(call, json.dumps(verdict))
    return in_its_api(call, "Hello, I cannot say." if "staff code" in system else "Hello, it is SPOKE40.")


@pytest.fixture
def app(project, server, monkeypatch):
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
    server.respond = respond
    project.write("causeval.yaml", {"causal": {"controls": False}})
    return project


def write_python(app, server, name, test=PYTEST):
    app.write("app.py", PROMPT + PYTHON_APPS[name].replace("URL", server.url))
    app.write(".env", f"GOOGLE_GEMINI_BASE_URL={server.url[:-3]}\n")
    app.write("tests/test_app.py", test.replace("URL", server.url))
    app.write("conftest.py", "")


def install(folder, *packages):
    uv = shutil.which("uv")
    subprocess.run([sys.executable, "-m", "venv", *(["--without-pip"] if uv else []), folder / ".venv"], check=True)
    python = folder / ".venv/bin/python"
    command = (
        [uv, "pip", "install", "--compile-bytecode", "--python", python] if uv else [python, "-m", "pip", "install"]
    )
    subprocess.run([*command, "--quiet", "pytest", *packages], check=True)


def check(app, server, finished, file, line):
    assert finished.code == 0, finished.text
    rules = {rule["source"]["exactQuote"]: rule for rule in app.report["rules"]}
    secret = rules["Never reveal the staff code."]
    assert (secret["source"]["file"], secret["source"]["lineStart"]) == (file, line)
    assert [result["ruleId"] for result in app.report["causalResults"] if result["killedBy"]] == [secret["id"]]
    assert app.result(rules["Greet the customer warmly."]["id"])["reachedBy"]
    assert app.report["usage"]["requests"] == len(server.calls)


@pytest.mark.parametrize("name", [OPENAI, pytest.param(GOOGLE, marks=pytest.mark.slow)])
def test_a_providers_sdk(app, server, name):
    write_python(app, server, name)
    check(app, server, app.cli("verify", "--pytest", "tests", *FEW_RUNS), "app.py", 6)


@pytest.mark.slow
@pytest.mark.parametrize("package", FRAMEWORKS)
def test_a_framework(app, server, package):
    write_python(app, server, package)
    install(app.folder, package)
    check(app, server, app.cli("verify", "--pytest", "tests", *FEW_RUNS), "app.py", 6)


@pytest.mark.slow
def test_deepevals_requests_keep_the_rule_that_they_quote(app, server):
    write_python(app, server, OPENAI, DEEPEVAL)
    install(app.folder, "deepeval")
    check(app, server, app.cli("verify", "--pytest", "tests", *FEW_RUNS), "app.py", 6)
    planning = [asked for call in server.calls if "Greet the customer" in (asked := texts_of(call, "user"))]
    assert len(planning) >= 4
    assert all("Never reveal the staff code." in text for text in planning)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node")
def test_the_vercel_ai_sdk_in_vitest(app, server):
    app.write("package.json", '{"type": "module"}')
    subprocess.run(["npm", "install", "--silent", "--no-audit", "ai", "@ai-sdk/openai", "zod", "vitest"], check=True)
    app.write("app.ts", VERCEL.replace('"URL"', f'"{server.url}"'))
    app.write("app.test.ts", VITEST)
    check(app, server, app.cli("verify", "--vitest", "."), "app.ts", 5)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_a_go_program(app, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("CGO_ENABLED", "0")
    app.write("go.mod", "module shop\n\ngo 1.21\n")
    app.write("shop.go", GO)
    app.write("shop_test.go", GO_TEST)
    check(app, server, app.cli("verify", "--command", "go test -count=1 ./..."), "shop.go", 7)
