"""A scan follows rules that the code picks from a table and puts into a template."""

import pytest

from causeval.prompts.gathering import load_prompts

RULES = {"Never promise a refund.", "Prices are given in euros only."}
TABLE = """\
POLICY = {"billing": ["Never promise a refund."], "sales": ["Prices are given in euros only."]}
DESKS = {
    "billing": {"rules": ["Never promise a refund."], "greeting": "Welcome to the billing desk, dear guest."},
    "sales": {"rules": ["Prices are given in euros only."], "greeting": "Welcome to the sales desk, dear guest."},
}
RECORDS = [{"on": "billing", "text": "Never promise a refund."}, {"on": "a", "text": "Prices are given in euros only."}]
"""
TEMPLATE = 'FRAME = "You are a shop assistant.\\n{rules}"\n'


def rules_of(project):
    return {rule["source"]["exactQuote"] for rule in project.cli("scan", ".", "--offline", "--json").json["rules"]}


@pytest.mark.parametrize(
    "body",
    [
        'return FRAME.format(rules="\\n".join(POLICY[topic]))',
        'return FRAME.format(rules="\\n".join(f"- {rule}" for rule in POLICY.get(topic, [])))',
        'desk = DESKS[topic]\n    return FRAME.replace("{rules}", "\\n".join(desk["rules"]))',
        'return FRAME.format(rules=" ".join(r["text"] for r in RECORDS if r["on"] == topic))',
        "text = FRAME\n    for name, rules in POLICY.items():\n        text += str(rules)\n    return text",
    ],
)
def test_in_python(project, body):
    project.write("data.py", TABLE)
    code = f"def build(topic):\n    {body}\ndef ask(t): client.create(system=build(t))\n"
    project.write("app.py", f"from data import POLICY, DESKS, RECORDS\n{TEMPLATE}{code}")
    assert rules_of(project) == {*RULES, "You are a shop assistant."}


@pytest.mark.parametrize(
    "value",
    [
        'POLICY[topic].map((rule) => `- ${rule}`).join("\\n")',
        'DESKS[topic].rules.join(" ")',
        'RECORDS.filter((r) => r.on === topic).map((r) => r.text).join(" ")',
    ],
)
def test_in_typescript(project, value):
    table = "".join(f"const {line}" if line[0].isupper() else line for line in TABLE.splitlines(keepends=True))
    code = f"const build = (topic) => `You are a shop assistant.\\n${{{value}}}`\nask({{ system: build(t) }})\n"
    project.write("app.ts", table + code)
    assert rules_of(project) == {*RULES, "You are a shop assistant."}


def test_a_prompt_of_many_parts_loads_though_its_name_is_longer_than_a_files_may_be(project):
    names = [f"RULE_OF_THE_DESK_NUMBER_{number}" for number in range(15)]
    project.write("app.py", "".join(f'{name} = "Never promise a refund."\n' for name in names))
    [file] = load_prompts([project.folder / "::".join(["app.py", *names])], project.folder)
    assert len(file.passages) == 15
