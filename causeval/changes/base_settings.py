"""Read the config of a base ref, and judge a branch by it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from causeval.changes import loosening
from causeval.changes.export import Export, exported, file_of
from causeval.changes.settings import governing, models_only_in
from causeval.errors import UsageError
from causeval.extractor.extract import extract
from causeval.extractor.overrides import apply_overrides
from causeval.files import shown
from causeval.model.base import Notice
from causeval.model.changes import Loosening
from causeval.model.prompt import PromptFile
from causeval.model.rules import Rule
from causeval.project.config import LoadedConfig, find_config, load_config, no_config, project_root
from causeval.project.evals import find_eval_files
from causeval.prompts.gathering import load_prompts
from causeval.providers.analyst import Analyst


@dataclass(frozen=True)
class BranchSettings:
    judged_by: LoadedConfig
    """The settings in force: the base's, apart from the few that a branch may change, such as its prompts."""
    own: LoadedConfig
    """The config as the branch wrote it. It is untrusted, so no model may be built from it."""
    base: LoadedConfig | None
    refused_models: list[str]
    """The model sections in which the branch names an address, a key or a variable that the base does not."""
    notices: list[Notice]
    loosened_keys: list[Loosening]
    """The loosened settings that can be seen without reading the rules."""

    def loosened(
        self, files: Sequence[PromptFile], analyst: Analyst | None = None, earlier: Sequence[Rule] = ()
    ) -> list[Loosening]:
        """Every setting that the branch loosens, including overrides that ignore a rule or accept its risk."""
        if self.base is None or self.base.config.overrides == self.own.config.overrides:
            return self.loosened_keys
        rules = extract(files, analyst).rules
        judged, own = (apply_overrides(rules, side.config.overrides)[0] for side in (self.base, self.own))
        return [*loosening.in_rules(judged, own, earlier), *self.loosened_keys]

    def warnings(self, files: Sequence[PromptFile]) -> list[Notice]:
        """The notices, and a warning for each loosened setting, since a report has no separate list for them."""
        found = (
            Notice(code="config-loosened", message=f"{loosening.key}: {loosening.message} Review that change.")
            for loosening in self.loosened(files)
        )
        return [*self.notices, *found]


class BaseCommit:
    """The commit that a branch is judged by. Paths always refer to the checkout, even for a file read from a commit."""

    def __init__(self, export: Export, later: Export | None = None) -> None:
        self._export = export
        self._config: LoadedConfig | None = None
        self._notices: list[Notice] = []
        try:
            if found := export.former_config(later):
                self._config = replace(load_config(found.path), root=found.root)
        except UsageError as error:
            message = (
                f"The present config stands in for the old one, so review its changes: {export.with_ref_paths(error)}"
            )
            self._notices.append(Notice(code="ref-unreadable", message=message))

    def settings_for(self, branch: Export | None = None) -> BranchSettings:
        """The settings that judge `branch`, or else the working tree."""
        path, root = find_config(self._export.given_config), project_root(self._export.given_config)
        if branch and (found := branch.config()):
            path = found.path
        elif branch and self._config:
            path = None
        # Variables that only the branch names are not read.
        own = replace(load_config(path, trusted=self._config or no_config()), root=root) if path else no_config(root)
        judged_by, base = governing(self._config, own), self._config
        changes: dict[str, object] = {}
        loosened = []
        if base:
            dropped = list(self._dropped_prompts(base, own, branch))
            kept = [os.path.relpath(path, root) for path in dropped if _is_prompt(path, branch)]
            changes["prompt"] = [*kept, *own.config.prompt]
            if path is None:
                # Without a config, nothing else says where the evals are or how they are linked.
                judged_by, changes = replace(base, root=root), {}
                loosened.append(Loosening(key="config", message="The config file is deleted or moved away."))
            loosened += [Loosening(key="prompt", message=f"{shown(path)} is no longer checked.") for path in dropped]
            loosened += _dropped_evals(base, own, branch) + loosening.in_settings(base.config, own.config)
        notices = list(self._notices)
        if refused := models_only_in(own, base):
            changes["analysis"] = "offline"
            notices.append(refusal(refused, "this branch", self._export.commit.label))
        judged_by = replace(judged_by, config=judged_by.config.model_copy(update=changes))
        return BranchSettings(judged_by, own, base, refused, notices, loosened)

    def _dropped_prompts(self, base: LoadedConfig, own: LoadedConfig, branch: Export | None) -> Iterator[Path]:
        """The base's prompts that the branch's config no longer names, except those that were only renamed."""
        before, named = _prompts(base), _prompts(own)
        added = [file_of(path) for path in named if path not in before]
        for path in before:
            if path in named:
                continue
            is_renamed = not _is_prompt(path, branch) and any(
                file_of(path) in (new_path, self._export.former_path(new_path, branch)) for new_path in added
            )
            if not is_renamed:
                yield path


def refusal(sections: Sequence[str], named_by: str, not_by: str) -> Notice:
    listed = ", ".join(f"`{section}`" for section in sections)
    message = (
        f"Under {listed}, {named_by} names an address, a key or a variable that {not_by} does not. "
        "It was not used, and the rules were read offline. "
        "To use that model, merge its settings first."
    )
    return Notice(code="model-not-trusted", message=message)


def settings_from(config: Path | None, ref: str) -> BranchSettings:
    with exported(config, ref) as export:
        return BaseCommit(export).settings_for()


def _prompts(loaded: LoadedConfig) -> list[Path]:
    return [Path(os.path.normpath(loaded.root / name)) for name in loaded.config.prompt]


def _is_prompt(path: Path, branch: Export | None) -> bool:
    place = branch.prompt(path) if branch else path
    if place is None:
        return False
    try:
        load_prompts([place], place.parent)
    except UsageError:
        return False
    return True


def _dropped_evals(base: LoadedConfig, own: LoadedConfig, branch: Export | None) -> list[Loosening]:
    """The eval files that the branch's globs no longer find.

    Both sets of globs are tried on the branch's files, so moving the files along with the globs drops nothing.
    """

    def found(loaded: LoadedConfig) -> set[Path]:
        patterns, root = loaded.config.evals, loaded.root
        files = [file for pattern in patterns for file in branch.eval_files(pattern, root)] if branch else None
        return {file.resolve() for file in (find_eval_files(patterns, root) if files is None else files)}

    if (base.root, base.config.evals) == (own.root, own.config.evals) or not (dropped := found(base) - found(own)):
        return []
    names = sorted(os.path.relpath(file, branch.place(own.root) if branch else own.root) for file in dropped)
    return [Loosening(key="evals", message=f"The globs no longer find {', '.join(names)}.")]
