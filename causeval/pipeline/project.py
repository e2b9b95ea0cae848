"""Turn the options into a project and its models. No other stage reads the options."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

from causeval import redact
from causeval.errors import UsageError, missing_extra
from causeval.files import digest
from causeval.model.base import Notice
from causeval.model.budget import Budget
from causeval.model.config import Causal, Config
from causeval.model.prompt import PromptFile, PromptTexts
from causeval.pipeline.store import Store
from causeval.project.config import LoadedConfig
from causeval.project.documents import Document
from causeval.project.evals import Suite, find_eval_files, load_suite, without_strays
from causeval.project.lock_file import LOCK_NAME, OpenedLock, open_lock
from causeval.project.options import Options, as_list
from causeval.project.validation import validate
from causeval.prompts.gathering import load_prompts
from causeval.providers.roles import ModelFlags, Models
from causeval.simulation.defaults import with_defaults
from causeval.suites.adapters import adapter_for, check_suite_flags, runner_flag
from causeval.suites.base import ProjectUnderTest, SuiteAdapter
from causeval.suites.detecting.suites import find_suites
from causeval.suites.fencing import Fencing
from causeval.suites.watching.earlier_replies import EarlierReplies
from causeval.suites.watching.watcher import AnnounceFirstPass, Watcher


@dataclass(frozen=True)
class Project:
    """The config, the prompt files and the suite that a job works on. The options are not kept here."""

    loaded: LoadedConfig
    config: Config
    """The config with the flags applied."""
    files: list[PromptFile]
    suite: Suite
    store: Store
    warnings: Sequence[Notice]
    """The warnings from loading the project."""
    adapter: SuiteAdapter | None = None
    """The adapter for the team's own test tool, if that tool's tests are the evals."""
    runner_command: str | None = None
    """The value of --runner."""
    lock: OpenedLock = field(default_factory=OpenedLock)
    watcher: Watcher | None = None
    """Records the suite's model calls. It is set only if the suite is going to run and can be watched."""
    budget: Budget = field(default_factory=Budget)
    fencing: Fencing = field(default_factory=Fencing)
    is_shard: bool = False
    """Shards number their rules in source order, so that they agree whatever their output folders remember."""
    has_found_prompts: bool = False
    """Whether a first pass found prompts that were not named."""
    commands: dict[str, str] = field(default_factory=dict)
    """The commands that the reports suggest running next."""
    commands_in_project: dict[str, str] = field(default_factory=dict)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    started: float = field(default_factory=time.monotonic)

    @property
    def is_native(self) -> bool:
        """Whether the evals are in eval files, and causeval itself sends them to a model."""
        return self.adapter is None and self.runner_command is None

    @property
    def calls_model(self) -> bool:
        """Whether causeval itself asks the model under test, for its own evals or for a skill's."""
        return self.is_native or bool(self.adapter and self.adapter.calls_model)

    @property
    def prompt_hash(self) -> str:
        return digest([[passage.text for passage in file.passages] for file in self.files])

    @property
    def texts(self) -> PromptTexts:
        return {file.name: file.text for file in self.files}

    @property
    def for_adapter(self) -> ProjectUnderTest:
        config = self.config
        timeout_ms = config.runner_timeout_ms if "runner_timeout_ms" in config.model_fields_set else None
        project = ProjectUnderTest(
            self.loaded.root, self.texts, timeout_ms, config.suite, self.lock.evals, self.watcher
        )
        return replace(project, fencing=self.fencing, starts_cold=bool(self.adapter and self.adapter.options.cold))


def load_project(
    options: Options,
    loaded: LoadedConfig,
    may_run: bool = False,
    lock: OpenedLock | None = None,
    announce: AnnounceFirstPass | None = None,
    is_compared: bool = False,
    budget: Budget | None = None,
    needs_prompt: bool = True,
) -> Project:
    """Load the prompts, the suite and the lock. User code runs only with `may_run`, and then only to list tests.

    `lock` replaces the lock beside the config. `announce` is called before the suite's first watched run.
    """
    _check_flags(options)
    store = Store.at(options.out, loaded.root)
    causal = _causal(loaded.config.causal, options)
    config = loaded.config.model_copy(update={"causal": causal})
    adapter = adapter_for(options)
    is_watched = bool(may_run and adapter and adapter.can_be_watched and not options.no_watch)
    may_take_sent = bool(is_watched and adapter and not adapter.needs_named_prompt)
    is_gate = is_compared or options.fail_on == "threshold"
    files = _load_prompts(options, loaded, adapter, may_take_sent, is_gate, needs_prompt)
    lock = lock or open_lock(None if options.lock is False else loaded.root / LOCK_NAME)
    project = Project(loaded, config, files, Suite([]), store, (), adapter, options.runner, lock)
    project = replace(project, budget=budget or Budget(options.max_calls, options.max_usd))
    project = replace(project, fencing=Fencing(as_list(options.allow), has_consent=options.yes))
    if is_watched:
        watcher = Watcher(loaded.root, config, project.budget, announce)
        watcher.needed_for = watcher.needed_for if files else "finding its prompts"
        watcher.earlier_replies = EarlierReplies(store.first_pass if options.resume else None)
        project = replace(project, watcher=watcher)
    suite, notices = (
        adapter.load_evals(project.for_adapter, may_run) if adapter else _load_evals(options, loaded, files)
    )
    if adapter and not options.skills:
        suite = _with_accepted(suite, options, loaded, adapter)
    warnings = [*loaded.notices, *lock.warnings, *notices]
    return replace(project, suite=suite, warnings=warnings, is_shard=options.shard is not None)


