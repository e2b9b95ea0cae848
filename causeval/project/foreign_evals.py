"""Recognise the eval files of other tools, so that the message can say how to run them."""

import shlex
from pathlib import Path
from typing import Any

from causeval.files import shown


def how_to_run(file: Path, data: Any) -> str | None:
    """Advice on how to run another tool's eval file. None if the file belongs to no tool that causeval knows."""
    name = shown(file)
    first = data[0] if isinstance(data, list) and data else data
    keys = set(first) if isinstance(first, dict) else set()
    listed = first.get("evals") if isinstance(first, dict) else None
    case = set(listed[0]) if isinstance(listed, list) and listed and isinstance(listed[0], dict) else set()

    def by_command(tool: str, command: str) -> str:
        advice = f"Run it with --command {shlex.quote(command)}, or with --pytest if a test loads it."
        return f"{name} is an eval file of {tool}. {advice}"

    if keys & {"eval_set_id", "evalSetId", "eval_cases", "evalCases"} or (
        "query" in keys and keys & {"expected_tool_use", "reference"}
    ):
        return by_command("Google's ADK", f"adk eval YOUR_AGENT {name}")
    if {"prompts", "providers"} <= keys or {"prompts", "tests"} <= keys:
        return f"{name} is a config of promptfoo. Run it with --promptfoo {shlex.quote(name)}."
    if keys >= {"vars", "assert"}:
        return f"{name} holds tests of promptfoo. Run them with --promptfoo and the config that names this file."
    if "skill_name" in keys or ("prompt" in case and case & {"expected_output", "assertions", "expectations"}):
        return f"{name} holds the evals of an Agent Skill. Name the skill's folder in place of a prompt."
    if "input" in keys and keys & {"actual_output", "retrieval_context"}:
        return by_command("DeepEval", "deepeval test run YOUR_TESTS")
    if keys >= {"input", "ideal"}:
        return by_command("OpenAI Evals", "oaieval YOUR_MODEL YOUR_EVAL")
    if keys >= {"messages", "testData"}:
        return by_command("GitHub Models", f"gh models eval {name}")
    if "cases" in keys and "evaluators" in keys:
        return by_command("Pydantic Evals", "python YOUR_EVAL_SCRIPT")
    return None
