import json

import jinja2
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from causeval.model.mutant import Refusal
from causeval.model.rules import normalise
from causeval.mutator.boundary import boundary_edits
from causeval.prompts.loading import parse_prompt
from tests.support.mutants import is_subsequence, prepare, without

REMOVALS = {
    "first sentence": ("Be kind. Be brief.\n", "R01", "Be brief.\n"),
    "last sentence": ("Be kind. Be brief.\n", "R02", "Be kind.\n"),
    "middle sentence": ("Be kind. Be fair. Be brief.", "R02", "Be kind. Be brief."),
    "bullet goes too": ("- Be kind.\n- Be brief.\n", "R01", "- Be brief.\n"),
    "bullet stays": ("- Be kind. Be brief.\n", "R01", "- Be brief.\n"),
    "item goes on below": ("- Be kind.\n  Be brief.\n", "R01", "- Be brief.\n"),
    "numbers stay": ("1. Be kind.\n2. Be fair.\n3. Be brief.", "R02", "1. Be kind.\n3. Be brief."),
    "last line, no newline": ("Be kind.\nBe brief.", "R02", "Be kind."),
    "emptied lead-in": ("Be kind.\nIf gold:\n- Waive fees.\nBe brief.\n", "R02", "Be kind.\nBe brief.\n"),
    "needed lead-in": ("If gold:\n- Waive fees.\n- Call them.\n", "R01", "If gold:\n- Call them.\n"),
    "nested lead-ins": ("If gold:\n- If late:\n  - Waive fees.\nBe kind.\n", "R01", "Be kind.\n"),
    "children keep their bullet": (
        "- Be kind.\n- Check the id.\n  - Ask twice.\n",
        "R02",
        "- Be kind.\n- \n  - Ask twice.\n",
    ),
    "both statements": ("Never lie.\nBe kind.\nNever lie.\n", "R01", "Be kind.\n"),
    "crlf and bom": (
        "\ufeff- Be kind.\r\n- Never\r\n  lie.\r\n- Be fair.\n",
        "R02",
        "\ufeff- Be kind.\r\n- Be fair.\n",
    ),
    "inside a tag": ("<rule>Be kind.</rule>\n", "R01", "<rule></rule>\n"),
    "inside a branch": ("{% if a %}Be kind.{% endif %}\n", "R01", "{% if a %}{% endif %}\n"),
    "inside bold": ("**Never lie. Never guess.**\n", "R01", "**Never guess.**\n"),
    "chinese": ("不要撒谎。回答要简短。\n", "R01", "回答要简短。\n"),
}


@pytest.mark.parametrize(("text", "rule_id", "expected"), REMOVALS.values(), ids=REMOVALS)
def test_removal_changes_no_other_byte(text, rule_id, expected):
    assert without(text, rule_id) == expected


def test_a_lead_in_goes_when_all_its_rules_go_together():
    assert without("If gold:\n- Waive fees.\n- Call them.\nBe kind.\n", "R01", "R02") == "Be kind.\n"


def test_removal_in_json_keeps_the_escapes_around_it():
    text = '[{"role": "system", "content": "Say \\"h\\u00e9\\".\\nBe kind.\\nUse a\\/b."}]'
    assert without(text, "R02", name="p.json") == '[{"role": "system", "content": "Say \\"h\\u00e9\\".\\nUse a\\/b."}]'


@pytest.mark.parametrize(("rule_id", "left"), [("R01", "Be brief."), ("R02", "Be kind.")])
def test_removal_in_a_yaml_block_takes_the_line(rule_id, left):
    frame = "- role: system  # note\n  content: |\n{}- role: user\n  content: hi\n"
    text = frame.format("    Be kind.\n    Be brief.\n")
    assert without(text, rule_id, name="p.yaml") == frame.format(f"    {left}\n")


def test_a_removal_that_would_break_a_tag_pair_is_refused():
    with pytest.raises(Refusal, match="tag pair <b>"):
        without("Be kind <b>and warm.\n\nBe brief</b> always.\n", "R01")


