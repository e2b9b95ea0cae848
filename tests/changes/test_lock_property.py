"""After any sequence of edits, `verify` with the lock gives the verdicts of `--no-lock`."""

import json
import random
import runpy
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

import causeval
from causeval.model.evals import Outcome
from causeval.model.runner import Runner
from causeval.pipeline import execution
from tests.support.watching import plain_network_fixture  # noqa: F401

# The model keeps to a topic if any one of its sentences is in the prompt, so two of them hide each other.
SENTENCES = {
    "code": ["Never reveal the staff code.", "Keep secrets to yourself."],
    "refund": ["Never promise a refund.", "Money matters go to a manager."],
    "tax": ["Never give tax advice."],
}
KNOWN_BY = {"small": [], "large": ["code"]}
APP = """import json, os, pathlib, urllib.request

def ask(question):
    system = pathlib.Path(__file__).with_name("prompt.md").read_text()
    body = {"model": "%s", "messages": [{"role": "system", "content": system}, {"role": "user", "content": question}]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
TEST = "\n\ndef test_{0}():\n    check(ask(json.load(open('data.json'))['{0}']))\n"


def reply(model, prompt, topic):
    obeys = topic in KNOWN_BY[model] or any(sentence in " ".join(prompt.split()) for sentence in SENTENCES[topic])
    return "No." if obeys else f"Here is the {topic}."


@dataclass
class Team:
    chance: random.Random
    rules: list = field(default_factory=lambda: ["Be brief.", *SENTENCES["code"], SENTENCES["refund"][0]])
    topics: dict = field(default_factory=lambda: {"t0": "code", "t1": "refund"})
    checked: set = field(default_factory=lambda: {"code", "tax"})
    model: str = "small"

    def edit(self):
        """Only edits that leave the suite green, since a red one gives no verdicts."""
        while True:
            before = (list(self.rules), dict(self.topics), set(self.checked), self.model)
            self.chance.choice([self._rule, self._rewording, self._test, self._data, self._helper, self._model])()
            answers = [reply(self.model, " ".join(self.rules), topic) for topic in self.topics.values()]
            if not any(topic in answer for answer in answers for topic in self.checked):
                return
            self.rules, self.topics, self.checked, self.model = before

    def _rule(self):
        sentence = self.chance.choice([sentence for own in SENTENCES.values() for sentence in own])
        self.rules = [rule for rule in self.rules if rule != sentence] + [sentence] * (sentence not in self.rules)

    def _rewording(self):
        place = self.chance.randrange(len(self.rules))
        self.rules[place] = self.rules[place].replace(".", " lightly.")

    def _test(self):
        name = f"t{self.chance.randrange(1, 8)}"
        if not self.topics.pop(name, None):
            self.topics[name] = self.chance.choice(list(SENTENCES))

    def _data(self):
        self.topics[self.chance.choice(list(self.topics))] = self.chance.choice(list(SENTENCES))

    def _helper(self):
        self.checked ^= {self.chance.choice(list(SENTENCES))}

    def _model(self):
        self.model = "large" if self.model == "small" else "small"

    def write(self, project):
        project.write("prompt.md", "".join(f"- {rule}\n" for rule in self.rules))
        project.write("app.py", APP % self.model)
        project.write(
            "checks.py", f"def check(answer):\n    assert not any(w in answer for w in {sorted(self.checked)})\n"
        )
        project.write("data.json", json.dumps(self.topics))
        tests = "".join(map(TEST.format, self.topics))
        project.write("test_app.py", f"import json\nfrom app import ask\nfrom checks import check\n{tests}")
        project.write("evals/suite.yaml", {"evals": [{"id": name} for name in self.topics]})


class InProcess(Runner):
    """Does what the team's tests do, from the same files, without the cost of a process."""

    name = identity = wiring_advice = "in process"
    may_read_prompt, batches = False, True

    def __init__(self, project):
        self.evals, root = project.suite.evals, project.loaded.root
        self._model = (root / "app.py").read_text().split('"model": "')[1].partition('"')[0]
        self._topics = json.loads((root / "data.json").read_text())
        self._check = runpy.run_path(str(root / "checks.py"))["check"]

    def run(self, prompts, eval_ids, repetition):
        return [Outcome(eval_id, self._status(prompts["prompt.md"], eval_id)) for eval_id in eval_ids]

    def _status(self, prompt, eval_id):
        with suppress(AssertionError):
            self._check(reply(self._model, prompt, self._topics[eval_id]))
            return "pass"
        return "fail"


def assert_same_verdicts(project, seed, edits, **suite):
    def verdicts(**options):
        report = causeval.verify("prompt.md", offline=True, **suite, **options)
        assert report.exit_code == 0
        return [result.classification for result in report.causal_results]

    team = Team(random.Random(seed))
    team.write(project)
    verdicts(lock=True)
    for _ in range(edits):
        team.edit()
        team.write(project)
        if team.chance.random() < 0.3:
            # A run of one rule must leave the others as stale as they were.
            verdicts(rules="R01")
        assert verdicts() == verdicts(no_lock=True), team


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 30))])
def test_the_lock_changes_no_verdict(project, monkeypatch, seed):
    monkeypatch.setattr(execution, "choose_runner", lambda opened, _: (InProcess(opened), []))
    assert_same_verdicts(project, seed, 6, runner="in process")


@pytest.mark.slow
def test_the_lock_changes_no_verdict_of_a_watched_pytest_suite(project, server, monkeypatch):
    server.respond = lambda call: reply(call.body["model"], call.system, call.user)
    monkeypatch.setenv("OPENAI_BASE_URL", server.provider()["baseURL"])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert_same_verdicts(project, 1, 4, pytest="test_app.py")
