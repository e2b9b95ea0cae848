"""What --promptfoo means."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import read_text, shown
from causeval.model.base import Notice
from causeval.model.placeholders import TEMPLATE_VALUE
from causeval.project.evals import Suite
from causeval.prompts.loading import load_prompt
from causeval.redact import excerpt
from causeval.suites.base import Definitions, Judging, PlaceAtCommit, ProjectUnderTest, RunCost, SuiteAdapter
from causeval.suites.promptfoo.config import FILE, PromptfooConfig, PromptOrProvider
from causeval.suites.promptfoo.runner import PromptfooRunner
from causeval.suites.promptfoo.tests import Cases
from causeval.suites.promptfoo.turns import find_turns
from causeval.suites.promptfoo.workload import Workload

_NOT_SETTINGS = ("tests", "prompts", "description")
_SEPARATOR = re.compile(r"^---\r?$", re.MULTILINE)
# A text file may hold a chat in JSON.
_ONLY_VARIABLES = re.compile(rf'(?:{TEMPLATE_VALUE}|"(?:role|content|system|user|assistant)"|[\s\[\]{{}}",:])*+')


class PromptfooAdapter(SuiteAdapter):
    def find_prompts(self) -> list[Path]:
        return [self._path_of(choice) for choice in self._chosen_prompts()] or [self._path_of(None)]

    def _chosen_prompts(self) -> list[PromptOrProvider]:
        picked = self._pick_prompt() if self.options.promptfoo_prompt else None
        return [picked] if picked else self._config.prompts

    def search_for_prompts(self) -> list[Path]:
        """Code that builds a prompt, or a variable that the prompt is made of, may hold its text."""
        config, chosen = self._config, self._chosen_prompts()
        code = [config.folder / choice.names[-1].partition(":")[0] for choice in chosen if not choice.path]
        written = [choice.path for choice in chosen if choice.path]
        variables = [Path(name) for name in _default_texts(config)[:1]]
        return [*code, *filter(_has_own_words, written), *variables]

    def _path_of(self, choice: PromptOrProvider | None) -> Path:
        config = self._config
        if choice is None or choice.path is None:
            problem = "code builds its prompt" if choice else "it names no prompt"
            raise UsageError(f"{shown(config.path)}: {problem}. {_what_to_pass(config)}", code="prompt-is-built")
        try:
            has_own_words = _has_own_words(choice.path)
        except UsageError as error:
            raise UsageError(f"{error} {_what_to_pass(config)}") from None
        if not has_own_words:
            raise UsageError(
                f"{shown(choice.path)}: this prompt has only variables. {_what_to_pass(config)}", code="prompt-is-built"
            )
        return choice.path

    def load_evals(self, project: ProjectUnderTest, may_run: bool) -> tuple[Suite, list[Notice]]:
        notices = []
        for name, text in project.prompts.items():
            for choice in self._entries_for(project.root, name):
                if choice.is_unread:
                    notices.append(Notice(code="promptfoo-prompt-unread", message=_unread(choice)))
                if name.endswith(".txt") and _SEPARATOR.search(text):
                    message = (
                        f"{name}: promptfoo splits a .txt file at each --- line and sends the parts separately. "
                        "A test passes here only if it passes with every part. A .md file is sent whole."
                    )
                    notices.append(Notice(code="promptfoo-prompt-split", message=message))
        cases = Cases(self._config, self._choices(project))
        return Suite([self._config.path], [case.as_eval() for case in cases.by_id.values()]), [*notices, *_about(cases)]

    def make_runner(self, project: ProjectUnderTest, suite: Suite, judging: Judging) -> PromptfooRunner:
        entries = self._entries_for(project.root, *project.prompts)
        # A scan can leave the choice open. A run cannot, so these raise an error if it is.
        if not entries:
            self._pick_prompt()
        self._pick_provider()
        advice = next((_unread(entry) for entry in entries if entry.is_unread), None)
        return PromptfooRunner(
            project, self._config, suite.evals, self._choices(project), advice, self.workload(project)
        )

    def home_for_drafts(self, skill: str | None) -> Path | None:
        return self._config.path

    def configured_models(self) -> list[str]:
        return [name for choice in self._config.providers for name in choice.names]

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        workload = self.workload(project)
        return RunCost(*workload.most_per_request(), note=workload.note)

    def definitions(self, project: ProjectUnderTest) -> Definitions:
        cases, by_eval = Cases(self._config, self._choices(project)), defaultdict(list)
        settings = {key: value for key, value in self._config.data.items() if key not in _NOT_SETTINGS}
        for eval_id, test in cases.in_order:
            by_eval[eval_id].append({key: value for key, value in test.items() if key != "description"})
        # The tests that only promptfoo can list depend on the whole config.
        whole = {
            eval_id: [settings, cases.default, by_eval.get(eval_id) or self._config.data] for eval_id in cases.by_id
        }
        return Definitions(whole, [self._config.path, *cases.files])

    def at_commit(self, place: PlaceAtCommit, root: Path, root_at_commit: Path) -> Path | None:
        return copy if (copy := place(Path(self.options.promptfoo or ""))).exists() else None

    def workload(self, project: ProjectUnderTest) -> Workload:
        config, choices = self._config, self._choices(project)
        sent = [prompt for prompt in config.prompts if prompt in choices] or config.prompts
        cases = Cases(config, choices)
        has_turns = find_turns(config, cases, project.prompts).has_needs
        return Workload(cases, max(1, sum(map(_count_parts, sent))), "scenarios" in config.data, has_turns)

    @cached_property
    def _config(self) -> PromptfooConfig:
        return PromptfooConfig(Path(self.options.promptfoo or ""))

    def _pick_prompt(self) -> PromptOrProvider | None:
        command = replace(self.options, promptfoo_prompt=None).next_command("verify")
        return self._config.pick(self._config.prompts, self.options.promptfoo_prompt, "--promptfoo-prompt", command)

    def _pick_provider(self) -> PromptOrProvider | None:
        command = replace(self.options, promptfoo_provider=None).next_command("verify")
        return self._config.pick(
            self._config.providers, self.options.promptfoo_provider, "--promptfoo-provider", command
        )

    def _choices(self, project: ProjectUnderTest) -> list[PromptOrProvider]:
        """What to keep where the config has several. If the user names several of its prompts, those all run."""
        prompts: list[PromptOrProvider | None] = [*self._entries_for(project.root, *project.prompts)]
        if self.options.promptfoo_prompt:
            prompts = [self._pick_prompt()]
        kept = prompts if len(prompts) < len(self._config.prompts) else []
        if self.options.promptfoo_provider and (provider := self._pick_provider()) and len(self._config.providers) > 1:
            kept.append(provider)
        return [entry for entry in kept if entry]

    def _entries_for(self, root: Path, *names: str) -> list[PromptOrProvider]:
        """The config's prompts that have these names. A selector may write an index as [0] or as .0."""
        paths = {os.path.realpath(root / re.sub(r"\[(\d+)\]$|\[(\d+)\](?=\.)", r".\1\2", name)) for name in names}
        return [prompt for prompt in self._config.prompts if prompt.path and os.path.realpath(prompt.path) in paths]


