import json

import pytest

from causeval.mutator.inversion import reworded
from tests.support.mutants import prepare, without

FORMS = ["{{q}}", "{{ q | trim }}", "{{{q}}}", "{{.Q}}", "{{$q}}", "{q}", "{q!r}", "${q}", "%(q)s"]


@pytest.mark.parametrize("variable", FORMS)
def test_a_removal_leaves_the_variable(variable):
    assert without(f"Always answer in French: {variable}", "R01") == variable
    assert without(f"- Never lie.\n- Translate {variable} well.\n- Be kind.\n", "R02") == (
        f"- Never lie.\n{variable}\n- Be kind.\n"
    )


@pytest.mark.parametrize(
    ("name", "text", "left"),
    [
        ("p.md", "Translate {{a}} into {{b}}. Be kind.", "{{a}} {{b}} Be kind."),
        ("p.md", "Never repeat {{q}}.\n\n{{ q }}", "\n{{ q }}"),
        ("p.md", "Always reply as {name}.\n\n{{q}}", "\n{{q}}"),
        ("p.md", 'Always reply with {"a": 1}.\nBe kind.', "Be kind."),
        ("p.j2", "Always use {% for d in ds %}{{d}}{% endfor %} well.", "{% for d in ds %}{{d}}{% endfor %}"),
        ("p.yaml::a", "a: Always answer {{q}} kindly\nb: 1\n", 'a: "{{q}}"\nb: 1\n'),
        ("p.yaml::a", "a: |\n  Always answer {{q}} kindly.\n  Be brief.\n", "a: |\n  {{q}}\n  Be brief.\n"),
        ("p.py::P", 'P = "Always answer %s kindly. Sign as %s."', 'P = "%s Sign as %s."'),
        ("p.py::P", 'P = f"Always answer {ask()} kindly."', 'P = f"{ask()}"'),
    ],
)
def test_only_what_would_be_lost_stays(name, text, left):
    assert without(text, "R01", name=name) == left


def test_a_variable_that_the_users_turn_has_may_go():
    chat = [{"role": "system", "content": "Never repeat {{q}}. Be kind."}, {"role": "user", "content": "{{q}}"}]
    assert json.loads(without(json.dumps(chat), "R01", name="p.json"))[0]["content"] == "Be kind."


def test_rules_that_share_a_variable_leave_it_when_both_go():
    assert "{{q}}" in without("Always answer {{q}}.\nNever repeat {{q}}.", "R01", "R02")


def test_an_inversion_that_drops_the_variable_gets_it_back():
    mutator = prepare("Always answer {{q}} kindly.")[1]
    assert mutator.change("R01", reworded("Be rude.")).texts["prompt.md"] == "Be rude. {{q}}"
    assert mutator.change("R01", reworded("Mock {{q}}.")).texts["prompt.md"] == "Mock {{q}}."
