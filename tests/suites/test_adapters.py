"""What holds for every row of the table of test tools."""

from dataclasses import replace

import pytest

import causeval
from causeval.errors import UsageError
from causeval.project.flag import flagged_fields
from causeval.project.options import Options
from causeval.suites.adapters import TOOLS, adapter_for, runner_flag, without_suite
from causeval.suites.base import SuiteAdapter
from tests.support.project import SECRET_RULE
from tests.support.promptfoo import CONFIG
from tests.support.repository import commit, repo_fixture  # noqa: F401


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.option)
def test_a_row_leads_from_its_options_to_an_adapter_and_excludes_other_runners(tool):
    options = Options(**dict.fromkeys((tool.option, *tool.choices), "x"))
    assert isinstance(adapter_for(options), SuiteAdapter)
    assert without_suite(options) == Options()
    with pytest.raises(UsageError, match=f"--runner and {runner_flag(options)} each name"):
        adapter_for(replace(options, runner="true"))


def test_a_choice_without_its_tool_names_the_missing_flag(project):
    assert project.setup().cli("scan", "--promptfoo-prompt", "2").code == 3
    with pytest.raises(UsageError, match=r"Add --promptfoo\."):
        causeval.scan(promptfoo_prompt="2")


def test_a_promptfoo_suite_is_read_as_it_was_at_a_commit(repo):
    repo.write("prompt.md", SECRET_RULE)
    repo.write(CONFIG, {"prompts": ["file://prompt.md"], "providers": ["echo"], "tests": "file://tests.yaml"})
    leak = {"description": "leak", "metadata": {"covers": [SECRET_RULE]}, "assert": [{"type": "is-json"}]}
    repo.write("tests.yaml", [leak, {"description": "other"}])
    commit()
    repo.write("tests.yaml", [{"description": "other"}])
    changes = repo.cli("diff", "HEAD", "--promptfoo", CONFIG, "--json").json
    assert [(case["id"], case["deleted"]) for case in changes["weakenedEvals"]] == [("leak", True)]


@pytest.mark.parametrize("command", ["scan", "run", "diff", "generate", "review"])
def test_every_command_that_takes_a_suite_takes_all_its_flags(command):
    wanted = {name for tool in TOOLS for name in (tool.option, *tool.choices)} - {"skills"}
    assert wanted <= {field.name for field in flagged_fields(Options, command)}
