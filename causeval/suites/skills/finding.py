"""Find skills and their eval files, and decide whether a command is about skills."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from causeval.errors import UsageError
from causeval.model.prompt import SKILL_FILE
from causeval.project.config import LoadedConfig
from causeval.project.evals import find_eval_files, load_suite
from causeval.project.options import Options, as_list
from causeval.project.tree import entries, walk
from causeval.prompts.includes import AGENT_FILES
from causeval.suites.adapters import runner_flag
from causeval.suites.inventory import project_top

EVALS_FILE = "evals.json"
_NOT_SEARCHED = {"node_modules", "__pycache__", "site-packages"}
# How far above a skill its evals are looked for. This reaches the top of plugins/NAME/skills/NAME.
_LEVELS_ABOVE = 4


def as_skills(options: Options, loaded: LoadedConfig) -> Options:
    """If the prompts named are skills that bring their own evals, move them to `options.skills`."""
    if options.skills:
        return options
    named = [Path(name) for name in as_list(options.prompt)] or [loaded.root / name for name in loaded.config.prompt]
    has_own_runner = runner_flag(replace(options, agent=None)) is not None
    if options.agent is not None and not has_own_runner and (agent_files := _agent_files(named or [loaded.root])):
        return replace(options, prompt=None, evals=None, skills=[*agent_files, _cases_for(agent_files[0], options)])
    if not named and not has_own_runner and main_file(loaded.root):
        named = [loaded.root]
    found = {path: _skills_named_by(path) for path in named}
    if named and all(found.values()) and not has_own_runner:
        eval_files = _eval_files_for_skills(
            options, loaded, [folder for folders in found.values() for folder in folders]
        )
        if eval_files is not None:
            folders = [path if path.is_dir() else path.parent for path in named]
            return replace(options, prompt=None, evals=None, skills=[*folders, *eval_files])
    if options.agent is not None or options.references:
        raise UsageError(
            "--agent and --references are for Agent Skills that are tested by their own evals.json, and --agent for "
            "an AGENTS.md or CLAUDE.md too. Name only skills' folders or such files, and no other evals."
        )
    if not any(found[path] for path in named if path.is_dir()):
        return options
    prompts = [main_file(folder) or path for path in named for folder in found[path] or [path]]
    return replace(options, prompt=prompts)


def _agent_files(named: Sequence[Path]) -> list[Path]:
    """The AGENTS.md and CLAUDE.md files that are named, or that stand in a named folder without skills."""
    found = []
    for path in named:
        candidates = sorted(path.iterdir()) if path.is_dir() and not _skills_named_by(path) else [path]
        own = [file for file in candidates if file.name.lower() in AGENT_FILES and file.is_file()]
        if not own:
            return []
        found += own
    # CLAUDE.md is often a link to AGENTS.md.
    return list({file.resolve(): file for file in reversed(found)}.values())[::-1]


def _cases_for(agent_file: Path, options: Options) -> Path:
    named = find_eval_files(as_list(options.evals), Path()) if options.evals else []
    found = named or [
        path for path in [evals_file(agent_file.parent) or evals_file(Path())] if path and not options.evals
    ]
    if len(found) != 1 or found[0].suffix.lower() != ".json":
        raise UsageError(
            f"--agent needs a JSON file of cases for {agent_file.name}: evals/{EVALS_FILE}, or --evals FILE. "
            'Write it as {"evals": [{"prompt": "Add a flag", "assertions": ["It updates the changelog"]}]}.'
        )
    return found[0]


def _skills_named_by(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 - it never raises
        return [path.parent] if path.name.lower() == SKILL_FILE and path.is_file() else []
    folders = skill_folders(path)
    # An application may keep a skill somewhere among its own prompts. That does not make it a folder of skills.
    is_about_skills = any(path in (folder, folder.parent) or evals_file(folder) for folder in folders)
    return folders if is_about_skills else []


def _eval_files_for_skills(options: Options, loaded: LoadedConfig, folders: Sequence[Path]) -> list[Path] | None:
    """The skills' eval files that the user names, or None if the skills are ordinary prompts here.

    Skills are ordinary prompts if the project's evals are in causeval's own format, or if it has no evals at all.
    """
    patterns, start = (as_list(options.evals), Path()) if options.evals else (loaded.config.evals, loaded.root)
    files = find_eval_files(patterns, start)
    beside_skills = {found.resolve() for found in map(evals_file, folders) if found}
    if not (options.evals or "evals" in loaded.config.model_fields_set):
        if not (beside_skills or files or options.references or options.agent is not None):
            return None
        brings_evals = not all(map(_is_own_format, beside_skills))
        return [] if brings_evals or not any(map(_is_own_format, files)) else None
    if not files or any(file.name.lower() != EVALS_FILE or _is_own_format(file) for file in files):
        return None
    elsewhere = [file for file in files if file.resolve() not in beside_skills]
    if elsewhere and len(folders) + len(elsewhere) > 2:
        raise UsageError(f"An {EVALS_FILE} that is kept apart from its skill goes with one skill. Name one of each.")
    return elsewhere


def _is_own_format(file: Path) -> bool:
    try:
        return bool(load_suite([file]).origins)
    except UsageError:
        return False


def main_file(folder: Path) -> Path | None:
    """The folder's SKILL.md, in any letter case."""
    names = [entry.name for entry in entries(folder) if not entry.is_dir()]
    return next((folder / name for name in sorted(names) if name.lower() == SKILL_FILE), None)


def skill_folders(folder: Path) -> list[Path]:
    """The folder if it is a skill, or else the skills below it. A sample skill inside another does not count."""
    if main_file(folder):
        return [folder]

    def enters(entry: os.DirEntry[str], _: bool) -> bool:
        return _is_searched(Path(entry)) and not main_file(Path(entry))

    below = (
        Path(entry) for entry, _ in walk(folder, enters, finds_ignored=False) if entry.is_dir(follow_symlinks=False)
    )
    return [inner for inner in below if _is_searched(inner) and main_file(inner)]


def _is_searched(folder: Path) -> bool:
    # Hidden folders are skipped, since they hold skills that developers installed, and copies of the project's own. A
    # hidden folder directly under skills/, such as skills/.curated, is a category of a catalogue and is searched.
    is_category = folder.absolute().parent.name == "skills" and folder.name not in (".git", ".causeval")
    return (is_category or not folder.name.startswith(".")) and folder.name not in _NOT_SEARCHED


def evals_file(folder: Path) -> Path | None:
    return next((path for path in places_for_evals(folder) if path.is_file()), None)


def places_for_evals(folder: Path) -> Iterator[Path]:
    """Where a skill's evals may be, the usual place first."""
    yield from (folder / "evals" / EVALS_FILE, folder / EVALS_FILE)
    folder = Path(os.path.normpath(folder.absolute()))
    top, name = project_top(folder), folder.name
    if top == folder and not (top / ".git").exists() and folder.is_relative_to(Path.cwd()):
        # Nothing marks a project, as in an unpacked archive.
        top = Path.cwd()
    for above in folder.parents[:_LEVELS_ABOVE]:
        if not above.is_relative_to(top):
            return
        yield from (above / "evals" / name / EVALS_FILE, above / "evals" / f"{name}.json")
        # In a repository with one skill, the evals at its top are that skill's.
        if (above / "evals" / EVALS_FILE).is_file() and len(skill_folders(above)) == 1:
            yield above / "evals" / EVALS_FILE