def open_models(project: Project, options: Options) -> Models:
    cache = None if options.no_cache else project.store.cache
    return Models(project.loaded, _model_flags(options), cache, project.budget)


def _model_flags(options: Options) -> ModelFlags:
    record = Path(options.record) if options.record else None
    return ModelFlags(options.provider, options.model, options.base_url, options.offline, record, options.jobs)


def _check_flags(options: Options) -> None:
    for flag, value in (("--jobs", options.jobs), ("--max-calls", options.max_calls), ("--max-usd", options.max_usd)):
        if value is not None and not value > 0:
            raise UsageError(f"{flag} takes a number above 0.")
    if runner_flag(options) and options.record:
        raise UsageError("--record stores a model's replies, which a runner does not show. Use one of the two.")
    if options.dask and not find_spec("distributed"):
        raise missing_extra("dask", "--dask")
    if options.dask and options.record:
        raise UsageError("--record stores replies here, and with --dask they arrive elsewhere. Use one of the two.")
    check_suite_flags(options)


def _causal(configured: Causal, options: Options) -> Causal:
    flags = {
        "runsPerEval": options.runs,
        "method": options.method,
        "mutationType": options.mutation,
        "strictMutationValidation": options.strict or None,
    }
    data = configured.model_dump(exclude_unset=True) | {key: value for key, value in flags.items() if value is not None}
    return validate(Causal, Document("arguments", "", data, is_json=False))


def _load_prompts(
    options: Options,
    loaded: LoadedConfig,
    adapter: SuiteAdapter | None,
    may_take_sent: bool,
    is_gate: bool,
    needs_prompt: bool,
) -> list[PromptFile]:
    """Load the prompt files. The list is empty when the prompts will be taken from the suite's requests."""
    if options.sent is not None:
        if options.prompt or not may_take_sent:
            raise UsageError("--sent picks among the prompts that a watched suite sends. Name a suite, and no prompt.")
        return []
    paths = [Path(name) for name in as_list(options.prompt)]
    if not paths and adapter:
        try:
            paths = adapter.find_prompts() if may_take_sent else adapter.prompts_without_running()
        except UsageError as error:
            if not (may_take_sent and error.code == "prompt-is-built"):
                raise
    paths = paths or [loaded.root / name for name in loaded.config.prompt]
    if not paths and may_take_sent:
        return []
    if not paths and adapter:
        # The suite is not going to run, so a search of the source stands in for its requests.
        paths = [loaded.root]
    if not paths:
        raise UsageError(
            "No prompt is named. Find them with `causeval scan .`, pass the path of one, "
            "set `prompt` in causeval.yaml, or start a project with `causeval init`."
        )
    try:
        # An application's gate is not about AGENTS.md, unless that is named or is the only prompt there is.
        files = load_prompts(paths, loaded.root, searches_agent_files=not is_gate)
    except UsageError as error:
        if not (adapter or is_gate) and any(map(Path.is_dir, paths)) and (suites := find_suites(loaded.root)):
            # A scan continues without prompts, and suggests a suite whose run will reveal them.
            if not needs_prompt and len(paths) == 1:
                return []
            command = f"{suites[0].variables} causeval verify {suites[0].flags}".lstrip()
            raise UsageError(f"{error}\nNext: verify what your suite sends to its model.\n  {command}") from None
        if adapter or not is_gate:
            raise
        files = load_prompts(paths, loaded.root)
    limit = loaded.config.max_prompt_chars
    for file in files:
        redact.remember_key_lines(file.text)
        if limit and len(file.text) > limit:
            raise UsageError(f"{file.name}: longer than maxPromptChars ({limit}). Raise it or shorten the prompt.")
    return files


def patterns_beside(adapter: SuiteAdapter, options: Options, config: Config, root: Path) -> tuple[list[str], Path]:
    """The patterns of the eval files that run along with a team's suite, and the folder that they are relative to."""
    if options.evals:
        return as_list(options.evals), Path()
    return [config.generate.accepted_file, *adapter.eval_patterns(root)], root


def _with_accepted(suite: Suite, options: Options, loaded: LoadedConfig, adapter: SuiteAdapter) -> Suite:
    beside = load_suite(find_eval_files(*patterns_beside(adapter, options, loaded.config, loaded.root)))
    taken = {case.id for case in suite.evals}
    accepted = [with_defaults(case, loaded.config) for case in beside.evals if case.id not in taken]
    files, evals = [*suite.files, *beside.files], [*suite.evals, *accepted]
    return Suite(files, evals, beside.unreviewed, suite.origins | beside.origins, accepted)


def _load_evals(options: Options, loaded: LoadedConfig, prompts: list[PromptFile]) -> tuple[Suite, list[Notice]]:
    patterns, folder = (as_list(options.evals), Path()) if options.evals else (loaded.config.evals, loaded.root)
    prompt_paths = {(loaded.root / file.name).resolve() for file in prompts}
    files = [path for path in find_eval_files(patterns, folder) if path.resolve() not in prompt_paths]
    notices: list[Notice] = []
    if not (options.evals or "evals" in loaded.config.model_fields_set):
        files, notices = without_strays(files)
    if not files:
        message = f"No eval file matches {', '.join(patterns)}."
        if options.fail_on == "threshold":
            raise UsageError(f"{message} A gate needs evals: check `evals` in the config, or --evals.")
        advice = "If you have a test suite, name it, as with --pytest tests."
        return Suite([]), [*notices, Notice(code="no-evals", message=f"{message} {advice}")]
    suite = load_suite(files)
    suite.evals[:] = [with_defaults(case, loaded.config) for case in suite.evals]
    return suite, notices
