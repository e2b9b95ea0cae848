"""Open a project as it was at a commit."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from causeval.changes.base_settings import BaseCommit, BranchSettings
from causeval.changes.export import Export, file_of
from causeval.changes.lock.at_ref import lock_at
from causeval.changes.revision import Revision
from causeval.errors import UsageError
from causeval.files import shown, write_text
from causeval.git import Commit, Repository
from causeval.model.base import Notice
from causeval.model.config import Config
from causeval.model.snapshot import Snapshot
from causeval.pipeline.project import Project, load_project, patterns_beside
from causeval.project.config import LoadedConfig, find_config, load_config, no_config, project_root
from causeval.project.evals import without_strays
from causeval.project.lock_file import OpenedLock
from causeval.project.options import Options, PathName, as_list
from causeval.prompts.gathering import Gatherer
from causeval.suites.adapters import adapter_for, with_suite, without_suite
from causeval.suites.skills.finding import as_skills


@dataclass(frozen=True)
class OldSide:
    project: Project
    """Its files are copies that last as long as the History. No model may be built from its config."""
    notices: list[Notice]
    is_complete: bool
    """False if something could not be read, or the present config had to stand in."""


@dataclass(frozen=True)
class _Evals:
    """Where a commit's evals are."""

    files: list[Path] = field(default_factory=list)
    suite: PathName | Sequence[PathName] | None = None
    """The value of the test tool's flag."""


@contextmanager
def open_history(options: Options) -> Iterator["History"]:
    with TemporaryDirectory(prefix="causeval-") as scratch:
        yield History(options, Repository(project_root(options.config_path)), Path(scratch).resolve())


