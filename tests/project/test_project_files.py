"""Configs and eval files, as users really write and save them."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from causeval.errors import UsageError
from causeval.model.base import to_json_value
from causeval.project.documents import parse_yaml
from causeval.project.typescript import parse_typescript
from causeval.project.yaml_output import dump_yaml
from tests.support.project import EVALS, PROMPT

EVAL = "evals:\n  - id: a\n    input: hi\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 9))

BAD_FILES = {
    "unknown key": ("causeval.yaml", "prompt: prompt.md\ncausal:\n  runsPerEvel: 3\n", ":3:", '"runsPerEval"'),
    "other case": ("causeval.yaml", "prompt: prompt.md\nanalysis:\n  baseUrl: x\n", ":3:", '"baseURL"'),
    "repeated key": ("causeval.yaml", "prompt: a\nprompt: b\n", ":2:", "repeated"),
    "one run": ("causeval.yaml", "causal:\n  runsPerEval: 1\n", ":2:", "greater than or equal to 2"),
    "unset variable": ("causeval.yaml", "\nprompt: ${NOT_SET}\n", ":2:", "NOT_SET"),
    "not a mapping": ("causeval.yaml", "- a\n", ":1:", "mapping"),
    "tab": ("causeval.yaml", "causal:\n\tmethod: fixed\n", ":2:", "tabs"),
    "misplaced check": ("evals/suite.yaml", EVAL + "    mustContain: [x]\n", ":4:", 'under "expected"'),
    "misspelt check": ("evals/suite.yaml", EVAL + "    expected: {mustContains: [x]}\n", ":4:", '"mustContain"'),
    "empty needle": ("evals/suite.yaml", EVAL + "    expected:\n      mustContain: ['']\n", ":5:", "empty"),
    "colon in text": ("evals/suite.yaml", EVAL + "    tags:\n      - a: b\n", ":5:", "quotes"),
    "no id": ("evals/suite.yaml", "evals:\n  - input: hi\n", ":2:", '"id" is missing'),
    "newer version": ("evals/suite.yaml", "version: 2\nevals: []\n", ":1:", "version"),
    "id in two files": ("evals/z.jsonl", '\n{"id": "leak"}\n', ":2:", "suite.yaml"),
    "broken json": ("evals/z.json", '{"evals": [\n,]}', ":2:", "not valid JSON"),
    "repeated json key": ("evals/z.json", '{"evals": [],\n"evals": []}', ":2:", "repeated"),
    "unknown json key": ("evals/z.json", '{\n\t"evals": [{"id": "x",\n\t"inptu": ""}]}', ":3:", '"input"'),
    "utf-16": ("evals/z.yaml", EVAL.encode("utf-16"), ":1:", "UTF-8"),
    "deep yaml": ("evals/z.yaml", "[" * 101 + "[]" + "]" * 101, ":1:", "100 deep"),
    "deep json": ("evals/z.json", "[" * 5000 + "]" * 5000, ":1:", "100 deep"),
    "alias bomb": ("evals/z.yaml", BOMB, ":7:", "aliases"),
    "huge prompt": ("prompt.md", "Be kind. " * 120_000, ":", "1 MB"),
    "too many evals": ("evals/z.json", json.dumps({"evals": [{"id": "x"}] * 20_001}), ":", "20,000"),
}


@pytest.mark.parametrize(("name", "content", "line", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_gives_one_message_with_file_line_and_cause(project, name, content, line, cause):
    project.setup().write(name, content)
    finished = project.cli("scan")
    assert (finished.code, finished.out) == (3, "")
    assert finished.err.startswith(f"Error: {name}{line}")
    assert cause in finished.err


def test_text_fields_keep_what_was_typed(project):
    project.setup().write(
        "evals/suite.yaml",
        "evals:\n- id: 007\n  input: no\n  vars: {zip: 0123, vip: false, n: 3}\n"
        "  expected: {mustContain: [true, 0, 12:30, 1.50, null, 2026-01-01], judge: no, jsonSchema: {minimum: 0.50}}\n",
    )
    [case] = project.cli("scan", "--json").json["evals"]
    assert (case["id"], case["input"], case["vars"]) == ("007", "no", {"zip": "0123", "vip": False, "n": 3})
    assert case["expected"] == {
        "mustContain": ["true", "0", "12:30", "1.50", "null", "2026-01-01"],
        "judge": False,
        "jsonSchema": {"minimum": 0.5},
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("evals/s.YML", yaml.safe_dump({"version": 1, "evals": EVALS})),
        ("evals/deep/s.json", json.dumps({"version": 1, "evals": EVALS}, indent="\t")),
        ("evals/s.jsonl", "\n\n".join(map(json.dumps, EVALS)) + "\n \n"),
    ],
)
def test_every_format_with_bom_and_crlf_gives_the_clean_result(project, name, text):
    clean = project.setup().cli("scan", "--json").json
    (project.folder / "evals/suite.yaml").unlink()
    for file, content in ((name, text), ("prompt.md", PROMPT), ("causeval.yaml", "prompt: prompt.md\n")):
        project.write(file, "\ufeff" + content.replace("\n", "\r\n"))
    messy = project.cli("scan", "--json").json
    assert [messy[key] for key in ("rules", "evals", "mappings")] == [
        clean[key] for key in ("rules", "evals", "mappings")
    ]


def test_anchors_and_merge_keys_work():
    assert parse_yaml("f", "a: &a {x: p, y: q}\nb: {<<: *a, y: r}\n").data["b"] == {"x": "p", "y": "r"}


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(codec="utf-8")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", min_size=1), inner, max_size=3),
    max_leaves=8,
)


@given(json_values)
def test_yaml_round_trips(value):
    assert to_json_value(parse_yaml("f", yaml.safe_dump({"v": value})).data) == {"v": value}


@given(json_values | st.sampled_from(["1e5", "tRuE", "null", "", "a\n b\n\n", " a\nb"]), st.booleans())
def test_the_yaml_that_causeval_writes_reads_back_as_the_same_data(value, uses_blocks):
    assert to_json_value(parse_yaml("f", dump_yaml({"v": value}, uses_blocks)).data) == {"v": value}


@given(st.text("{}[]:,-&*!|>'\"#a \n\t\x00", max_size=30))
def test_any_text_loads_or_gives_a_message(text):
    for parse, source in ((parse_yaml, text), (parse_typescript, "export default {" + text)):
        try:
            assert parse("f", source).name == "f"
        except UsageError as error:
            assert str(error).startswith("f:")


def test_flags_beat_the_environment_which_beats_the_config(project, server, monkeypatch):
    project.setup(evals=EVALS[:1], provider=server.provider(model="${UNSET:-from-config}")).cli("run")
    monkeypatch.setenv("CAUSEVAL_MODEL", "from-environment")
    project.cli("run")
    project.cli("run", "--model", "from-flag")
    assert [call.body["model"] for call in server.calls] == ["from-config", "from-environment", "from-flag"]


def test_an_unset_address_is_an_error_rather_than_the_default_one(project):
    finished = project.setup(provider={"type": "compatible", "model": "m", "baseURL": "${GATEWAY}"}).cli("verify")
    assert finished.code == 3
    assert "GATEWAY is not set" in finished.err


def test_a_typescript_config_is_read_without_running_it(project, server, monkeypatch):
    monkeypatch.setenv("MY_MODEL", "from-environment")
    project.setup().write(
        "causeval.config.ts",
        f"""import type {{ Config }} from 'causeval';
        /* keys */ export default {{
          prompt: `./prompt.md`, // it's here
          analysis: "offline",
          provider: {{ type: 'compatible', model: process.env.MY_MODEL, baseURL: process.env.URL ?? '{server.url}' }},
          causal: {{ method: 'fixed', runsPerEval: 2, candidateTemperature: 0.5, mutationType: 'removal', }},
          output: {{ html: true }}, runnerTimeoutMs: 30_000,
        }} satisfies Config;""",
    )
    project.cli("verify", "-c", "causeval.config.ts")
    assert {(call.body["model"], call.body["temperature"]) for call in server.calls} == {("from-environment", 0.5)}
    assert "output.html" in project.warnings["config-key-ignored"]


def test_a_string_of_a_typescript_config_has_the_value_that_javascript_gives_it():
    source = r"export default { a: 'x\/y \u{1F600} \ud83d\ude00', b: `\`é\``, c: process.env.C ?? '😀' }"
    assert parse_typescript("f", source).data == {"a": "x/y 😀 😀", "b": "`é`", "c": "${C:-😀}"}


@pytest.mark.parametrize("value", ["load()", "`${dir}/p.md`", "'a' + 'b'", "name"])
def test_typescript_beyond_a_literal_shows_the_yaml_to_write(project, value):
    project.write("causeval.config.ts", f"export default {{\n  prompt: {value},\n}};")
    finished = project.cli("scan")
    assert finished.code == 3
    assert "causeval.config.ts:2:" in finished.err
    assert "prompt: prompts/system.md" in finished.err


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("evals/a.yaml", "version:\xa01\nevals: []\n", "non-breaking space"),
        ("evals/a.yaml", "```yaml\nevals: []\n```\n", "code fence"),
        ("evals/a.jsonl", '[\n  {"id": "a"}\n]\n', "one whole record on each line"),
    ],
)
def test_a_pasted_file_is_refused_with_its_cause(project, name, text, cause):
    project.setup().write(name, text)
    finished = project.cli("scan")
    assert (finished.code, cause in finished.err) == (3, True)


def test_a_glob_does_not_follow_links_in_circles(project):
    project.setup()
    for name in ("again", "once-more"):
        (project.folder / "evals" / name).symlink_to(".")
    assert f"{len(EVALS)} evals" in project.cli("scan").out
