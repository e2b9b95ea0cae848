"""Run any command. Its evals are the cases or scores that it reports, or else its exit code."""

import glob
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from causeval import process
from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts
from causeval.redact import redact
from causeval.relay.calls import Call
from causeval.suites.base import ProjectUnderTest
from causeval.suites.command.case_calls import CaseCalls, calls_by_case
from causeval.suites.command.first_run import EXIT_CODE_ID, FirstRun
from causeval.suites.command.reading import IN_DOUBT, RunOutput
from causeval.suites.command.result_files import read_data, result_files, stamps_of
from causeval.suites.command.variables import split_variables
from causeval.suites.copy_runner import CopyRunner
from causeval.suites.failures import COLOUR, is_abnormal_exit, last_lines, tells_of_a_crash
from causeval.suites.workdir import Workdir

log = logging.getLogger("causeval")

# Scripts draw tables to the terminal's width, so a wide one keeps the cases' names from being cut or wrapped.
_ENVIRONMENT = {"COLUMNS": "400", "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}


class CommandRunner(CopyRunner):
    name = "command"
    wiring_advice = (
        "Likely causes: the command loads the prompt by an absolute path or from a built bundle, or it replays "
        "recorded answers. Have it read the file at CAUSEVAL_PROMPT_PATH."
    )

    def __init__(
        self, command: str, project: ProjectUnderTest, results: str | None, score: re.Pattern[str] | None
    ) -> None:
        identity = [command, results, score and score.pattern] if results or score else command
        super().__init__(project, project.root, [], identity)
        self.name = f"{type(self).name} {self.identity[:12]}"
        self._command, self._results, self._score = command, results, score
        self._first: FirstRun | None = None
        self._first_fault: Fault | None = None
        self._first_stdout: tuple[Mapping[int, int], str] | None = None
        """How many bytes the first run had printed at each model call, and its whole stdout."""
        self._case_calls = CaseCalls()
        self._has_failed = False

    def list_evals(self) -> list[Notice]:
        """Run the command once, since only a run can name the cases. Its results serve as the first baseline."""
        try:
            self.take_first_pass([])
        except Fault as fault:
            if fault.code == IN_DOUBT:
                raise UsageError(f"The command's results are in doubt: {fault}.") from None
            # Without a whole first run its cases are unknown, so no later run can be read either.
            self._first_fault = Fault(fault.code, fault.message, fatal=True)
            self.listing_run = [Outcome.lost(EXIT_CODE_ID, fault)]
        cases = self._first.cases if self._first else {}
        inputs = {name: redact(case.input) for name, case in cases.items() if case.input}
        self.evals = [Eval(id=outcome.eval_id, input=inputs.get(outcome.eval_id)) for outcome in self.listing_run]
        if self._first_stdout and (seen := self.project.watcher and self.project.watcher.first_pass):
            printed_bytes, stdout = self._first_stdout
            printed = [printed_bytes.get(id(call.sent), 0) for call in seen.calls]
            self._case_calls = calls_by_case(cases, seen.calls, printed, stdout)
        if self._first:
            log.info("%s", self._first.describe())
        return []

    @property
    def unexplained_exit(self) -> str | None:
        """How the first run ended, if it exited with a failure although all its cases and scores passed."""
        first = self._first
        all_pass = first and {case.status for case in first.evals.values()} == {"pass"}
        return first.output.ending if first and all_pass and first.output.exit_code else None

    @property
    def counts(self) -> list[str]:
        """The evals whose score is the share of the cases that passed."""
        return [name for name, total in self._first.totals.items() if total.total] if self._first else []

    def is_scored(self, eval_id: str) -> bool:
        case = self._first and self._first.evals.get(eval_id)
        return bool(case and case.is_scored)

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """The cases that really call the model. All cases run, but the others are answered from the first pass."""
        remembered = self._remembered_cases(eval_ids)
        return [outcome.eval_id for outcome in self.listing_run if outcome.eval_id not in remembered]

    def calls_of_other_cases(self, eval_ids: Sequence[str]) -> Sequence[Call]:
        return list({id(call): call for calls in self._remembered_cases(eval_ids).values() for call in calls}.values())

    def _remembered_cases(self, eval_ids: Sequence[str]) -> Mapping[str, Sequence[Call]]:
        """The cases that a run for these evals answers from the first pass, so that their results are no evidence.

        The totals are among them, since a total is valid only when every case calls the model.
        """
        first, watcher = self._first, self.project.watcher
        if first and watcher and watcher.rules and (others := self._case_calls.apart_from(eval_ids)):
            return others | dict.fromkeys(first.totals, ())
        return {}

    def outcomes(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> Mapping[str, Outcome]:
        found, remembered = super().outcomes(prompts, eval_ids, repetition), self._remembered_cases(eval_ids)
        return {name: outcome for name, outcome in found.items() if name not in remembered}

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        return dict.fromkeys(eval_ids, self.wiring_advice) if len(self.evals) > 1 else {}

    def command_for(self, workdir: Workdir) -> str:
        return self._command

    def candidates(self, workdir: Workdir) -> list[Path]:
        """The files that may hold the command's results."""
        if self._results is None:
            return list(result_files(Path(workdir.env["CAUSEVAL_COPY"])))
        in_copy = os.path.join(glob.escape(workdir.tree), self._results.lstrip(os.sep))  # noqa: PTH118
        patterns = [self._results, in_copy] if Path(self._results).is_absolute() else [self._results]
        names = (
            glob.glob(pattern, root_dir=workdir.folder, recursive=True, include_hidden=True)  # noqa: PTH207
            for pattern in patterns
        )
        paths = [workdir.folder / name for found in names for name in found]
        return [file for path in paths for file in (result_files(path) if path.is_dir() else [path])]

    def execute(self, workdir: Workdir, eval_ids: Sequence[str]) -> Mapping[str, Outcome]:
        if self._first_fault:
            raise self._first_fault
        output = self._run_once(workdir)
        if not (self._first and self.listing_run):
            self._first = FirstRun(output, workdir.watched.calls, self._results, self._score)
        workdir.inputs.update({name: {case.input or name} for name, case in self._first.cases.items()})
        self._has_failed |= bool(output.exit_code and not output.crash)
        return self._first.outcomes_in(output)

    def _run_once(self, workdir: Workdir) -> RunOutput:
        before = stamps_of(self.candidates(workdir))
        command, variables = split_variables(self.command_for(workdir), workdir.env["PYTHONPATH"])
        finished = workdir.call(command, _ENVIRONMENT | variables)
        self._first_stdout = self._first_stdout or (workdir.watched.printed_bytes, finished.stdout)
        files, files_before = {}, {}
        for path, stamp in stamps_of(self.candidates(workdir)).items():
            if before.get(path) != stamp:
                name, original = workdir.readable(str(path)), Path(str(path).removeprefix(workdir.tree))
                files[name] = read_data(path, workdir.readable)
                # The user's own file shows what the copy held before the run.
                files_before[name] = read_data(original) if workdir.copy.place(original) in before else None
        code, listed = finished.exit_code, self.project.settings.failure_exceptions
        said = workdir.last_words(finished, hidden=self._command)
        ending = f"it exited with code {code}" + (f": {said}" if said else "")
        crash = None
        if code and (is_abnormal_exit(code) or tells_of_a_crash(last_lines(finished), listed)):
            crash = Fault("runner-exit", ending, fatal=code in process.COMMAND_NOT_FOUND)
        text = workdir.readable(COLOUR.sub("", f"{finished.stdout}\n{finished.stderr}"))
        replies = [call.reply.text for call in workdir.watched.calls if call.reply]
        return RunOutput(text, replies, listed, files, files_before, code, ending, crash)

    def closing_notices(self) -> Sequence[Notice]:
        if not self._first or self._first.evals or self._has_failed:
            return super().closing_notices()
        message = (
            "No cases and no score were found in what the command wrote and printed, and its exit code was always 0. "
            "If it reports results, say where: --results FILE, or --score 'Quality: ([0-9.]+)'."
        )
        return (Notice(code="only-exit-code-read", message=message),)