class History:
    def __init__(self, options: Options, repository: Repository, scratch: Path) -> None:
        self.repository = repository
        self._given = options.config_path
        self._config = find_config(self._given)
        self._root = project_root(self._given)
        self._options = as_skills(options, self._present)
        adapter = adapter_for(self._options)
        self._adapter = adapter if adapter and adapter.reads_source else None
        self._scratch = scratch
        self._exports: dict[str, Export] = {}
        self.lock = OpenedLock()
        """Every project that it opens gets this lock, so that all sides have the same labels and measured links."""
        # A project needs a prompt and an eval pattern. These stand for having none.
        self._no_prompt, self._no_evals = scratch / "no-prompt.md", scratch / "no-evals"
        write_text(self._no_prompt, "")

    def use_lock_of(self, commit: Commit) -> None:
        self.lock = lock_at(self._export(commit), self._options)

    def base(self, commit: Commit, later: Commit | None) -> BaseCommit:
        return BaseCommit(self._given, self._export(commit), self._export(later) if later else None)

    def checkout(self, settings: LoadedConfig, needs_prompt: bool, needs_evals: bool) -> Project:
        """The working tree. When two commits are compared, it may lack what they have."""
        prompts = _without_empty_folders(self._prompts(settings.config, self._root)) if needs_prompt else []
        options = replace(self._options, prompt=prompts or [self._no_prompt])
        return load_project(options if needs_evals else self._with_evals(options, _Evals()), settings, lock=self.lock)

    def new_side(self, commit: Commit, base: BaseCommit, with_evals: bool) -> tuple[Project, BranchSettings]:
        """What cannot be read here is an error, as it would be in a checkout of the commit."""
        export = self._export(commit)
        try:
            settings = base.judge(export)
            config = settings.judged_by.config
            prompts = self._prompts(config, self._root)
            if missing := [shown(path) for path in prompts if not export.prompt(path)]:
                raise UsageError(f"{', '.join(missing)}: not in {commit.label}. Commit it, or name it with --prompt.")
            evals = self._evals(export, config, self._root) if with_evals else _Evals()
            if with_evals and evals == _Evals() and self._options.fail_on == "threshold":
                raise UsageError(f"{commit.label} has no eval file. A gate needs evals: check `evals`, or --evals.")
            loaded = replace(settings.judged_by, root=self._root_in(export))
            return self._open(
                loaded, _without_empty_folders(filter(None, map(export.prompt, prompts))), evals
            ), settings
        except UsageError as error:
            raise UsageError(export.with_ref_paths(error), code=error.code) from None

    def old_side(self, commit: Commit, later: Commit | None = None) -> OldSide:
        """What cannot be read here is a warning: the change under review may be the one that mends it."""
        export, notices = self._export(commit), []

        def unreadable(consequence: str, error: UsageError) -> None:
            notices.append(Notice(code="ref-unreadable", message=f"{consequence}: {export.with_ref_paths(error)}"))

        newer = self._export(later) if later else None
        try:
            own = export.config(self._given) or export.moved_config(self._given, newer)
            config = load_config(own[0]) if own else None
        except UsageError as error:
            unreadable("The present config stands in for the old one", error)
            own, config = None, None
        config = config or replace(self._present, root=self._root_in(export))
        settings, root = config.config, own[1] if own else self._root

        prompts = []
        for path in self._prompts(settings, root):
            if (found := self._old_prompt(export, path, newer, notices)) and _without_empty_folders([found]):
                try:
                    self._open(config, [found], _Evals())
                    prompts.append(found)
                except UsageError as error:
                    unreadable("The old prompt's rules count as new", error)
        try:
            project = self._open(config, prompts, self._evals(export, settings, root))
        except UsageError as error:
            unreadable("The old evals were left out, so a deleted one goes unseen", error)
            project = self._open(config, prompts, _Evals())
        is_read = all(notice.code != "ref-unreadable" for notice in notices)
        return OldSide(project, notices, is_read and (own is not None or self._config is None))

    def searches(self, settings: LoadedConfig) -> bool:
        """Whether the prompts are whatever the project's folder holds."""
        return self._prompts(settings.config, self._root) == [self._root]

    def _export(self, commit: Commit) -> Export:
        if commit.sha not in self._exports:
            self._exports[commit.sha] = Export(commit, self._scratch / commit.sha)
        return self._exports[commit.sha]

    @cached_property
    def _present(self) -> LoadedConfig:
        """The checkout's config, to stand in for a commit's. It reads no variable for a model."""
        return load_config(self._config, trusted=no_config())

    def _root_in(self, export: Export) -> Path:
        folder = export.folder / self._root.resolve().relative_to(self.repository.top)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _prompts(self, settings: Config, root: Path) -> list[Path]:
        return (
            [Path(name) for name in as_list(self._options.prompt)]
            or (self._adapter.find_prompts() if self._adapter else [])
            or [root / name for name in settings.prompt]
            or [self._root / name for name in self._present.config.prompt]
            or [self._root]
        )

    def _old_prompt(self, export: Export, path: Path, later: Export | None, notices: list[Notice]) -> Path | None:
        file, label = file_of(path), export.commit.label
        if copy := export.prompt(path):
            return copy
        if (former := export.former_path(file, later)) and (copy := export.prompt(former)):
            notices.append(Notice(code="prompt-renamed", message=f"{shown(file)} was {shown(former)} at {label}."))
            return copy.with_name(copy.name + path.name.removeprefix(file.name))
        notices.append(Notice(code="prompt-new", message=f"{shown(file)} is not in {label}, so its rules are new."))
        return None

    def _evals(self, export: Export, settings: Config, root: Path) -> _Evals:
        if self._adapter:
            patterns, folder = patterns_beside(self._adapter, self._options, settings, root)
            beside = [path for pattern in patterns for path in export.eval_files(pattern, folder)]
            suite = self._adapter.at_commit(export.place, self._root, root)
            return _Evals(beside, suite) if suite is not None else _Evals()
        patterns, folder = (as_list(self._options.evals), Path()) if self._options.evals else (settings.evals, root)
        files = [path for pattern in patterns for path in export.eval_files(pattern, folder)]
        is_named = self._options.evals or "evals" in settings.model_fields_set
        return _Evals(files if is_named else without_strays(files)[0])

    def _open(self, config: LoadedConfig, prompts: Sequence[Path], evals: _Evals) -> Project:
        options = replace(self._options, prompt=prompts or [self._no_prompt])
        return replace(load_project(self._with_evals(options, evals), config, lock=self.lock), warnings=())

    def _with_evals(self, options: Options, evals: _Evals) -> Options:
        options, files = replace(options, fail_on=None), as_list(evals.files or [self._no_evals])
        if evals.suite is None:
            return replace(without_suite(options), evals=files)
        return replace(with_suite(options, evals.suite), evals=None if options.skills else files)


def _without_empty_folders(paths: Iterable[Path]) -> list[Path]:
    """One side of a comparison may have no prompt yet, or none any more."""
    return [path for path in paths if not path.is_dir() or any(Gatherer(path).search(path))]


def as_revision(project: Project, found: Snapshot, commit: Commit | None) -> Revision:
    return Revision(
        label=commit.label if commit else "working tree",
        rules=found.rules,
        evals={case.id: case.model_dump(mode="json", exclude_defaults=True) for case in project.suite.evals},
        links=found.links,
        mapping_confidence=project.config.thresholds.mapping_confidence,
        commit=commit.sha if commit else None,
        trusts_guesses=project.config.thresholds.trust_guessed_links,
        detectors=found.detectors,
    )
