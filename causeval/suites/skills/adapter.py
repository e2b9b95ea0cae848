"""The adapter for a skill, or a folder of skills, that is named in place of a prompt."""

from functools import cached_property
from pathlib import Path

from causeval.errors import UsageError
from causeval.files import shown
from causeval.model.base import Notice
from causeval.model.evals import Eval
from causeval.model.runner import Runner
from causeval.project.evals import Suite
from causeval.project.options import DEFAULT_JOBS, Options, as_list
from causeval.prompts.includes import AGENT_FILES
from causeval.suites.base import Judging, PlaceAtCommit, ProjectUnderTest, RunCost, SuiteAdapter
from causeval.suites.skills.agent import AgentWorker
from causeval.suites.skills.cases import read_cases
from causeval.suites.skills.chat import ChatWorker, Worker, system_message, user_message
from causeval.suites.skills.finding import EVALS_FILE, evals_file, main_file, skill_folders
from causeval.suites.skills.input_files import SkillFiles
from causeval.suites.skills.runner import SkillRunner
from causeval.suites.skills.skill import (
    Skill,
    SkillCase,
    cases_of,
    evals_of,
    files_left_out,
    references_of,
    skill_names,
)


class SkillsAdapter(SuiteAdapter):
    """Tests skills with their own evals.json.

    `options.skills` holds the skills' folders, and may hold an eval file that a skill keeps elsewhere. In place of
    folders it may hold files such as AGENTS.md, which one agent reads together.
    """

    can_be_watched = False
    # The estimate assumes that a case's statements share one answer, so the budget must hold the runs to it.
    adds_unforeseen_runs = True
    _cases: list[SkillCase]

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if options.agent is not None and not options.agent.strip():
            raise UsageError('--agent needs a command, as in --agent "my-agent --print {prompt}".')
        self.calls_model = options.agent is None
        self._homes: dict[str | None, Path] = {}
        named = [Path(name) for name in as_list(options.skills)]
        self._agent_files = [path for path in named if path.name.lower() in AGENT_FILES]
        self._named_evals = next((path for path in named if path.is_file() and path not in self._agent_files), None)
        self._named_folders = [path for path in named if not path.is_file()]

    @cached_property
    def _mains(self) -> list[Path]:
        mains = (main_file(folder) for named in self._named_folders for folder in skill_folders(named))
        return self._agent_files[:1] or list({main.resolve(): main for main in mains if main}.values())

    def find_prompts(self) -> list[Path]:
        if self._agent_files:
            return self._agent_files
        prompts = []
        for main in self._mains:
            references = references_of(main.parent, SkillFiles(main.parent, Path())) if self.options.references else []
            prompts += [
                main,
                *(reference.path for reference in references if reference.path and reference.text is not None),
            ]
        return prompts

    def load_evals(self, project: ProjectUnderTest, may_run: bool) -> tuple[Suite, list[Notice]]:
        self._cases, notices, paths, untested = [], [], [], []
        for main, name in zip(self._mains, skill_names(self._mains, project.root), strict=True):
            files, path = SkillFiles(main.parent, project.root), self._named_evals or evals_file(main.parent)
            self._homes[None if self._agent_files else name] = path or main.parent / "evals" / EVALS_FILE
            references = [] if self._agent_files else references_of(main.parent, files)
            skill = Skill(name, main.parent, main, references, path, project.root)
            cases = []
            if path:
                written = read_cases(path)
                cases = cases_of(skill, written, files)
                notices += [*written.notices(), *files_left_out(skill, cases, has_agent=not self.calls_model)]
                paths.append(path)
            self._cases += cases
            untested += [] if cases else [shown(main)]
        if untested:
            message = f"No case to run was found in evals/evals.json for {', '.join(untested)}."
            if not self._cases and self.options.fail_on == "threshold":
                raise UsageError(f"{message} A gate needs evals.")
            notices.append(Notice(code="no-evals", message=message))
        evals: list[Eval] = [derived for case in self._cases for derived in evals_of(case, project.prompts)]
        return Suite(paths, evals), notices

    def make_runner(self, project: ProjectUnderTest, suite: Suite, judging: Judging) -> Runner:
        models = judging.models
        worker: Worker = (
            ChatWorker(models.under_test)
            if self.options.agent is None
            else AgentWorker(self.options.agent, project, self._cases)
        )
        judge = models.judge if any(case.judged for case in self._cases) else None
        # An agent may hold a port or a login, and the embedded model answers one request at a time.
        is_remote = self.calls_model and models.under_test.settings.type != "local"
        jobs = models.flags.jobs or (DEFAULT_JOBS if is_remote else 1)
        return SkillRunner(suite.evals, self._cases, worker, judge, jobs)

    def home_for_drafts(self, skill: str | None) -> Path | None:
        return self._homes.get(skill)

    def run_cost(self, project: ProjectUnderTest, suite: Suite, most_requests: int) -> RunCost:
        sizes: dict[str, tuple[int, int]] = {}
        for case in self._cases:
            system, user = system_message(project.prompts, case), user_message(project.prompts, case)
            sizes |= dict.fromkeys(case.statements, (len(system.encode()), len(user.encode())))
        return RunCost(request_bytes=sizes)

    def at_commit(self, place: PlaceAtCommit, root: Path, root_at_commit: Path) -> list[Path] | None:
        copies = [copy for folder in self._named_folders for copy in skill_folders(place(folder))]
        copies += filter(Path.is_file, map(place, self._agent_files))
        named_evals = [place(self._named_evals)] if self._named_evals else []
        return [*copies, *filter(Path.is_file, named_evals)] if copies else None
