"""Open a project as it was at a commit, and take its snapshot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from causeval.changes.base_settings import BaseCommit, BranchSettings
from causeval.changes.comparison import Comparison
from causeval.changes.export import Export, export_into, file_of
from causeval.changes.fingerprints.requests import calls_another_model, models_in
from causeval.errors import UsageError
from causeval.extractor.overrides import apply_overrides
from causeval.files import shown, write_text
from causeval.model.base import Notice
from causeval.model.config import Config, Overrides
from causeval.model.snapshot import Snapshot
from causeval.pipeline.past.fingerprints import fingerprints_by, loadable
from causeval.pipeline.past.lock_links import with_locked_links
from causeval.pipeline.project import Project, load_project, patterns_beside
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.config import LoadedConfig, find_config, load_config, no_config, project_root
from causeval.project.evals import without_strays
from causeval.project.lock_file import OpenedLock
from causeval.project.options import Options, PathName, as_list
from causeval.prompts.gathering import Gatherer
from causeval.providers.analyst import Analyst
from causeval.providers.roles import Models
from causeval.scratch import ScratchFolder
from causeval.suites.adapters import adapter_for, tool_of, with_suite, without_suite
from causeval.suites.skills.finding import as_skills


@dataclass(frozen=True)
class OldSide:
    project: Project
    """The project's files are copies in the scratch folder. No model may be built from its config."""
    notices: list[Notice]
    is_complete: bool
    """False if something could not be read, or the present config had to stand in."""


@dataclass(frozen=True)
class SinceCommit:
    """A commit, compared with the project that is being verified."""

    comparison: Comparison
    old: OldSide
    locked_keys: frozenset[str]
    has_other_model: bool


@dataclass(frozen=True)
class _Evals:
    """Where a commit's evals are."""

    files: list[Path] = field(default_factory=list)
    suite: PathName | Sequence[PathName] | None = None
    """The value of the test tool's flag."""


def since_commit(
    ref: str, project: Project, snapshot: Snapshot, options: Options, analyst: Analyst | None
) -> SinceCommit:
    root = project.loaded.root
    with ScratchFolder() as scratch:
        history = History(options, scratch)
        commit = history.export(ref)
        # The working tree's lock may already have forgotten a detector that was deleted since.
        history.use_lock_of(commit)
        if not history.lock.content and not options.settings_from:
            history.lock = project.lock
        is_found = not (options.prompt or project.config.prompt or options.skills)
        found = [root / file.name for file in loadable([file.name for file in project.files], root)] if is_found else []
        old, lock = history.old_side(commit, searched=found), history.lock.content
        then = with_risks_accepted(history.snapshot(old.project, analyst, None, commit), project.config)
    seen = project.watcher.first_pass if project.watcher else None
    has_other_model = bool(
        lock and seen and calls_another_model(lock.setup.watched_models, models_in(seen.calls), {}, {})
    )
    keys = frozenset(entry.key for entry in lock.rules) if lock else frozenset[str]()
    return SinceCommit(Comparison(then, fingerprints_by(lock, project, snapshot)), old, keys, has_other_model)


def with_risks_accepted(old: Snapshot, present: Config) -> Snapshot:
    """Apply the present accepted risks to the old rules, since that is how a protected rule is removed on purpose."""
    overrides = Overrides(accepted_risks=present.overrides.accepted_risks)
    return replace(old, rules=apply_overrides(old.rules, overrides)[0])


