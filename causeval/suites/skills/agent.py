"""Attempt a case with the user's agent, in a scratch copy of the project that holds the mutated skill."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from causeval import process
from causeval.errors import Fault
from causeval.files import digest
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptTexts
from causeval.providers.base import Meter
from causeval.redact import excerpt
from causeval.relay.fence import FencedRun
from causeval.suites.base import ProjectUnderTest
from causeval.suites.inventory import project_top, take_inventory
from causeval.suites.project_copy import CopyPool, ProjectCopy
from causeval.suites.skills.chat import MOST_CHARACTERS_OF_A_FILE, CaseAttempt, has_skill
from causeval.suites.skills.input_files import read_input
from causeval.suites.skills.skill import SkillCase

_PLACEHOLDER = re.compile(r"""(["']?)\{(prompt|skill)\}\1""")
_DEFAULT_SECONDS = 1800
_MOST_FILES_READ = 30
_NOT_WORK = {"node_modules", "__pycache__"}
# An agent starts different programs in each run. These are always allowed, as they only read or are fenced themselves.
_HARMLESS_PROGRAMS = (
    *("cat", "head", "tail", "ls", "wc", "grep", "rg", "diff", "which", "python", "python3", "node"),
    *("git status", "git diff", "git log", "git show"),
)


class AgentWorker:
    def __init__(self, command: str, project: ProjectUnderTest, cases: Sequence[SkillCase]) -> None:
        self.identity = digest(command)
        self._command = command
        self._project = project
        project.fencing.fence.allowed += _HARMLESS_PROGRAMS
        root = project.root.resolve()
        # The agent starts at the project's root, or for a skill outside the project in that skill's own folder.
        self._starts = {
            folder: root if folder.resolve().is_relative_to(project_top(root)) else folder.resolve()
            for folder in {case.skill.folder for case in cases}
        }
        pool_from = cache(lambda start: CopyPool(take_inventory(start)))
        self._pools: dict[Path, CopyPool] = {}
        for folder, start in self._starts.items():
            # Git may ignore the skill itself, as under .claude/. An inventory that starts there includes it.
            is_copied = folder.resolve() in pool_from(start).inventory.folders
            self._pools[folder] = pool_from(start if is_copied else folder.resolve())
        self._first_attempts: dict[str, CaseAttempt] = {}
        """Attempts on the original skill that were made to teach the fence. They are reused, since they are costly."""

    def attempt(self, prompts: PromptTexts, case: SkillCase, repetition: int, meter: Meter) -> CaseAttempt:
        fencing, original = self._project.fencing, self._project.prompts
        if prompts == original and (first := self._first_attempts.pop(case.id, None)):
            return first
        if prompts != original:
            if fencing.lacks_first_pass([case.id]):
                self._first_attempts[case.id] = self.attempt(original, case, 1, meter)
            if not fencing.fence.first_pass.shows_hooked_agent:
                fencing.require_consent("The agent's tools run in a program that is neither Python nor Node")
        done = []

        def start(fenced: FencedRun) -> dict[str, Outcome]:
            with self._pools[case.skill.folder].fresh_copy() as copy:
                done.append(self._attempt_in(copy, prompts, case, fenced))
            return {case.id: Outcome(case.id, "pass")}

        try:
            outcome = fencing.run(prompts, original, [case.id], start)[case.id]
        except OSError as error:
            raise Fault("runner-exit", f"the scratch copy for the agent failed: {error.strerror}") from None
        if outcome.fault:
            raise Fault(outcome.fault, outcome.detail or "")
        return done[0]

    def stop(self) -> None:
        process.end_all()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
        self._project.fencing.fence.close()

    def _attempt_in(self, copy: ProjectCopy, prompts: PromptTexts, case: SkillCase, fenced: FencedRun) -> CaseAttempt:
        skill, start = case.skill, self._starts[case.skill.folder]
        folder, workplace = copy.place(skill.folder.resolve()), copy.place(start)
        workplace.mkdir(parents=True, exist_ok=True)
        own_files = [skill.main, *(reference.path for reference in skill.references if reference.path)]
        if skill.is_agent_file:
            # The files that it imports are prompts too.
            own_files = [skill.root / name for name in self._project.prompts]
        for path in own_files:
            if not has_skill(prompts, case):
                _remove(copy, path)
            elif (text := prompts.get(skill.prompt_name(path))) is not None:
                copy.write(path, text)
        if skill.evals_file:
            # An agent that read the statements could pass them without the skill.
            _remove(copy, skill.evals_file)
        inputs = [os.path.relpath(path, workplace) for path in _place_inputs(copy, case, start)]
        main = os.path.relpath(folder / skill.main.name, workplace) if has_skill(prompts, case) else None
        top = copy.place(self._pools[skill.folder].inventory.top)
        before = _stamps(top)
        env = fenced.environment({"CAUSEVAL_SKILL": str(folder), "PWD": str(workplace)}, own=copy.scratch)
        said = self._run(_task(case.prompt, None if skill.is_agent_file else main, inputs), folder, workplace, env)
        # The judge must not see the skill, so the agent's edits to the skill's files are left out of its work.
        unseen = {copy.place(path.resolve()) for path in own_files}
        written = [path for path, stamp in _stamps(top).items() if before.get(path) != stamp and path not in unseen]
        if not (said.strip() or written):
            raise Fault("runner-exit", "the agent printed nothing and wrote no file")
        # The copy's path differs from run to run, and means nothing in a report.
        return CaseAttempt(said.replace(f"{workplace}{os.sep}", ""), _read_written(written, workplace))

    def _run(self, task: str, folder: Path, workplace: Path, env: Mapping[str, str]) -> str:
        values = {"prompt": task, "skill": str(folder)}
        command = _PLACEHOLDER.sub(lambda found: shlex.quote(values[found[2]]), self._command)
        timeout_ms = self._project.timeout_ms
        finished = process.run(
            command,
            cwd=workplace,
            env=env,
            stdin="" if "{prompt}" in self._command else task,
            timeout=timeout_ms / 1000 if timeout_ms else _DEFAULT_SECONDS,
        )
        if finished.exit_code:
            message = f"the agent exited with {finished.exit_code}: {excerpt(finished.stderr or finished.stdout)}"
            raise Fault("runner-exit", message, fatal=finished.exit_code in process.COMMAND_NOT_FOUND)
        return finished.stdout


def _remove(copy: ProjectCopy, path: Path) -> None:
    # Writing first replaces any link in the path with a real folder, so that the user's own file is not removed.
    copy.write(path, "").unlink()
    copy.place(path.resolve()).unlink(missing_ok=True)


def _place_inputs(copy: ProjectCopy, case: SkillCase, start: Path) -> Iterator[Path]:
    for file in case.files:
        if file.path is None and file.text is not None:
            relative = Path(os.path.normpath(file.name))
            is_inside = relative.parts and not relative.is_absolute() and ".." not in relative.parts
            name = relative if is_inside else Path(re.sub(r"\W", "_", relative.stem) + "_input" + relative.suffix)
            yield copy.write(start / name, file.text)
        elif file.path and (placed := copy.place(file.path.resolve())).exists():
            yield placed


def _task(prompt: str, main: str | None, inputs: Sequence[str]) -> str:
    parts = [f"Read the skill in {main} and follow it for this task."] if main else []
    parts.append(f"Task: {prompt}")
    if inputs:
        parts.append("Input files:\n" + "\n".join(f"- {name}" for name in inputs))
    return "\n\n".join(parts)


def _stamps(top: Path) -> dict[Path, tuple[int, int]]:
    """Each file's size and time of change. Links to the user's files and an agent's hidden folders are left out."""
    stamps = {}
    for parent, children, names in os.walk(top):
        children[:] = sorted(name for name in children if name not in _NOT_WORK and not _is_state(name))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".env")):
            if not path.is_symlink() and path.is_file():
                status = path.stat()
                stamps[path] = status.st_size, status.st_ctime_ns
    return stamps


def _is_state(name: str) -> bool:
    return name.startswith(".") and name != ".github"


def _read_written(paths: Sequence[Path], workplace: Path) -> dict[str, str]:
    files = {}
    for count, path in enumerate(paths):
        name = Path(os.path.relpath(path, workplace)).as_posix()
        text = read_input(name, path).text if count < _MOST_FILES_READ else None
        files[name] = "[Its content is not shown.]" if text is None else text[:MOST_CHARACTERS_OF_A_FILE]
    return files
