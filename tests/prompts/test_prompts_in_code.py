import json
import shutil
import subprocess
import textwrap
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causeval.extractor.extract import extract
from causeval.model.mutant import Refusal
from causeval.mutator.inversion import reworded
from causeval.mutator.mutants import Mutator
from causeval.prompts.gathering import load_prompts
from causeval.prompts.loading import parse_prompt
from tests.support.mutants import prepare

RULE = "Never quote a room rate."


def quotes(project, *names):
    files = load_prompts([project.folder / name for name in names], project.folder)
    return [rule.quote for rule in extract(files).rules]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.py", 'class A(B):\n  def __init__(self):\n    super().__init__(instructions="RULE")'),
        ("a.py", 'client.create(system=[{"type": "text", "text": "RULE"}])'),
        (
            "a.py",
            'f([{"role": "system", "content": "RULE"}, {"role": "user", "content": f"Always sum up {q} for me."}])',
        ),
        ("a.py", 'f([{"role": "user", "content": f"RULE\\n{question}"}])'),
        ("a.py", 'p = Chat.from_messages([("system", "RULE"), ("ai", "You must ask the desk about that.")])'),
        ("a.py", 'llm([SystemMessage("RULE"), HumanMessage(content=q)])'),
        ("a.py", '@agent.system_prompt\ndef extra(ctx):\n  "You must read this docstring."\n  return "RULE"'),
        ("a.py", 'X = "RULE"\ndef f(q):\n  log.info("You are a bit late, so hurry.")\n  g(system=X.format(q=q))'),
        ("a.py", 'X = "Always use this other text."\nY = "RULE"\ndef f(X):\n  g(system=X + Y.strip())'),
        ("a.py", 'def f():\n  lines = []\n  lines.append("RULE")\n  return g(system="\\n".join(lines))'),
        ("a.py", 'class A:\n  def f(self):\n    g(system=self.x)\n  def h(self):\n    self.x = "RULE"'),
        ("a.py", 'Agent(role="Clerk", goal="RULE", backstory=load("desk.txt"))'),
        ("a.py", 'def f[T](x: T):\n  return g(system=f"{"\\n".join(x)}\\nRULE")'),
        ("a.ts", '// You must never read this.\nstreamText({ system: "RULE", prompt: `Always sum up ${q} for me.` });'),
        ("a.ts", "export const systemPrompt = ({ a }: Props): string => dedent`\n  RULE\n  ${a}\n`;"),
        ("a.mjs", "const x = ['RULE'];\nnew Agent({ instructions: async () => { return x.join(' ') } });"),
        ("a.js", "f({ messages: [{ role: 'system', content: `${a ? 'RULE' : ''}` }] });"),
        ("a.tsx", 'const A = () => <Chat className="you must flex it" instructions="RULE">Never mind me.</Chat>;'),
        ("a.ts", "const é = '😀';\nnew SystemMessage(String.raw`RULE` as string);"),
        ("a.yaml", "clerk:\n  role: Clerk\n  goal: RULE\n  tools:\n    - description: Always call this tool first."),
        ("a.json", '{"agents": [{"name": "Front desk of hotel", "instructions": ["RULE"]}]}'),
        ("a.json", '[{"role": "user", "content": "RULE"}]'),
        ("a.toml", '# system = "Never this."\n["a b"]\nsystem = """\nRULE\n"""\nuser = "Always sum up {q} for me."'),
    ],
)
def test_the_ways_in_which_people_write_a_prompt(project, name, source):
    project.write(
        f"prompts/{name}" if "user" in source[:20] and name == "a.json" else name, source.replace("RULE", RULE)
    )
    assert [quote.removeprefix("{X}") for quote in quotes(project, ".")] == [RULE]


@pytest.mark.parametrize(
    "files",
    [
        {
            "src/app/main.py": "from app.texts import desk\nAgent(instructions=desk.RATES)",
            "src/app/texts/__init__.py": "",
            "src/app/texts/desk.py": "from ..base import *",
            "src/app/base.py": f'RATES = "{RULE}"\nOTHER = "Never read this text."',
        },
        {
            "src/app/main.ts": "import { rates as r } from '@/texts';\nf({ system: r() });",
            "src/texts/index.ts": "export * from './desk.js';",
            "src/texts/desk.ts": f"export function rates() {{ return '{RULE}' }}\nconst b = 'Never read this text.'",
        },
        {"main.cjs": "const { a } = require('./b');\nf({ system: a });", "b.js": f"exports.a = '{RULE}';"},
        {"t/main.j2": "{% extends 'base/a.j2' %}", "t/base/a.j2": "{% from 'b.j2' import m %}", "t/b.j2": RULE},
        {"CLAUDE.md": "@docs/desk.md", "docs/desk.md": RULE},
    ],
)
def test_names_and_includes_are_followed_into_other_files(project, files):
    for name, text in files.items():
        project.write(name, text)
    assert [quote for quote in quotes(project, next(iter(files))) if quote[0] != "@"] == [RULE]


def test_a_rewording_keeps_a_hole_in_place_or_is_refused():
    _, mutator = prepare('P = "Never book after " + limit() + " on Sundays."', "a.py::P")
    changed = mutator.change("R01", reworded("Always book after {limit()} if asked."))
    assert changed.texts["a.py::P"] == 'P = "Always book after " + limit() + " if asked."'
    _, mutator = prepare('P = "Never swap " + one() + " for " + other() + " at all."', "a.py::P")
    with pytest.raises(Refusal):
        mutator.change("R01", reworded("Always give {other()} for {one()} at once."))
    _, mutator = prepare("const P = `Never leave ${shop}.`", "a.ts::P")
    assert "\\${exit()}" in mutator.change("R01", reworded("Leave ${shop} by ${exit()}.")).texts["a.ts::P"]