class History:
    """Opens a project at any commit, in a scratch folder. Where an export is None, it stands for the working tree."""

    def __init__(self, options: Options, scratch: Path) -> None:
        self._given = options.config_path
        self._config = find_config(self._given)
        self._root = project_root(self._given)
        self._options = as_skills(options, self._present)
        self._adapter = adapter_for(self._options)
        self._scratch = scratch
        self.lock = OpenedLock()
        """Every opened project gets this lock, so that all sides have the same labels and measured links."""
        # A project needs a prompt and an eval pattern, so a commit that has none gets these empty ones.
        self._no_prompt, self._no_evals = scratch / "no-prompt.md", scratch / "no-evals"
        write_text(self._no_prompt, "")

    def export(self, ref: str) -> Export:
        return export_into(self._scratch, ref, self._given)

    def use_lock_of(self, export: Export, later: Export | None = None) -> None:
        self.lock = OpenedLock() if self._options.lock is False else export.lock(later)

    def snapshot(
        self, project: Project, analyst: Analyst | None, models: Models | None, export: Export | None
    ) -> Snapshot:
        """Take a snapshot with the lock's rules, links and fingerprints. `export` is where the prompts come from."""
        root = self._root_in(export) if export else self._root
        snapshot = take_snapshot(project, analyst, None if self._options.prompt else root)
        snapshot = with_locked_links(snapshot, project, models)
        if not project.lock.content:
            snapshot = fingerprints_by(None, project, snapshot)
        return replace(snapshot, label=export.commit.label, commit=export.commit.sha) if export else snapshot

    def checkout(self, settings: LoadedConfig, needs_prompt: bool, needs_evals: bool) -> Project:
        """Open the working tree. When two commits are compared, it may lack their prompts or evals."""
        named = self._without_empty_folders(self._prompts(settings.config, self._root))
        prompts = self._with_locked(named, self._root) if needs_prompt else []
        options = replace(self._options, prompt=prompts or [self._no_prompt])
        options = options if needs_evals else self._with_evals(options, _Evals())
        return load_project(options, settings, lock=self.lock, is_compared=True)

    def new_side(self, export: Export, base: BaseCommit, with_evals: bool) -> tuple[Project, BranchSettings]:
        """Open the newer commit. An unreadable file is an error, as it would be in a checkout of that commit."""
        label = export.commit.label
        try:
            settings = base.settings_for(export)
            config = settings.judged_by.config
            prompts = self._prompts(config, self._root)
            if missing := [shown(path) for path in prompts if not export.prompt(path)]:
                raise UsageError(f"{', '.join(missing)}: not in {label}. Commit it, or name it with --prompt.")
            evals = self._evals(export, config, self._root) if with_evals else _Evals()
            if with_evals and evals == _Evals() and self._options.fail_on == "threshold":
                raise UsageError(f"{label} has no eval file. A gate needs evals: check `evals`, or --evals.")
            loaded = replace(settings.judged_by, root=self._root_in(export))
            copies = self._without_empty_folders(filter(None, map(export.prompt, prompts)))
            return self._open(loaded, self._with_locked(copies, loaded.root), evals, self.lock), settings
        except UsageError as error:
            raise UsageError(export.with_ref_paths(error), code=error.code) from None

    def old_side(self, export: Export, later: Export | None = None, searched: Sequence[Path] = ()) -> OldSide:
        """Open the older commit. An unreadable file is only a warning, since the change under review may be its fix.

        `searched` holds the prompts to use in place of a search of the project's folder.
        """
        notices, lock = [], replace(self.lock, of_branch=None)

        def unreadable(consequence: str, error: UsageError) -> None:
            message = f"{consequence}: {export.with_ref_paths(error)} Review this change by hand."
            notices.append(Notice(code="ref-unreadable", message=message))

        try:
            own = export.former_config(later)
            config = load_config(own.path) if own else None
        except UsageError as error:
            unreadable("The present config stands in for the old one", error)
            own, config = None, None
        config = config or replace(self._present, root=self._root_in(export))
        settings, root = config.config, own.root if own else self._root

        prompts, named = [], self._prompts(settings, root)
        for path in searched if searched and named == [self._root] else named:
            if (found := self._old_prompt(export, path, later, notices)) and self._without_empty_folders([found]):
                try:
                    self._open(config, [found], _Evals(), lock)
                    prompts.append(found)
                except UsageError as error:
                    unreadable("The old prompt's rules count as new", error)
        prompts = self._with_locked(prompts, config.root)
        try:
            project = self._open(config, prompts, self._evals(export, settings, root), lock)
        except UsageError as error:
            unreadable("The old evals were left out, so a deleted one goes unseen", error)
            project = self._open(config, prompts, _Evals(), lock)
        is_read = all(notice.code != "ref-unreadable" for notice in notices)
        return OldSide(project, notices, is_read and (own is not None or self._config is None))

    def searches(self, settings: LoadedConfig) -> bool:
        """Whether the prompts are whatever the project's folder holds."""
        return self._prompts(settings.config, self._root) == [self._root]

    @cached_property
    def _present(self) -> LoadedConfig:
        """The checkout's config, to stand in for a commit's. It reads no variable for a model."""
        return load_config(self._config, trusted=no_config())

    def _root_in(self, export: Export) -> Path:
        folder = export.folder / self._root.resolve().relative_to(export.commit.repository.top)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _prompts(self, settings: Config, root: Path) -> list[Path]:
        return (
            [Path(name) for name in as_list(self._options.prompt)]
            or self._prompts_of_suite()
            or [root / name for name in settings.prompt]
            or [self._root / name for name in self._present.config.prompt]
            or [self._root]
        )

    def _prompts_of_suite(self) -> list[Path]:
        """The prompts that the suite's config names. A prompt that code builds is left to the lock or a search."""
        try:
            return self._adapter.prompts_without_running() if self._adapter else []
        except UsageError as error:
            if error.code != "prompt-is-built":
                raise
            return []

    def _with_locked(self, prompts: Sequence[Path], root: Path) -> list[Path]:
        """Add the lock's prompts. They go before a folder to search, so their rules are numbered as `verify` did."""
        names = (
            []
            if self._options.prompt or self._options.skills
            else [name for lock in self.lock.all for name in lock.prompts]
        )
        locked = [root / file.name for file in loadable(names, root)]
        return [*locked, *prompts] if any(path.is_dir() for path in prompts) else [*prompts, *locked]

    def _without_empty_folders(self, paths: Iterable[Path]) -> list[Path]:
        """Drop the folders that hold no prompt, since one side of a comparison may have none yet, or none any more."""
        return [
            path for path in paths if not file_of(path).is_dir() or any(Gatherer(path, not self._adapter).search(path))
        ]

    def _old_prompt(self, export: Export, path: Path, later: Export | None, notices: list[Notice]) -> Path | None:
        file, label = file_of(path), export.commit.label
        if copy := export.prompt(path):
            return copy
        if (former := export.former_path(file, later)) and (copy := export.prompt(former)):
            return copy.with_name(copy.name + path.name.removeprefix(file.name))
        message = f"{shown(file)} is not in {label}, so its rules are new. If it was moved, commit the move by itself."
        notices.append(Notice(code="prompt-new", message=message))
        return None

    def _evals(self, export: Export, settings: Config, root: Path) -> _Evals:
        if self._adapter:
            patterns, folder = patterns_beside(self._adapter, self._options, settings, root)
            beside = [path for pattern in patterns for path in export.eval_files(pattern, folder)]
            suite = getattr(self._options, tool_of(self._options) or "")
            if self._adapter.reads_source:
                suite = self._adapter.at_commit(export.place, self._root, root)
            return _Evals(beside, suite) if suite is not None else _Evals()
        patterns, folder = (as_list(self._options.evals), Path()) if self._options.evals else (settings.evals, root)
        files = [path for pattern in patterns for path in export.eval_files(pattern, folder)]
        is_named = self._options.evals or "evals" in settings.model_fields_set
        return _Evals(files if is_named else without_strays(files)[0])

    def _open(self, config: LoadedConfig, prompts: Sequence[Path], evals: _Evals, lock: OpenedLock) -> Project:
        options = replace(self._options, prompt=prompts or [self._no_prompt])
        return replace(load_project(self._with_evals(options, evals), config, lock=lock, is_compared=True), warnings=())

    def _with_evals(self, options: Options, evals: _Evals) -> Options:
        options, files = replace(options, fail_on=None), as_list(evals.files or [self._no_evals])
        if evals.suite is None:
            return replace(without_suite(options), evals=files)
        return replace(with_suite(options, evals.suite), evals=None if options.skills else files)
