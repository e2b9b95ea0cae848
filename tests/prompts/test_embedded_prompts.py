import json
import textwrap

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from causeval.extractor.extract import extract
from causeval.model.mutant import Refusal
from causeval.mutator.inversion import reworded
from causeval.mutator.mutants import Mutator
from causeval.prompts.loading import parse_prompt
from tests.support.project import GREETING_RULE, PROMPT, SECRET_RULE


def python(write):
    def read(text):
        scope = {"dedent": textwrap.dedent}
        exec(text.removeprefix("\ufeff"), scope)
        assert (scope["é"], scope["AFTER"]) == (1, 2)
        return scope["P"]

    return "a.py::P", lambda prose: f"é = 1; P = {write(prose)}\nAFTER = 2\n", read


def mixed(prose):
    pieces = [prose[at : at + 17] for at in range(0, len(prose), 17)]
    return "(\n" + "".join(f"  {(repr, json.dumps)[n % 2](piece)}  # it's\n" for n, piece in enumerate(pieces)) + ")"


def in_yaml(style, chat=False):
    def write(prose):
        value = json.dumps([{"role": "system", "content": prose}], indent=1) if chat else prose
        return yaml.safe_dump({"a": [{"b.c": value}], "z": "end"}, default_style=style, allow_unicode=True)

    def read(text):
        value = yaml.safe_load(text)["a"][0]["b.c"]
        return json.loads(value)[0]["content"] if chat else value

    return "a.yaml::a[0].b.c", write, read


HOSTS = [
    python(repr),
    python(mixed),
    python(lambda prose: f'r"""{prose}"""'),
    python(lambda prose: f"f'''{prose}'''"),
    python(lambda prose: f'dedent("""\\\n{textwrap.indent(prose, "    ")}    """).strip()'),
    *map(in_yaml, ("|", ">", '"', "'")),
    in_yaml("|", chat=True),
    in_yaml('"', chat=True),
    ("a.json::a.0", lambda prose: json.dumps({"a": [prose]}), lambda text: json.loads(text.lstrip("\ufeff"))["a"][0]),
]
WORDINGS = ["Never mention item{}.", 'Always say "café{}" first.', "Don't discuss topic{} at all."]


def prepare(name, text):
    file = parse_prompt(name, text)
    found = extract([file])
    return found.rules, Mutator([file], found.occurrences)


@settings(max_examples=80)
@given(
    st.lists(st.tuples(st.sampled_from(["- {}\n", "{}\n\n"]), st.sampled_from(WORDINGS)), min_size=1, max_size=4),
    st.sampled_from(HOSTS),
    st.booleans(),
)
def test_the_host_file_stays_valid_and_loses_only_the_rule(parts, host, saved_on_windows):
    name, write, read = host
    sentences = [wording.format(number) for number, (_, wording) in enumerate(parts)]
    text = write("".join(layout.format(sentence) for (layout, _), sentence in zip(parts, sentences, strict=True)))
    text = "\ufeff" + text.replace("\n", "\r\n") if saved_on_windows else text
    assert parse_prompt(name, text).passages[0].content == read(text)
    rules, mutator = prepare(name, text)
    assert len(rules) == len(sentences)
    for rule, sentence in zip(rules, sentences, strict=True):
        mutant = mutator.remove(rule.id).texts
        left = read(mutant[name])
        assert [other in " ".join(left.split()) for other in sentences] == [other != sentence for other in sentences]
        assert read(mutant[name]).rstrip() == left.rstrip()


def test_a_mutant_adds_no_code_to_an_f_string():
    rules, mutator = prepare("a.py::P", 'P = f"Never leave {shop}. Always reply in {{braces}}."')
    assert [rule.source.exact_quote for rule in rules] == ["Never leave {shop}.", "Always reply in {braces}."]
    with pytest.raises(Refusal):
        mutator.change("R01", reworded("Always {exit()}."))


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("agent.py::Bot.RULES", f'A = "hunter2"\nclass Bot:\n    RULES = """{PROMPT}"""; \nB = "hunter2"\n', 5),
        ("agent.json::rules", json.dumps({"a": "hunter2", "rules": PROMPT, "b": "hunter2"}), 1),
    ],
)
def test_a_report_points_into_the_file_and_holds_no_other_part_of_it(project, server, name, text, line):
    file = name.partition("::")[0]
    project.setup(provider=server.provider()).write(file, text)
    assert project.cli("verify", name).code == 0
    source = project.report["rules"][0]["source"]
    assert (source["file"], source["lineStart"]) == (file, line)
    assert project.verdicts[0] == "causally-covered"
    assert SECRET_RULE in project.result()["diff"]
    assert b"hunter2" not in project.stored_bytes()
    assert PROMPT.strip() in [call.system.strip() for call in server.calls]


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["a.py"], "a.py::SYSTEM_PROMPT"),
        (["a.py::NONE"], "Its strings: A, B"),
        (["a.py::C"], "a.py: C is computed"),
        (["a.yaml::agent"], "go on with: rules"),
    ],
)
def test_a_bad_selector_gets_one_clear_error(project, names, said):
    project.write("a.py", 'A = "Never lie."\nB = "Be brief."\nC = load()\n')
    project.write("a.yaml", {"agent": {"rules": "Never lie."}})
    finished = project.setup(prompt=PROMPT).write("causeval.yaml", {"prompt": names}) and project.cli("scan")
    assert finished.code == 3
    assert said in " ".join(finished.err.split())


@pytest.mark.parametrize("is_native", [True, False])
def test_several_prompt_files_share_one_report(project, server, is_native):
    project.setup(prompt=GREETING_RULE).write("app.py", f"P = {SECRET_RULE!r}\n")
    project.write(
        "causeval.yaml", {"prompt": ["prompt.md", "app.py::P"], "analysis": "offline", "provider": server.provider()}
    )
    reads_all = "whole = ''.join(open(path).read() for path in request['promptPaths'].values())\n"
    runner = project.runner(reads_all + 'passes = lambda name, _: name != "leak" or "staff code" in whole')
    assert project.cli("verify", *([] if is_native else ["--runner", runner])).code == 0
    assert [rule["source"]["file"] for rule in project.report["rules"]] == ["prompt.md", "app.py"]
    assert project.verdicts == ["pseudo-covered", "causally-covered"]


def test_half_of_a_character_is_refused_and_a_whole_one_is_read(project):
    project.write("half.json", r'[{"role": "system", "content": "Never use \ud83d."}]')
    project.write("whole.json", r'[{"role": "system", "content": "Never use \ud83d\ude00."}]')
    finished = project.cli("scan", "half.json")
    assert (finished.code, "half.json:1: this text has half of a character" in finished.err) == (3, True)
    assert "Never use 😀." in project.cli("scan", "whole.json").out
