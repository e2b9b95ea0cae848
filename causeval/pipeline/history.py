"""Open a project as it was at a commit."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from causeval.changes.revision import Revision
from causeval.errors import UsageError
from causeval.files import read_text, shown, write_text
from causeval.git import Commit, Repository
from causeval.model.base import Notice
from causeval.model.config import Config
from causeval.pipeline import promptfoo
from causeval.pipeline.export import Export
from causeval.pipeline.options import Options, as_list
from causeval.pipeline.survey import Survey
from causeval.pipeline.workspace import Workspace, open_workspace
from causeval.project.config import CONFIG_NAMES, find_config, load_config
from causeval.runners import pytest_arguments


@dataclass(frozen=True)
class Snapshot:
    workspace: Workspace
    """Its files are copies that last as long as the History. No model may be built from its config."""
    notices: list[Notice]
    is_complete: bool
    """False if something could not be read, or the present config had to stand in."""


@contextmanager
def open_history(options: Options) -> Iterator["History"]:
    config = find_config(Path(options.config) if options.config else None)
    root = config.absolute().parent if config else Path.cwd()
    with closing(Repository(root)) as repository, TemporaryDirectory(prefix="causeval-") as scratch:
        yield History(options, config, repository, Path(scratch).resolve())


class History:
    def __init__(self, options: Options, config: Path | None, repository: Repository, scratch: Path) -> None:
        self.repository = repository
        self._options = options
        self._config = config
        self._loaded = load_config(config)
        self._scratch = scratch
        # A workspace needs a prompt and an eval pattern. These stand for having none.
        self._no_prompt, self._no_evals = scratch / "no-prompt.md", scratch / "no-evals"
        write_text(self._no_prompt, "")

    def checkout(self, needs_prompt: bool, needs_evals: bool) -> Workspace:
        """The working tree. When two commits are compared, it may lack what they have."""
        prompts = self._prompts(self._loaded.config, self._loaded.root)
        present = [path for path in prompts if needs_prompt or _file_of(path).exists()]
        options = replace(self._options, prompt=present or [self._no_prompt])
        return open_workspace(options if needs_evals else self._with_evals(options, []))

    def new_side(self, commit: Commit, with_evals: bool) -> Workspace:
        """What cannot be read here is an error, as it would be in a checkout of the commit."""
        export = self._export(commit)
        try:
            own = self._own_config(export)
            config, root = own or self._borrowed_config(export)
            settings = load_config(config).config
            prompts = self._prompts(settings, root)
            if missing := [shown(path) for path in prompts if not export.file(_file_of(path))]:
                raise UsageError(f"{', '.join(missing)}: not in {commit.label}. Commit it, or name it with --prompt.")
            evals = self._evals(export, settings, root) if with_evals else []
            if with_evals and not evals and self._options.fail_on == "threshold":
                raise UsageError(f"{commit.label} has no eval file. A gate needs evals: check `evals`, or --evals.")
            return self._open(config, list(map(export.place, prompts)), evals)
        except UsageError as error:
            raise UsageError(export.reworded(error)) from None

    def old_side(self, commit: Commit, later: Commit | None = None) -> Snapshot:
        """What cannot be read here is a warning: the change under review may be the one that mends it."""
        export, notices = self._export(commit), []

        def unreadable(consequence: str, error: UsageError) -> None:
            notices.append(Notice(code="ref-unreadable", message=f"{consequence}: {export.reworded(error)}"))

        try:
            own = self._own_config(export) or self._moved_config(export, later)
            settings = load_config(own[0]).config if own else self._loaded.config
        except UsageError as error:
            unreadable("The present config stands in for the old one", error)
            own, settings = None, self._loaded.config
        config, root = own or self._borrowed_config(export)

        prompts = []
        for path in self._prompts(settings, root):
            if found := self._old_prompt(export, path, later, notices):
                try:
                    self._open(config, [found], [])
                    prompts.append(found)
                except UsageError as error:
                    unreadable("The old prompt's rules count as new", error)
        try:
            workspace = self._open(config, prompts, self._evals(export, settings, root))
        except UsageError as error:
            unreadable("The old evals were left out, so a deleted one goes unseen", error)
            workspace = self._open(config, prompts, [])
        is_read = all(notice.code != "ref-unreadable" for notice in notices)
        return Snapshot(workspace, notices, is_read and (own is not None or self._config is None))

    def _export(self, commit: Commit) -> Export:
        return Export(commit, Path(mkdtemp(dir=self._scratch)))

    def _own_config(self, export: Export) -> tuple[Path, Path] | None:
        """The copy of the commit's config, and the folder of the checkout that its paths start from."""
        root = self._loaded.root
        names = [self._config.name] if self._config else []
        if not self._config or self._config.name in CONFIG_NAMES:
            names += CONFIG_NAMES
        return next(((copy, root) for name in names if (copy := export.file(root / name))), None)

    def _moved_config(self, export: Export, later: Commit | None) -> tuple[Path, Path] | None:
        former = self._config and self._former_path(export, self._config, later)
        if former and self._config and former.suffix == self._config.suffix and (copy := export.file(former)):
            return copy, former.parent
        return None

    def _borrowed_config(self, export: Export) -> tuple[Path, Path]:
        root = self._loaded.root
        copy = (
            export.folder / root.resolve().relative_to(self.repository.top) / (self._config or Path("none.yaml")).name
        )
        write_text(copy, read_text(self._config) if self._config else "")
        return copy, root

    def _prompts(self, settings: Config, root: Path) -> list[Path]:
        paths = (
            [Path(name) for name in as_list(self._options.prompt)]
            or (promptfoo.find_prompts(self._options) if self._options.promptfoo is not None else [])
            or [root / name for name in settings.prompt]
            or [self._loaded.root / name for name in self._loaded.config.prompt]
        )
        if not paths:
            raise UsageError("No prompt is named. Pass --prompt FILE, or set `prompt` in causeval.yaml.")
        return paths

    def _old_prompt(self, export: Export, path: Path, later: Commit | None, notices: list[Notice]) -> Path | None:
        file, label = _file_of(path), export.commit.label
        if export.file(file):
            return export.place(path)
        if (former := self._former_path(export, file, later)) and (copy := export.file(former)):
            notices.append(Notice(code="prompt-renamed", message=f"{shown(file)} was {shown(former)} at {label}."))
            return copy.with_name(copy.name + path.name.removeprefix(file.name))
        notices.append(Notice(code="prompt-new", message=f"{shown(file)} is not in {label}, so its rules are new."))
        return None

    def _former_path(self, export: Export, path: Path, later: Commit | None) -> Path | None:
        now = self._export(later).file(path) if later else path
        if now is None or not now.is_file():
            return None
        if later:
            return export.former_path(path, now.read_bytes(), later.entries.__contains__)
        return export.former_path(path, now.read_bytes(), lambda name: os.path.lexists(self.repository.top / name))

    def _evals(self, export: Export, settings: Config, root: Path) -> list[Path]:
        if self._options.pytest is not None:
            return self._pytest_paths(export, root)
        if self._options.promptfoo is not None:
            config = Path(self._options.promptfoo)
            # Its tests may be in any file beside it.
            export.tree(config if config.is_dir() else config.parent)
            return [copy] if (copy := export.place(config)).exists() else []
        if self._options.scenarios is not None:
            path = Path(self._options.scenarios)
            # A scenario may extend or import files anywhere.
            export.tree(self.repository.top, "*.y*ml")
            export.file(path)
            return [copy] if (copy := export.place(path)).exists() else []
        patterns, folder = (as_list(self._options.evals), Path()) if self._options.evals else (settings.evals, root)
        return [path for pattern in patterns for path in export.eval_files(pattern, folder)]

    def _open(self, config: Path, prompts: Sequence[Path], evals: Sequence[Path]) -> Workspace:
        options = replace(self._options, config=config, prompt=prompts or [self._no_prompt])
        workspace = open_workspace(self._with_evals(options, evals))
        workspace.notices.clear()
        return workspace

    def _with_evals(self, options: Options, evals: Sequence[Path]) -> Options:
        options = replace(options, fail_on=None)
        if evals and options.promptfoo is not None:
            return replace(options, promptfoo=evals[0])
        if evals and options.scenarios is not None:
            return replace(options, scenarios=evals[0])
        if evals and options.pytest is not None:
            # The arguments lead to the copies, which stand beside the copy of the config.
            return replace(options, pytest=shlex.join(pytest_arguments.split(options.pytest, self._loaded.root)))
        no_suite = replace(options, pytest=None, junit_command=None, promptfoo=None, scenarios=None)
        no_choice = replace(no_suite, promptfoo_prompt=None, promptfoo_provider=None)
        return replace(no_choice, evals=as_list(evals or [self._no_evals]))

    def _pytest_paths(self, export: Export, root: Path) -> list[Path]:
        words = pytest_arguments.split(self._options.pytest or "", self._loaded.root)
        arguments = pytest_arguments.parse(words, self._loaded.root)
        paths = [Path(os.path.normpath(root / each.partition("::")[0])) for each in arguments.targets or ["."]]
        for folder in {each for path in paths for each in (path, *path.parents)}:
            for name in pytest_arguments.SETTINGS_FILES:
                export.file(folder / name)
        if named := arguments.last("-c", "--config-file"):
            export.file(root / named)
        copies = [export.file(path) or export.tree(path, "*.py") for path in paths]
        return [copy for copy in copies if copy.exists()]


def _file_of(prompt: Path) -> Path:
    """A prompt's name may go on after its file's, as in agent.py::SYSTEM_PROMPT."""
    return prompt.with_name(prompt.name.partition("::")[0]) if prompt.name else prompt


def as_revision(workspace: Workspace, found: Survey, commit: Commit | None) -> Revision:
    return Revision(
        label=commit.label if commit else "working tree",
        rules=found.extraction.rules,
        evals={case.id: case.model_dump(mode="json", exclude_defaults=True) for case in workspace.suite.evals},
        links=found.links,
        mapping_confidence=workspace.config.thresholds.mapping_confidence,
        commit=commit.sha if commit else None,
    )