def test_a_rule_has_one_key_wherever_it_is_written():
    hosts = {"a.md": RULE, "a.py::P": f"P = {RULE!r}", "a.ts::P": f"const P = [`{RULE}`].join('')"}
    assert len({prepare(text, name)[0][0].stable_key for name, text in hosts.items()}) == 1


WORDINGS = ["Never mention item{}.", 'Always say "café😀{}" first.', "Don't use `tool{}` or a \\ at all."]


def template(text):
    return "`" + text.replace("\\", "\\\\").replace("`", "\\`") + "`"


def any_quotes(lines, *forms):
    return [forms[number % len(forms)](line) for number, line in enumerate(lines)]


def lines_of(sentences):
    return [f"{sentence}\n" for sentence in sentences]


PYTHON = [
    lambda s: " + hole() + '\\n' + ".join(any_quotes(lines_of(s), repr, lambda t: json.dumps(t, ensure_ascii=False))),
    lambda s: '"\\n".join([\n' + "".join(f"  {sentence!r},\n" for sentence in s) + "  hole(),\n])",
    lambda s: "(" + " ".join("f" + repr(line + "{hole()}\n") for line in lines_of(s)) + ")",
    lambda s: repr("".join(lines_of(s)) + "{x}") + ".format(x=hole())",
]
JAVASCRIPT = [
    lambda s: " + hole() + '\\n' + ".join(any_quotes(lines_of(s), json.dumps, template)),
    lambda s: (
        "[\n" + "".join(f"  {literal},\n" for literal in any_quotes(s, template, json.dumps)) + '  hole()].join("\\n")'
    ),
    lambda s: template("${hole()}\n".join(lines_of(s))) + ".trim()",
    lambda s: "dedent" + template("\n" + textwrap.indent("".join(lines_of(s)), "  ")),
    lambda s: "`" + "".join(f"${{hole() ? {json.dumps(sentence)} : ''}}\n" for sentence in s) + "`",
]


def mutants_of(project_name, text, sentences):
    """Each mutant's text, with the sentences that it should still hold."""
    file = parse_prompt(project_name, text)
    file = parse_prompt("::".join([file.path, *(passage.selector for passage in file.passages)]), text)
    found = extract([file])
    assert sorted(rule.source.exact_quote for rule in found.rules) == sorted(sentences)
    for rule in found.rules:
        texts = Mutator([file], found.occurrences).remove(rule.id).texts
        assert texts[file.name].count("hole()") == text.count("hole()")
        yield texts[file.name], [sentence for sentence in sentences if sentence != rule.source.exact_quote]


def sentences_in(value):
    return [line.strip() for line in value.splitlines() if line.strip() not in ("", "HOLE")]


def saved(text, on_windows):
    return "\ufeff" + text.replace("\n", "\r\n") if on_windows else text


NUMBERED = st.lists(st.sampled_from(WORDINGS), min_size=1, max_size=4).map(
    lambda wordings: [wording.format(number) for number, wording in enumerate(wordings)]
)


@settings(max_examples=60)
@given(NUMBERED, st.sampled_from(PYTHON), st.booleans())
def test_a_python_mutant_runs_and_loses_only_its_rule(sentences, write, on_windows):
    text = saved(f"a = dict(system={write(sentences)}, after=2)\n", on_windows)
    for mutant, left in mutants_of("a.py", text, sentences):
        scope = {"hole": lambda: "HOLE"}
        exec(mutant.removeprefix("\ufeff"), scope)
        assert (sentences_in(scope["a"]["system"]), scope["a"]["after"]) == (left, 2)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@settings(max_examples=4, deadline=None)
@given(st.lists(NUMBERED, min_size=2, max_size=2))
def test_a_javascript_mutant_runs_and_loses_only_its_rule(drawn):
    cases = [
        case
        for sentences, name, on_windows in zip(drawn, ("a.js", "a.ts"), (False, True), strict=True)
        for write in JAVASCRIPT
        for case in mutants_of(name, saved(f"a = {{ system: {write(sentences)} }};\n", on_windows), sentences)
    ]
    script = """const hole = () => "HOLE", dedent = (parts) => parts[0];
        const sources = JSON.parse(require("fs").readFileSync(0, "utf8"));
        console.log(JSON.stringify(sources.map((source) => eval(source).system)));"""
    sources = json.dumps([mutant for mutant, _ in cases])
    node = subprocess.run(["node", "-e", script], input=sources, encoding="utf-8", capture_output=True, check=True)
    assert list(map(sentences_in, json.loads(node.stdout))) == [left for _, left in cases]


@settings(max_examples=20)
@given(NUMBERED, st.sampled_from([lambda t: json.dumps(t, ensure_ascii=False), "'''\n{}'''".format]), st.booleans())
def test_a_toml_mutant_loads_and_loses_only_its_rule(sentences, write, on_windows):
    text = saved(f"[a]\nsystem = {write(''.join(lines_of(sentences)))}\nafter = 2\n", on_windows)
    for mutant, left in mutants_of("a.toml::a.system", text, sentences):
        table = tomllib.loads(mutant.removeprefix("\ufeff"))["a"]
        assert (sentences_in(table["system"]), table["after"]) == (left, 2)
