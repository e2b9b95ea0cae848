"""A skill with all that its cases need, and the evals that stand for their statements."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from causeval import redact
from causeval.files import digest, shown
from causeval.model.base import Notice
from causeval.model.evals import SkillEval
from causeval.prompts.includes import AGENT_FILES
from causeval.suites.skills.cases import CaseFile
from causeval.suites.skills.input_files import InputFile, SkillFiles, read_input
from causeval.suites.skills.statements import SkillStatement

_NAME = re.compile(r"\A\s*---\s*\n(?:(?!---).*\n)*?name:[ \t]*[\"']?([^\s\"'][^\n\"']*?)[\"']?[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    folder: Path
    main: Path
    references: list[InputFile]
    evals_file: Path | None
    root: Path

    @property
    def is_agent_file(self) -> bool:
        """An AGENTS.md or CLAUDE.md is tested as a skill is, but an agent reads it without being told to."""
        return self.main.name.lower() in AGENT_FILES

    def prompt_name(self, path: Path) -> str:
        """The name that a file has among the prompts, if it is one."""
        return Path(os.path.relpath(path, self.root)).as_posix()

    def as_own_file(self, path: Path | None) -> Path | None:
        """The skill's own file, SKILL.md or a reference, that the path leads to. None for any other path."""
        own = (self.main, *(reference.path for reference in self.references))
        return next((own_path for own_path in own if path and own_path and own_path.resolve() == path.resolve()), None)


@dataclass(frozen=True)
class SkillCase:
    id: str
    skill: Skill
    prompt: str
    files: list[InputFile]
    statements: dict[str, SkillStatement]
    """By eval id."""

    @property
    def judged(self) -> dict[str, str]:
        return {
            eval_id: statement.text for eval_id, statement in self.statements.items() if statement.expected.is_judged
        }


def skill_names(mains: Sequence[Path], root: Path) -> list[str]:
    """Each skill's name, which starts its eval ids: the name in its front matter, or its folder if names clash."""
    folders = [Path(os.path.relpath(main.parent, root)).as_posix() for main in mains]
    found = (_NAME.match(read_input(main.name, main).text or "") for main in mains)
    defaults = [Path(folder).name or main.stem.lower() for main, folder in zip(mains, folders, strict=True)]
    names = [name[1] if name else default for name, default in zip(found, defaults, strict=True)]
    uses = Counter(names)
    return [name if uses[name] == 1 else folder for name, folder in zip(names, folders, strict=True)]


def references_of(folder: Path, files: SkillFiles) -> list[InputFile]:
    names = (path.relative_to(files.folder).as_posix() for path in files.references())
    return [read_input(name, folder / name) for name in names]


def cases_of(skill: Skill, written: CaseFile, files: SkillFiles) -> list[SkillCase]:
    cases = []
    for written_case in written.cases:
        case_id = f"{skill.name}/{written_case.id}"
        inputs = [file for entry in written_case.files for file in files.inputs(entry)]
        statements = {f"{case_id}#{label}": statement for label, statement in written_case.statements.items()}
        cases.append(SkillCase(case_id, skill, written_case.prompt, inputs, statements))
        for file in inputs:
            redact.remember_key_lines(file.text or "")
    return cases


def evals_of(case: SkillCase, prompt_names: Collection[str]) -> Iterator[SkillEval]:
    skill = case.skill
    # A reference that is a prompt is hashed as one, so it is left out of the eval's hash.
    references = [
        reference
        for reference in skill.references
        if reference.path and skill.prompt_name(reference.path) not in prompt_names
    ]
    inputs = [file for file in case.files if not skill.as_own_file(file.path)]
    material = digest([(file.name, file.text) for file in (*references, *inputs)])[:16]
    for eval_id, statement in case.statements.items():
        yield SkillEval(
            id=eval_id,
            description=statement.text,
            input=case.prompt,
            expected=statement.expected,
            skill=None if skill.is_agent_file else skill.prompt_name(skill.folder),
            case=case.id,
            material=digest(material, statement.file)[:16] if statement.file else material,
        )


def files_left_out(skill: Skill, cases: Sequence[SkillCase], has_agent: bool) -> Iterator[Notice]:
    """Warn of files that cannot be given. An agent opens files itself, so for it they need not be text."""
    files = [*skill.references, *(file for case in cases for file in case.files)]
    left_out = {
        f"{file.name} ({file.problem})": None for file in files if file.problem and not (has_agent and file.path)
    }
    if left_out:
        message = (
            f"{shown(skill.evals_file or skill.main)}: these files are not given: {'; '.join(left_out)}. "
            "Name only text files that are in the project, and neither hidden nor ignored."
        )
        yield Notice(code="skill-file-left-out", message=message)