def test_the_diff_names_the_real_lines():
    text = "".join(f"- Do task {number}.\n" for number in range(1, 21))
    assert prepare(text)[1].remove("R10").diff == (
        "--- a/prompt.md\n+++ b/prompt.md\n@@ -8,5 +8,4 @@\n"
        " - Do task 8.\n - Do task 9.\n-- Do task 10.\n - Do task 11.\n - Do task 12.\n"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. Refund up to $100.", "1. Refund up to $1000."),
        ("Refund up to $1,500.50 in v2.", "Refund up to $15,005.00 in v2."),
        ("Keep files under 2GB.", "Keep files under 20GB."),
        ("Call it at most once.", "Call it at most 10 times."),
        ("退款不得超过100元。", "退款不得超过1000元。"),
    ],
)
def test_boundary_multiplies_the_one_threshold(text, expected):
    assert prepare(text)[1].change("R01", boundary_edits).texts["prompt.md"] == expected


@pytest.mark.parametrize(
    "text", ["Be kind.", "Wait 5 to 7 days.", "Call 555-0142.", "Allow 0 errors.", "Use {{ a[1] }}."]
)
def test_boundary_refuses_anything_but_one_threshold(text):
    with pytest.raises(Refusal, match="threshold"):
        prepare(text)[1].change("R01", boundary_edits)


LAYOUTS = [
    "{}\n", "{} ", "{}\n\n", "- {}\n", "  * {}\n", "3. {}\n", "\nIf asked:\n- {}\n\n", "\n## Part\n{}\n", "\n> {}\n\n",
    "\n<rule>{}</rule>\n", "\n<a>\n    {}\n</a>\n", "\n{{% if x %}}\n{}\n{{% endif %}}\n", "\n```\ncode\n```\n{}\n",
]  # fmt: skip
WORDINGS = ["Never say w{}.", 'Always write "é{}: x" first.', "Keep w{} short and\n  don't add more.", "不要说{}号。"]
WRAPPERS = {
    "p.md": lambda text: text,
    "crlf.md": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "p.prompty": lambda text: f"---\nname: x\n---\nsystem:\n{text}\nuser:\nhi",
    "p.json": lambda text: json.dumps([{"role": "system", "content": text}]),
    "literal.yaml": lambda text: yaml.dump({"system": text, "z": "end"}, default_style="|", allow_unicode=True),
    "folded.yaml": lambda text: yaml.dump({"system": text, "z": "end"}, default_style=">", allow_unicode=True),
    "double.yaml": lambda text: yaml.dump({"system": text, "z": "end"}, default_style='"', width=30),
    "single.yaml": lambda text: yaml.dump({"system": text, "z": "end"}, default_style="'", allow_unicode=True),
}


@given(
    st.lists(st.tuples(st.sampled_from(LAYOUTS), st.sampled_from(WORDINGS)), min_size=1, max_size=6),
    st.sampled_from(sorted(WRAPPERS)),
)
def test_each_removal_takes_its_rule_and_leaves_the_rest(parts, name):
    sentences = [wording.format(number) for number, (_, wording) in enumerate(parts)]
    prose = "".join(layout.format(sentence) for (layout, _), sentence in zip(parts, sentences, strict=True))
    text = WRAPPERS[name](prose)
    rules, mutator = prepare(text, name)
    for rule in rules:
        mutant = mutator.remove(rule.id).texts[name]
        left = parse_prompt(name, mutant).passages[0].text
        assert is_subsequence(mutant, text)
        assert [normalise(sentence) in normalise(left) for sentence in sentences] == [
            normalise(sentence) not in normalise(rule.quote) for sentence in sentences
        ]
        jinja2.Environment().parse(left)
    assert all(any(normalise(sentence) in normalise(rule.quote) for rule in rules) for sentence in sentences)


PIECES = [*"\n\n\n  \t.:-*#>|\"'`(){}[]<\r。", "```", "<a>", "</a>", "{% if a %}", "{% endif %}"]
PIECES += ["---", "1. ", "Never", "go", "User:"]


@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=60).map("".join))
def test_any_text_gives_exact_quotes_and_mutants_that_only_delete(text):
    rules, mutator = prepare(text)
    for rule in rules:
        assert rule.source.exact_quote in text.replace("\r\n", "\n").replace("\r", "\n")
        try:
            mutant = mutator.remove(rule.id).texts["prompt.md"]
        except Refusal:
            continue
        assert len(mutant) < len(text)
        assert is_subsequence(mutant, text)
