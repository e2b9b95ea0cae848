"""The table of the test tools whose own tests can be the evals."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from causeval.errors import UsageError
from causeval.project.options import Options
from causeval.suites.base import SuiteAdapter


@dataclass(frozen=True)
class Tool:
    option: str
    """The field of `Options` that chooses the tool."""
    adapter: str
    """The import path of the adapter's class, which is imported only when the tool is chosen."""
    choices: tuple[str, ...] = ()
    """The options that select within the tool's suite, and mean nothing without the tool."""


TOOLS = (
    Tool("pytest", "causeval.suites.pytest.adapter:PytestAdapter"),
    Tool("vitest", "causeval.suites.javascript.adapter:VitestAdapter"),
    Tool("jest", "causeval.suites.javascript.adapter:JestAdapter"),
    Tool("promptfoo", "causeval.suites.promptfoo.adapter:PromptfooAdapter", ("promptfoo_prompt", "promptfoo_provider")),
    Tool("junit_command", "causeval.suites.junit.adapter:JunitAdapter"),
    Tool("command", "causeval.suites.command.adapter:CommandAdapter", ("results", "score")),
    Tool("evalite", "causeval.suites.command.adapter:EvaliteAdapter"),
    Tool("scenarios", "causeval.suites.scenarios.adapter:ScenariosAdapter"),
    Tool("skills", "causeval.suites.skills.adapter:SkillsAdapter", ("agent", "references")),
)


def adapter_for(options: Options) -> SuiteAdapter | None:
    """The adapter for the chosen test tool, or None if the evals are in causeval's own eval files."""
    tool = _chosen(options)
    return resolve_name(tool.adapter)(options) if tool else None


def tool_of(options: Options) -> str | None:
    tool = _chosen(options)
    return tool.option if tool else None


def runner_flag(options: Options) -> str | None:
    """The flag that names the user's own way to run the evals."""
    # Without an agent, causeval runs a skill's cases itself.
    names = ("runner", *("agent" if tool.option == "skills" else tool.option for tool in TOOLS))
    given = [_flag(name) for name in names if getattr(options, name) is not None]
    if len(given) > 1:
        raise UsageError(f"{' and '.join(given)} each name a way to run the evals. Keep one.")
    return given[0] if given else None


def check_suite_flags(options: Options) -> None:
    for tool in TOOLS:
        if getattr(options, tool.option) is None and any(getattr(options, name) for name in tool.choices):
            raise UsageError(
                f"{' and '.join(map(_flag, tool.choices))} choose within a suite. Add {_flag(tool.option)}."
            )


def with_suite(options: Options, argument: Any) -> Options:
    """The same options, with another value for the chosen tool's flag."""
    return replace(options, **{tool.option: argument for tool in TOOLS if tool is _chosen(options)})


def without_suite(options: Options) -> Options:
    unset: dict[str, Any] = {name: getattr(Options, name) for tool in TOOLS for name in (tool.option, *tool.choices)}
    return replace(options, **unset)


def _chosen(options: Options) -> Tool | None:
    # This raises an error if two tools are chosen.
    runner_flag(options)
    return next((tool for tool in TOOLS if getattr(options, tool.option) is not None), None)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