def _has_own_words(prompt: Path) -> bool:
    passages = load_prompt(prompt, Path()).passages
    return not all(_ONLY_VARIABLES.fullmatch(passage.text) for passage in passages if passage.instructs)


def _count_parts(prompt: PromptOrProvider) -> int:
    path = prompt.path
    return len(_SEPARATOR.split(read_text(path))) if path and path.match("*.txt") and path.is_file() else 1


def _about(cases: Cases) -> Iterator[Notice]:
    if cases.unlisted:
        message = (
            f"Only promptfoo can list the tests of {', '.join(cases.unlisted)}, so they count as one eval. "
            "To get a result for each, put them in a YAML, JSON or CSV file."
        )
        yield Notice(code="promptfoo-tests-unlisted", message=message)
    if cases.tied_to_others:
        message = (
            f"Tests that are tied to other prompts or providers are left out: {_some(cases.tied_to_others)}. "
            "To verify those too, pass `all` to --promptfoo-prompt and --promptfoo-provider."
        )
        yield Notice(code="promptfoo-tests-left-out", message=message)
    if cases.comparing:
        message = (
            "select-best and max-score compare several prompts or providers, and causeval tests one, so these "
            f"assertions are left out of: {_some(cases.comparing)}. A test with no other assertion is no eval here. "
            "Give it one that checks a single reply."
        )
        yield Notice(code="promptfoo-tests-left-out", message=message)
    for file, columns in cases.odd_columns.items():
        if columns:
            message = (
                f"{file}: promptfoo does not understand these columns, so they check nothing: {_some(columns)}. "
                "Assertions go in __expected, with two underscores and in lower case."
            )
            yield Notice(code="promptfoo-columns-unread", message=message)


def _some(names: list[str]) -> str:
    return excerpt(", ".join(dict.fromkeys(names)), 200)


def _unread(choice: PromptOrProvider) -> str:
    file = choice.names[-1]
    return f"promptfoo ignores a prompt's `file` key, so it never sends {file}. Write `raw: {FILE}{file}` in its place."


def _default_texts(config: PromptfooConfig) -> list[str]:
    """The names of the texts that every test is given, the likeliest to be a system prompt first."""
    default = config.data.get("defaultTest")
    values = default.get("vars") if isinstance(default, dict) else None
    texts = (
        {name: value for name, value in values.items() if isinstance(value, str)} if isinstance(values, dict) else {}
    )
    candidates = [
        shown(config.folder / value.removeprefix(FILE))
        if value.startswith(FILE)
        else f"{shown(config.path)}::defaultTest.vars.{name}"
        for name, value in texts.items()
    ]
    return sorted(candidates, key=lambda name: "system" not in name.lower())


def _what_to_pass(config: PromptfooConfig) -> str:
    prompt = shlex.quote(next(iter(_default_texts(config)), "prompts/system.md"))
    command = f"causeval scan {prompt} --promptfoo {shlex.quote(shown(config.path))}"
    return f"Name the system prompt's own text, as in: {command}"
