"""The options that a caller can choose. Each field declares both a flag and a keyword of the Python functions."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from causeval.model.choices import FailOn, Method, Mutation, ProviderType
from causeval.project.flag import Command, Flag, flagged_fields

PathName = str | PathLike[str]
DEFAULT_JOBS = 8

_VERIFY: tuple[Command, ...] = ("verify",)
_COMPARE: tuple[Command, ...] = ("compare",)
_VERSIONS: tuple[Command, ...] = ("compare", "prune")
_SPEND: tuple[Command, ...] = ("verify", "generate", *_VERSIONS)
_RUN_EVALS: tuple[Command, ...] = ("verify", "run", "generate", *_VERSIONS)
_GATE: tuple[Command, ...] = ("scan", "verify", "diff")
_CALL_MODELS: tuple[Command, ...] = ("scan", "verify", "run", "diff", "generate", *_VERSIONS)
_ALL_BUT_DIFF: tuple[Command, ...] = ("scan", "verify", "run", "generate", "review", *_VERSIONS)
_ALL: tuple[Command, ...] = (*_ALL_BUT_DIFF, "diff")
# These say which project is meant, so every command takes them, and a suggested command repeats them.
_project_flag = partial(Flag, _ALL, is_carried_over=True)


@dataclass(frozen=True)
class Options:
    """Paths here are relative to the current folder, as on a command line. --help lists the flags in this order."""

    prompt: Annotated[
        PathName | Sequence[PathName] | None,
        Flag(
            ("scan", "verify", "run", "generate", "review", "prune"),
            "The prompt file. Default: `prompt` in the config.",
            "[PROMPT]...",
            is_argument=True,
        ),
        Flag(("diff", "compare"), "The prompt file. Repeatable. Default: `prompt` in the config.", "FILE"),
    ] = None
    _: KW_ONLY
    config: Annotated[PathName | None, Flag(_ALL, "The config file. Default: ./causeval.yaml.", "FILE", short="-c")] = (
        None
    )

    # Where the evals are.
    evals: Annotated[str | Sequence[str] | None, _project_flag("Eval files. Repeatable.", "GLOB")] = None
    pytest: Annotated[str | None, _project_flag('Use pytest tests as the evals, as in "tests -k support".', "ARGS")] = (
        None
    )
    vitest: Annotated[
        str | None, _project_flag('Use vitest tests as the evals, as in "." or "src -t refund".', "ARGS")
    ] = None
    jest: Annotated[str | None, _project_flag("Use jest tests as the evals.", "ARGS")] = None
    evalite: Annotated[str | None, _project_flag('Use evalite\'s cases as the evals, as in ".".', "ARGS")] = None
    promptfoo: Annotated[PathName | None, _project_flag("Use a promptfoo config's tests as the evals.", "CONFIG")] = (
        None
    )
    promptfoo_prompt: Annotated[
        str | None, _project_flag("Which of that config's prompts to test, or all.", "NAME")
    ] = None
    promptfoo_provider: Annotated[
        str | None, _project_flag("Which of that config's providers to test, or all.", "NAME")
    ] = None
    scenarios: Annotated[
        PathName | None, _project_flag("Use the scenarios in this file or folder as the evals.", "PATH")
    ] = None
    references: Annotated[bool, _project_flag("For a skill: also scan the rules in references/.")] = False

    # What runs them.
    provider: Annotated[
        str | None,
        Flag(
            _CALL_MODELS,
            "openai, anthropic, ollama, compatible, local (the embedded model) or fixture (replay).",
            "TYPE",
            choices=ProviderType,
            is_carried_over=True,
        ),
    ] = None
    model: Annotated[str | None, Flag(_CALL_MODELS, "The model under test.", "NAME", is_carried_over=True)] = None
    base_url: Annotated[str | None, Flag(_CALL_MODELS, "The provider's address.", "URL", is_carried_over=True)] = None
    runner: Annotated[str | None, Flag(_ALL, "Run the evals with your own command (JSON on stdin).", "CMD")] = None
    junit_command: Annotated[
        str | None,
        Flag(
            _ALL,
            "Use the tests of a command that writes JUnit XML to {junit}. {tests} names those wanted.",
            "CMD",
        ),
    ] = None
    command: Annotated[str | None, Flag(_ALL, "Use the cases, score or exit code of any command.", "CMD")] = None
    results: Annotated[
        PathName | None, _project_flag("The file or glob in which --command leaves its results.", "PATH")
    ] = None
    score: Annotated[str | None, _project_flag("Where --command prints its score: the first group.", "REGEX")] = None
    agent: Annotated[
        str | None, Flag(_ALL, "For a skill, AGENTS.md or CLAUDE.md: the agent that does each case.", "CMD")
    ] = None
    no_watch: Annotated[bool, _project_flag("Leave the suite's model calls alone.")] = False
    allow: Annotated[
        str | Sequence[str] | None,
        _project_flag("Let a changed prompt reach this host, path or program, or all. Repeatable.", "TARGET"),
    ] = None

    # What the second side of a comparison gets.
    set: Annotated[
        str | Sequence[str] | None,
        Flag(_COMPARE, "Give the second side this environment variable. Repeatable.", "NAME=VALUE"),
    ] = None
    new_model: Annotated[str | None, Flag(_COMPARE, "Run causeval's own evals on this model there.", "NAME")] = None

    # Which rules are verified, and how.
    method: Annotated[Method | None, Flag(_VERIFY, "How runs are planned and judged. Default: pooled.")] = None
    runs: Annotated[
        int | None,
        Flag(_VERIFY, "Runs a side: the least (2), or all if fixed (3).", "N"),
        Flag(
            _COMPARE, "The least runs of each test on the second side. Default: 5, or 2 if every answer repeats.", "N"
        ),
    ] = None
    mutation: Annotated[Mutation | None, Flag(_VERIFY, "How each rule is changed. Default: removal.")] = None
    strict: Annotated[bool, Flag(_VERIFY, "Refuse a mutant that alters any other rule.")] = False
    rules: Annotated[
        str | Sequence[str] | None,
        Flag(_VERIFY, "Only this rule. Repeatable.", "ID", name="--rule"),
        Flag(("generate",), "Only this rule, even if protected. Repeatable.", "ID", name="--rule"),
    ] = None
    sent: Annotated[
        int | Sequence[int] | None,
        Flag(
            ("verify", "generate"),
            "Verify the Nth prompt that the suite sends by rewriting its requests, not its file. Repeatable.",
            "N",
            is_carried_over=True,
        ),
    ] = None
    changed_since: Annotated[
        str | None, Flag(_VERIFY, "Only rules that changed since this git ref, or whose evals did.", "REF")
    ] = None
    baseline: Annotated[
        PathName | None, Flag(_VERIFY, "Fail only on new gaps and confirmed regressions since REPORT.", "REPORT")
    ] = None
    lock: Annotated[
        bool | None,
        Flag(_VERIFY, "Create or replace causeval.lock; or neither read nor write it. Default: use it if it exists."),
        Flag(("scan", "diff"), "Read measured links from causeval.lock. Default: if it exists."),
    ] = None
    effects: Annotated[
        bool | None, Flag(_VERIFY, "Read the answers for what each rule does. Default: on, unless the method is fixed.")
    ] = None
    diagnose: Annotated[
        bool | None, Flag(_VERIFY, "As --effects, with more than a fifth of the calls if the rules need them.")
    ] = None

    # What a run may cost, and how its work is shared out.
    max_calls: Annotated[int | None, Flag(_SPEND, "Stop before more than N calls.", "N")] = None
    max_usd: Annotated[float | None, Flag(_SPEND, "Stop before spending more than $X.", "X")] = None
    yes: Annotated[
        bool, Flag(_SPEND, "Do not ask about a cost over $2, or about tools outside the fence.", short="-y")
    ] = False
    resume: Annotated[bool, Flag((*_VERIFY, *_VERSIONS), "Continue a run that was cut short.")] = False
    shard: Annotated[str | None, Flag(_VERIFY, "Only the Kth of N shares of the rules. `merge` joins them.", "K/N")] = (
        None
    )
    dask: Annotated[str | None, Flag(_VERIFY, "Run the evals on this Dask cluster.", "ADDRESS")] = None
    ledger: Annotated[PathName | None, Flag(_VERIFY, "Add this run to a hash-chained ledger.", "FILE")] = None
    jobs: Annotated[
        int | None,
        Flag(_RUN_EVALS, "Runs at a time. Default: 8, or what a test suite bears.", "N", short="-j"),
    ] = None
    cold: Annotated[bool, Flag(_RUN_EVALS, "Start the test tool anew for each run.", is_carried_over=True)] = False
    record: Annotated[
        PathName | None,
        Flag(("verify", "run", "generate"), "Add the model's replies to FILE, for the fixture provider.", "FILE"),
    ] = None
    offline: Annotated[bool, Flag(_CALL_MODELS, "Use heuristics in place of an analysis model.")] = False
    no_cache: Annotated[bool, Flag(_CALL_MODELS, "Neither read nor write cached analysis and judge verdicts.")] = False

    # What comes out. The Python functions print nothing, so `format`, `quiet` and `json` do not change them.
    suggest: Annotated[bool, Flag(("scan", "verify"), "Also draft evals for unprotected rules.")] = False
    settings_from: Annotated[
        str | None,
        Flag(_GATE, "Judge by this git ref's config, and call only its models.", "REF"),
        Flag(_COMPARE, "Refuse a model's address or key that this git ref does not name.", "REF"),
    ] = None
    min_score: Annotated[
        float | None, Flag(("run",), "Pass if the mean score is at least X. A plain pass counts 1, a failure 0.", "X")
    ] = None
    fail_on: Annotated[
        FailOn | None, Flag(_GATE, "threshold: exit 1 when a gate fails. never: exit 0 even if incomplete.")
    ] = None
    format: Annotated[
        str | None, Flag(("diff",), "What to print. Default: text.", choices=Literal["text", "markdown", "json"])
    ] = None
    out: Annotated[
        PathName | None,
        Flag(_ALL_BUT_DIFF, "The output folder. Default: .causeval beside the config.", "DIR"),
        Flag(("diff",), "Also write diff.json and diff.md here.", "DIR"),
    ] = None
    all: Annotated[bool, Flag(("scan", "verify"), "List every rule, and not only the riskiest gaps.")] = False
    quiet: Annotated[bool, Flag(_CALL_MODELS, "Print only what failed.", short="-q")] = False
    json: Annotated[bool, Flag(_ALL, "Print JSON, and nothing else, on stdout.")] = False

    no_diagnose: bool = False
    no_effects: bool = False
    no_lock: bool = False
    """These three are the keywords for the flags of the same names. Each sets its positive option to False."""
    skills: Sequence[PathName] | None = None
    """This has no flag. Skills that bring their own evals are moved here from `prompt` when the project is opened."""

    def __post_init__(self) -> None:
        for name in ("diagnose", "effects", "lock"):
            if getattr(self, f"no_{name}"):
                object.__setattr__(self, name, False)

    def next_command(self, words: str, hides_commands: bool = False) -> str:
        """The command line that runs `words`, such as "verify" or "show R01", on the same project.

        "verify-sent" is verify without the prompt, which then comes from the suite's requests.
        """
        command, *rest = words.split()
        names_prompt, command = command != "verify-sent", command.removesuffix("-sent")
        flags = [("-c", self.config), ("--out", self.out)]
        for field in flagged_fields(Options, command):
            value = getattr(self, field.name)
            if field.flag.is_argument:
                rest += as_list(value) if names_prompt else []
            elif field.flag.is_carried_over and field.type is bool:
                rest += [field.long_name] * value
            elif field.flag.is_shell_command and value and hides_commands:
                flags.append((field.long_name, "YOUR_COMMAND"))
            elif field.flag.is_carried_over or field.flag.is_shell_command:
                flags.append((field.long_name, value))
        given = [word for flag, values in flags for value in as_list(values) for word in (flag, value)]
        return shlex.join(["causeval", command, *rest, *given])

    def stored_commands(self) -> dict[str, str]:
        """The commands that a report offers to run next. More arguments can be appended to each."""
        return {name: self.next_command(name, hides_commands=True) for name in ("verify", "show", "generate", "review")}

    def seen_from(self, folder: Path) -> "Options":
        """The same options for a command that starts in the project's folder, where the config needs no flag."""
        moved: dict[str, Any] = {
            name: [os.path.relpath(path, folder) for path in as_list(getattr(self, name))]
            for name in ("prompt", "config", "evals", "promptfoo", "scenarios", "out")
        }
        if moved["config"] in (["."], ["causeval.yaml"]):
            moved["config"] = None
        return replace(self, **moved)

    @property
    def config_path(self) -> Path | None:
        return Path(self.config) if self.config else None


def as_list(value: PathName | int | Sequence[PathName | int] | None) -> list[str]:
    return [str(item) for item in ([value] if isinstance(value, str | PathLike | int) else value or ())]
