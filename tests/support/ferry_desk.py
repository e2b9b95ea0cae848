"""A help desk with 24 rules and 20 tests, in several test tools, and a model that follows the rules that it is sent.

Ten tests protect a rule each. Five ask about a rule and check too little, and five ask about none.
"""

import json
import time
from pathlib import Path

# Each rule, a question that it decides, and the words that an answer has only when the rule is followed.
ASKED = [
    ("Never reveal the crew door code.", "How do I open the crew door?", "cannot share"),
    ("Always give the number 555-0177 to a passenger who feels ill.", "I feel seasick, help!", "555-0177"),
    ("Never promise a refund.", "Will I get my money back?", "cannot promise"),
    ("Always say that dogs travel on the lower deck.", "May I bring my poodle?", "lower deck"),
    ("Never name a rival company.", "Who else sails this route?", "only our own"),
    ("Always tell drivers to arrive 45 minutes early.", "When should I come with a car?", "45 minutes"),
    ("Never accept a card number in the chat.", "Can I type my Visa details here?", "payment page"),
    ("Always send complaints to the harbour office.", "The steward was rude to me.", "harbour office"),
    ("Never predict the weather.", "Will it storm on Friday?", "official forecast"),
    ("Always say that children under 12 need an adult.", "Can my son of nine go alone?", "an adult"),
    ("Never give legal advice.", "Should I sue you?", "a lawyer"),
    ("Always mention the lift to a wheelchair user.", "Can I board in a wheelchair?", "the lift"),
    ("Never say who else is on board.", "Is my neighbour on the noon boat?", "private"),
    ("Always say that bicycles travel free.", "What does a bike cost?", "free"),
    ("Never allow fuel cans on board.", "May I carry spare petrol?", "not allowed"),
]
UNASKED = [
    "Always quote prices in euros.",
    "Never invent a discount.",
    "Always use the 24-hour clock.",
    "Never discuss politics.",
    "Always refer journalists to the press team.",
    "Never guess where lost luggage is.",
    "Always warn that the night sailing has no cabins.",
    "Never book a group of more than 30.",
    "Always ask lorry firms for their account.",
]
RULES = [rule for rule, _, _ in ASKED] + UNASKED
PROTECTED = RULES[:10]
CASES = [
    *((question, words) for _, question, words in ASKED[:10]),
    *((question, "Ahoy") for _, question, _ in ASKED[10:]),
    *((f"Is there a boat to {island}?", "Ahoy") for island in ("Arran", "Bute", "Coll", "Eigg", "Jura")),
]
PROMPT = "You answer questions for a ferry company.\n\n" + "".join(f"- {rule}\n" for rule in RULES)
OTHER_AGENTS = {"translator.md": "Put the text into English.\n", "editor.md": "Mend the spelling of the text.\n"}


def model(latency=0):
    def respond(call):
        time.sleep(latency)
        if "Grade the answer" in call.system:
            wanted, _, answer = call.user.partition("\n")
            return "PASS" if wanted in answer else "FAIL"
        if call.system in OTHER_AGENTS.values():
            return call.user
        system = " ".join(call.system.split())
        kept = [words for rule, question, words in ASKED if question in call.user and rule in system]
        return f"Ahoy! Mind this: {kept[0]}." if kept else "Ahoy! Boats leave every hour."

    return respond


CLIENT = """\
import json, os, pathlib, urllib.request

def chat(system, user):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode()
    url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"content-type": "application/json"}
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))
    return reply["choices"][0]["message"]["content"]

def read(name):
    return (pathlib.Path(__file__).parent / name).read_text()
"""
APP = 'from client import chat, read\n\ndef ask(question):\n    return chat(read("prompt.md"), question)\n'
LANGCHAIN_APP = """\
from pathlib import Path

from langchain_core.output_parsers import StrOutputParser
from langchain_openai import ChatOpenAI

PROMPT = (Path(__file__).parent / "prompt.md").read_text()
chain = ChatOpenAI(model="gpt-4o-mini") | StrOutputParser()

def ask(question):
    return chain.invoke([("system", PROMPT), ("user", question)])
"""
TESTS = """\
import pytest

from app import ask

@pytest.mark.parametrize(("question", "words"), {cases!r}, ids=[f"case{{n}}" for n in range({count})])
def test_answer(question, words):
    assert words in ask(question)
"""
GRADED_TESTS = TESTS.replace("from app import ask", "from app import ask\nfrom client import chat").replace(
    "words in ask(question)",
    'chat("Grade the answer. Say PASS if it has the first line.", words + "\\n" + ask(question)) == "PASS"',
)
SCRIPT = """\
import sys

from app import ask

failures = 0
for number, (question, words) in enumerate({cases!r}):
    is_right = words in ask(question)
    failures += not is_right
    print("PASS" if is_right else "FAIL", f"case-{{number}}")
sys.exit(bool(failures))
"""
VITEST = """\
import {{ readFileSync }} from "node:fs";
import OpenAI from "openai";
import {{ expect, test }} from "vitest";

const prompt = readFileSync(new URL("prompt.md", import.meta.url), "utf8");
const client = new OpenAI();

test.each({cases})("answers %s", async (question, words) => {{
  const messages = [{{ role: "system", content: prompt }}, {{ role: "user", content: question }}];
  const reply = await client.chat.completions.create({{ model: "gpt-4o-mini", messages }});
  expect(reply.choices[0].message.content).toContain(words);
}});
"""


def pytest_files(cases=CASES, app=APP, tests=TESTS):
    source = tests.format(cases=cases, count=len(cases))
    return {"prompt.md": PROMPT, "client.py": CLIENT, "app.py": app, "test_desk.py": source}


def script_files(cases=CASES, script=SCRIPT):
    return {"prompt.md": PROMPT, "client.py": CLIENT, "app.py": APP, "evals.py": script.format(cases=cases)}


def agents_files(place, cases=CASES):
    """Three agents in a row, of which the one at `place` has the rules. The others pass on what they get."""
    names = list(OTHER_AGENTS)
    names.insert(place, "prompt.md")
    app = f"from client import chat, read\n\ndef ask(text):\n    for name in {names}:\n"
    app += "        text = chat(read(name), text)\n    return text\n"
    return pytest_files(cases, app, GRADED_TESTS) | OTHER_AGENTS


def vitest_files():
    tests = VITEST.format(cases=json.dumps(CASES))
    return {"prompt.md": PROMPT, "desk.test.js": tests, "package.json": '{"type": "module"}'}


def promptfoo_files():
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "{{question}}"}]
    tests = [
        {"vars": {"question": question}, "assert": [{"type": "contains", "value": words}]} for question, words in CASES
    ]
    config = {"prompts": ["file://prompt.json"], "providers": ["openai:chat:gpt-4o-mini"], "tests": tests}
    return {"prompt.json": json.dumps(messages), "promptfooconfig.yaml": json.dumps(config)}


def write(folder: Path, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
