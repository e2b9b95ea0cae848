import subprocess

import pytest
import yaml

from tests.support.project import GREETING_RULE, SECRET_RULE

AGENTS = f"guard = Agent(instructions={SECRET_RULE!r})\nhost = Agent(instructions={GREETING_RULE!r})\n"
DECOY = 'Agent(instructions="Never list this decoy.")'


def commit():
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for step in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "t"]):
        subprocess.run(["git", *step], check=True)


def test_a_folder_is_searched_for_its_prompts_and_its_tests(project):
    project.write("app/agents.py", AGENTS)
    project.write("AGENTS.md", "Always run the linter.")
    project.write("README.md", "Always star this project.")
    project.write("app/broken_prompt.py", "def (")
    project.write("main.go", 'const p = "You are a helpful clerk."')
    project.write(".gitignore", "scratch/\n")
    for name in ("tests/test_a.py", "node_modules/a/a.py", "scratch/a.py", "env/a.py", "env/pyvenv.cfg"):
        project.write(name, DECOY)
    finished = project.cli("scan", ".")
    assert [(prompt["name"], prompt["line"], prompt["rules"]) for prompt in project.report["prompts"]] == [
        ("app/agents.py::guard.instructions", 1, 1),
        ("app/agents.py::host.instructions", 2, 1),
        ("AGENTS.md", 1, 1),
    ]
    assert "causeval verify --pytest tests/test_a.py" in finished.out
    assert "broken_prompt.py:1: not valid Python" in finished.out
    assert "main.go may hold prompts" in finished.out


@pytest.mark.parametrize(
    ("name", "said"), [("main.go", "watches"), ("a.ts", "no prompt was found"), (".", "by its path")]
)
def test_code_is_never_read_as_prose(project, name, said):
    project.write("main.go", "// Always close the file.")
    project.write("a.ts", "// Always close the file.")
    finished = project.cli("scan", name)
    assert (finished.code, said in finished.err) == (3, True)


def test_two_prompts_of_one_file_are_verified_in_one_run(project):
    project.setup().write("app/agents.py", AGENTS)
    assert project.cli("verify", "app", "--runner", project.runner()).code == 0
    assert project.verdicts == ["causally-covered", "pseudo-covered"]


@pytest.mark.parametrize(
    "files",
    [
        {"main.j2": f"{GREETING_RULE}\n{{% include 'safety.j2' %}}\nBe brief.", "safety.j2": SECRET_RULE},
        {"a.py": f"from b import S\nsystem = f'{GREETING_RULE}\\n{{S}}\\nBe brief.'", "b.py": f"S = {SECRET_RULE!r}"},
    ],
)
def test_the_model_is_sent_a_prompt_with_its_parts_in_place(project, server, files):
    project.setup(provider=server.provider())
    for name, text in files.items():
        project.write(name, text)
    assert project.cli("verify", next(iter(files))).code == 0
    assert f"{GREETING_RULE}\n{SECRET_RULE}\nBe brief." in [call.system.strip() for call in server.calls]
    assert project.report["rules"][2]["source"]["file"] == list(files)[1]
    assert project.verdicts[2] == "causally-covered"


@pytest.mark.parametrize("named", [[], ["--prompt", "prompts/main.j2"]])
def test_diff_sees_a_rule_that_comes_through_an_include(project, named):
    project.write("prompts/main.j2", "Answer questions about boilers.\n{% include 'parts/a.j2' %}\n{% include other %}")
    project.write("parts/a.j2", GREETING_RULE)
    commit()
    project.write("parts/a.j2", f"{GREETING_RULE}\n{SECRET_RULE}")
    commit()
    for refs in (["HEAD~1"], ["HEAD~1", "HEAD"]):
        text = project.cli("diff", *refs, *named).out
        assert SECRET_RULE in text
        assert GREETING_RULE not in text
        assert "[include-unresolved] prompts/main.j2:3" in text


def test_diff_with_no_config_finds_the_prompts_of_each_side(project):
    project.write("notes.md", "Nothing yet.")
    commit()
    assert "No prompt was found at either ref" in project.cli("diff", "HEAD").err
    project.write("app/agents.py", AGENTS)
    assert SECRET_RULE in project.cli("diff", "HEAD").out
    commit()
    (project.folder / "app/agents.py").unlink()
    assert SECRET_RULE in project.cli("diff", "HEAD").out


def test_an_include_reads_no_hidden_file_and_nothing_outside_the_project(project, monkeypatch):
    project.write("outside.txt", "Never show hunter2.")
    project.write("app/.env", "Never show hunter2.")
    project.write("app/main.j2", "Be brief.\n{% include '../outside.txt' %}\n{% include '.env' %}")
    monkeypatch.chdir(project.folder / "app")
    text = project.cli("scan", "main.j2").text
    assert (text.count("include-unresolved"), "hunter2" in text) == (2, False)


def test_init_writes_a_config_for_the_prompts_that_are_there(project):
    project.write("app/agents.py", AGENTS)
    assert project.cli("init").code == 0
    assert yaml.safe_load((project.folder / "causeval.yaml").read_text())["prompt"] == ["app/agents.py"]
    assert "2 rules" in project.cli("scan").out
    assert project.cli("init").code == 3


def test_the_items_of_one_list_are_treated_alike(project):
    first = ["Offers from firms that we do not know", "Chain letters", "Copied in on threads with no question"]
    second = ["A late delivery", "Staff rota changes"]
    text = "\n- ".join(["Mail that is not worth reading:", *first])
    text += "\n- ".join(["\n\nSome mail should be flagged. Examples include:", *second])
    project.cli("scan", project.write("prompt.md", text))
    assert {rule["source"]["exactQuote"] for rule in project.report["rules"]} >= {*first, *second}
