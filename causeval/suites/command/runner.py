"""Run any command. Its evals are the cases or scores that it reports, or else its exit code."""

import glob
import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from causeval import process
from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts
from causeval.redact import excerpt, redact
from causeval.relay.calls import Call
from causeval.suites.base import ProjectUnderTest
from causeval.suites.command.answers import repeated_answers
from causeval.suites.command.case_calls import CallsByCase, calls_by_case
from causeval.suites.command.cases import EXCEPTION, ScriptCase, describes_error
from causeval.suites.command.reading import IN_DOUBT, RunOutput, ScriptResults, choose_reading
from causeval.suites.command.result_files import read_data, result_files, stamps_of
from causeval.suites.command.variables import split_variables
from causeval.suites.copy_runner import CopyRunner
from causeval.suites.failures import COLOUR, TRACEBACK, is_abnormal_exit, tells_of_a_crash
from causeval.suites.workdir import Workdir
from causeval.text import first_few

log = logging.getLogger("causeval")

# The command itself names nothing in a report, since it may hold a key.
EXIT_CODE_ID = "command"
# Test tools sum up what went wrong at the end of their output.
_LAST_LINES = 30
# Tables are drawn to the terminal's width, and a name that is cut or wrapped cannot be read.
_ENVIRONMENT = {"COLUMNS": "400", "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
# A test tool shows the source around a failed assertion, and that may name any exception.
_SHOWS_SOURCE = re.compile(r"^[\W\d]*(?:except|raise|throw|catch)\b")
_CHAINED = re.compile(r"^(?:During handling of the above|The above exception was the direct)", re.MULTILINE)


@dataclass(frozen=True)
class _Usual:
    """What the command gave on the prompt as it is."""

    reading: ScriptResults
    cases: Mapping[str, ScriptCase]
    totals: Mapping[str, ScriptCase]
    exit_code: int
    has_crashed: bool
    errors: Sequence[str]
    """Its lines that told of an error."""
    tracebacks: int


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
        self._usual: _Usual | None = None
        self._first_fault: Fault | None = None
        self._understood = ""
        self._has_failed = False
        self.unexplained_exit: str | None = None
        """How the first run ended, if its exit code tells of a failure that none of its cases or scores shows."""
        self._first_output: tuple[Mapping[int, int], str] | None = None
        """How much the first run had printed at each call, and all that it printed."""
        self._case_calls: CallsByCase = {}

    def list_evals(self) -> list[Notice]:
        """Only a run can name the cases. Its results serve as the first baseline."""
        try:
            self.take_first_pass([])
        except Fault as fault:
            if fault.code == IN_DOUBT:
                raise UsageError(f"The command's results are in doubt: {fault}.") from None
            # Without a whole first run its cases are unknown, so no later run can be read either.
            self._first_fault = Fault(fault.code, fault.message, fatal=True)
            self.listing_run = [Outcome.lost(EXIT_CODE_ID, fault)]
        cases = self._usual.cases if self._usual else {}
        inputs = {name: redact(case.input) for name, case in cases.items() if case.input}
        self.evals = [Eval(id=outcome.eval_id, input=inputs.get(outcome.eval_id)) for outcome in self.listing_run]
        if self._first_output and (seen := self.project.watcher and self.project.watcher.first_pass):
            printed_bytes, stdout = self._first_output
            printed = [printed_bytes.get(id(call.sent), 0) for call in seen.calls]
            self._case_calls = calls_by_case(cases, seen.calls, printed, stdout)
        if self._understood:
            log.info("%s", self._understood)
        return []

    @property
    def counts(self) -> list[str]:
        """The evals whose score is the share of the cases that passed."""
        return [name for name, total in self._usual.totals.items() if total.total] if self._usual else []

    def is_scored(self, eval_id: str) -> bool:
        case = self._usual and (self._usual.cases.get(eval_id) or self._usual.totals.get(eval_id))
        return bool(case and case.is_scored)

    def executes(self, eval_ids: Sequence[str]) -> Sequence[str]:
        """A command cannot be told which cases to run, but the others cost nothing when memory answers them."""
        remembered = self._remembered_cases(eval_ids)
        return [outcome.eval_id for outcome in self.listing_run if outcome.eval_id not in remembered]

    def calls_of_other_cases(self, eval_ids: Sequence[str]) -> Sequence[Call]:
        remembered = self._remembered_cases(eval_ids)
        return [call for name, calls in self._case_calls.items() if name in remembered for call in calls]

    def _remembered_cases(self, eval_ids: Sequence[str]) -> set[str]:
        """The cases whose results are no evidence in a run for these evals. A total needs every case live."""
        usual, watcher = self._usual, self.project.watcher
        if not (usual and watcher and watcher.rules and self._case_calls.keys() >= set(eval_ids)):
            return set()
        others = {name for name, calls in self._case_calls.items() if calls}.difference(eval_ids)
        return others.union(usual.totals) if others else others

    def outcomes(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> Mapping[str, Outcome]:
        found, remembered = super().outcomes(prompts, eval_ids, repetition), self._remembered_cases(eval_ids)
        return {name: outcome for name, outcome in found.items() if name not in remembered}

    def unreached(self, eval_ids: Sequence[str]) -> Mapping[str, str]:
        return dict.fromkeys(eval_ids, self.wiring_advice) if len(self.evals) > 1 else {}

    def command_for(self, workdir: Workdir) -> str:
        return self._command

    def candidates(self, workdir: Workdir) -> list[Path]:
        """The files that may hold its results."""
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
        finished, output = self._run_once(workdir)
        said = workdir.last_words(finished, hidden=self._command)
        ending = f"it exited with code {finished.exit_code}" + (f": {said}" if said else "")
        crash = self._crash(finished, ending)
        if not self.listing_run:
            self._usual = self._understand(output, finished.exit_code, crash, workdir.watched.calls)
            results = [*self._usual.cases.values(), *self._usual.totals.values()]
            if finished.exit_code and results and all(case.status == "pass" for case in results):
                self.unexplained_exit = ending
        usual = self._usual
        assert usual
        if not (usual.cases or usual.totals):
            return {EXIT_CODE_ID: self._by_exit_code(finished.exit_code, ending, crash)}
        cases = {case.name: case for case in usual.reading.cases(output) if case.name in usual.cases}
        workdir.inputs.update({name: {case.input or name} for name, case in usual.cases.items()})
        found = {name: _outcome(_with_user_paths(case, workdir)) for name, case in cases.items()}
        errors = _error_lines(output)
        # The word "error" is not enough here, since an application logs "Error: no order number" of a wrong answer.
        unseen = [line for line in errors if EXCEPTION.search(line) and line not in usual.errors]
        exceptions = max(_count_tracebacks(output) - usual.tracebacks, bool(unseen))
        if errors and exceptions > len(_newly_broken(found, usual.cases)):
            # A script may catch an exception, log it apart from the case, and count the case as failed.
            fault = Fault("test-error", f"it failed in a run that printed an error: {excerpt((unseen or errors)[-1])}")
            found |= {name: found[name].voided(fault) for name in found if _is_worse(found[name], usual.cases[name])}
            crash = crash or (fault if finished.exit_code else None)
        has_new_error = len(errors) > len(usual.errors) or any(
            case.status != "no-evidence" and (name not in cases or cases[name].status == "no-evidence")
            for name, case in usual.cases.items()
        )
        for total in usual.reading.totals(output):
            if total.name in usual.totals:
                found[total.name] = _total_outcome(total, usual.totals[total.name], has_new_error)
        return self._with_exit_code(found, output, finished.exit_code, ending, crash)

    def _run_once(self, workdir: Workdir) -> tuple[process.Finished, RunOutput]:
        before = stamps_of(self.candidates(workdir))
        command, variables = split_variables(self.command_for(workdir), workdir.env["PYTHONPATH"])
        finished = workdir.call(command, _ENVIRONMENT | variables)
        self._first_output = self._first_output or (workdir.watched.printed_bytes, finished.stdout)
        listed = self.project.settings.failure_exceptions
        written = [path for path, stamp in stamps_of(self.candidates(workdir)).items() if before.get(path) != stamp]
        files = {workdir.readable(str(path)): read_data(path, listed) for path in written}
        # The user's own file is what the copy held before the run.
        originals = {workdir.readable(str(path)): Path(str(path).removeprefix(workdir.tree)) for path in written}
        earlier = {
            name: read_data(path, listed) for name, path in originals.items() if workdir.copy.place(path) in before
        }
        text = workdir.readable(COLOUR.sub("", f"{finished.stdout}\n{finished.stderr}"))
        replies = [call.reply.text for call in workdir.watched.calls if call.reply]
        return finished, RunOutput(text, replies, listed, files, earlier)

    def _crash(self, finished: process.Finished, ending: str) -> Fault | None:
        streams = (finished.stderr, finished.stdout)
        printed = "\n".join(line for text in streams for line in text.strip().splitlines()[-_LAST_LINES:])
        listed = self.project.settings.failure_exceptions
        if finished.exit_code and (is_abnormal_exit(finished.exit_code) or tells_of_a_crash(printed, listed)):
            return Fault("runner-exit", ending, fatal=finished.exit_code in process.COMMAND_NOT_FOUND)
        return None

    def _understand(self, output: RunOutput, exit_code: int, crash: Fault | None, calls: Sequence[Call]) -> _Usual:
        reading = choose_reading(output, self._results is not None, self._score)
        cases = {case.name: case for case in reading.cases(output)}
        totals = {total.name: total for total in reading.totals(output) if total.name not in cases}
        answers = [] if self._score or self._results else repeated_answers([*cases.values(), *totals.values()], calls)
        cases, totals = ({name: own[name] for name in own if own[name] not in answers} for own in (cases, totals))
        if crash and all(case.status == "pass" for case in cases.values()):
            raise crash
        if self._results is not None and not (cases or totals):
            problem = "it wrote no such file"
            if output.files:
                problem = (
                    f"{first_few(output.files)} shows no case and no score. It should be JSON, JSON Lines or CSV in "
                    "UTF-8, with a field such as passed, status or score"
                )
            raise UsageError(f"--results {self._results}: the command ran, but {problem}.")
        if self._score and not totals:
            raise UsageError("--score finds no number in what the command printed. Check it against the output.")
        self._understood = _describe(reading, output, list(cases.values()), list(totals.values()))
        if answers:
            self._understood += (
                f" The number in `{excerpt(answers[0].sample)}` is the model's own answer, so it is no score."
                " If it is one, use --results or --score."
            )
        return _Usual(reading, cases, totals, exit_code, bool(crash), _error_lines(output), _count_tracebacks(output))

    def _by_exit_code(self, exit_code: int, ending: str, crash: Fault | None) -> Outcome:
        if crash:
            raise crash
        if exit_code:
            self._has_failed = True
            return Outcome(EXIT_CODE_ID, "fail", detail=ending)
        return Outcome(EXIT_CODE_ID, "pass")

    def _with_exit_code(
        self, found: dict[str, Outcome], output: RunOutput, exit_code: int, ending: str, crash: Fault | None
    ) -> dict[str, Outcome]:
        usual = self._usual
        assert usual
        known = {**usual.cases, **usual.totals}
        missing = [name for name in known if name not in found]
        worse = [name for name, outcome in found.items() if _is_worse(outcome, known[name])]
        has_broken = bool(_newly_broken(found, known))
        if crash and (exit_code != usual.exit_code or not usual.has_crashed) and not has_broken:
            # A script that crashes may count the cases that it did not reach as failed.
            found |= {name: found[name].voided(crash) for name in worse}
        elif exit_code and not usual.exit_code and not (crash or has_broken):
            if missing and (not usual.cases or _stopped_at_a_check(output)) and not worse:
                found[missing[0]] = Outcome(missing[0], "fail", detail=ending)
            elif not missing and not any(found[name].status == "fail" for name in worse):
                # The output does not say which case caused the exit code, unless a score has dropped.
                blamed = worse or [name for name in found if found[name].status == "pass"]
                found |= {name: replace(found[name], status="fail", detail=ending) for name in blamed}
        elif exit_code == usual.exit_code:
            notices = (_unnoticed(usual),)
            found |= {name: replace(found[name], notices=notices) for name in worse}
        lost = crash or Fault("test-missing", f"the command reported no result for it, and {ending}")
        return {name: found.get(name) or Outcome.lost(name, lost) for name in known}

    def closing_notices(self) -> Sequence[Notice]:
        usual = self._usual
        if not usual or usual.cases or usual.totals or self._has_failed:
            return super().closing_notices()
        message = (
            "No cases and no score were found in what the command wrote and printed, and its exit code was always 0. "
            "If it reports results, say where: --results FILE, or --score 'Quality: ([0-9.]+)'."
        )
        return (Notice(code="only-exit-code-read", message=message),)


def _with_user_paths(case: ScriptCase, workdir: Workdir) -> ScriptCase:
    return replace(case, detail=workdir.readable(case.detail or ""), output=workdir.readable(case.output or ""))


def _outcome(case: ScriptCase) -> Outcome:
    output = excerpt(case.output, 20_000) if case.output else None
    detail = excerpt(" ".join((case.detail or case.sample).split()), 400)
    if case.status == "no-evidence":
        is_skipped = re.search(r"\bskip", case.sample, re.IGNORECASE)
        fault = Fault("test-skipped", "it was skipped") if is_skipped else Fault("test-error", f"it broke: {detail}")
        return Outcome.lost(case.name, fault, output)
    return Outcome(case.name, case.status, output, detail if case.status == "fail" else None, score=case.score)


def _total_outcome(total: ScriptCase, usual: ScriptCase, has_new_error: bool) -> Outcome:
    """A case that broke or went missing lowers a total just as a wrong answer does."""
    outcome = _outcome(total)
    if total.total != usual.total:
        return outcome.voided(Fault("test-missing", f"it counted {total.total} cases, and not {usual.total}"))
    if has_new_error and _is_worse(outcome, usual):
        return outcome.voided(Fault("test-error", "the score dropped in a run in which a case broke"))
    return outcome


def _is_worse(outcome: Outcome, usual: ScriptCase) -> bool:
    has_dropped = usual.is_scored and outcome.score is not None and outcome.score < (usual.score or 0)
    return usual.status == "pass" and (outcome.status == "fail" or has_dropped)


def _error_lines(output: RunOutput) -> list[str]:
    lines = [*output.printed.other_lines, *(line.text for line in output.printed.verdicts if line.status != "pass")]
    lines = [line for line in lines if line != TRACEBACK and not _SHOWS_SOURCE.search(line)]
    return [line.strip() for line in lines if describes_error(line, output.failure_exceptions)]


def _count_tracebacks(output: RunOutput) -> int:
    return output.text.count(TRACEBACK) - len(_CHAINED.findall(output.text))


def _newly_broken(found: Mapping[str, Outcome], usual: Mapping[str, ScriptCase]) -> list[str]:
    """A case that is always skipped or broken explains no new error and no new exit code."""
    return [name for name in found if found[name].status == "no-evidence" and usual[name].status != "no-evidence"]


def _stopped_at_a_check(output: RunOutput) -> bool:
    """A script of plain assertions ends at the first that fails, before it can print that case."""
    return "AssertionError" in output.text


def _unnoticed(usual: _Usual) -> Notice:
    known = [*usual.cases.values(), *usual.totals.values()]
    scores = [0 if case.status != "pass" else (case.score or 0) if case.is_scored else 1 for case in known]
    is_plain = all(case.status == "pass" and not case.is_scored for case in known)
    floor = "" if is_plain else f" --min-score {int(fmean(scores) * 10_000) / 10_000:g}"
    message = (
        f"The command still exited with code {usual.exit_code} when a case failed or a score dropped, so its own exit "
        f"code would not have noticed. For a gate that does, use `causeval run{floor}` with the same suite flags, such "
        "as --command."
    )
    return Notice(code="exit-code-would-not-notice", message=message)


def _describe(
    reading: ScriptResults, output: RunOutput, cases: Sequence[ScriptCase], totals: Sequence[ScriptCase]
) -> str:
    parts = []
    if cases:
        places = {"json": "the JSON that it printed", "lines": "the lines that it printed", "table": "its table"}
        place = places.get(reading.source) or first_few(reading.results_files(output)).replace("<scratch>/", "")
        parts.append(f"{len(cases):,} case{'s' * (len(cases) > 1)} from {place}, such as `{excerpt(cases[0].sample)}`")
    if totals:
        what = "its score" if len(totals) == 1 else f"{len(totals):,} scores, each as an eval,"
        lower = ", where lower is better" if isinstance(reading.scores, re.Pattern) and _is_negated(totals[0]) else ""
        parts.append(f"{what} from `{excerpt(totals[0].sample)}`{lower}")
    if not parts:
        return "Found no cases and no score in the command's output, so only its exit code counts."
    return f"Read {' and '.join(parts)}. If that is wrong, use --results or --score."


def _is_negated(total: ScriptCase) -> bool:
    return total.status == "pass" and (total.score or 0) <= 0
