"""Learn a command's cases from its first run, and tell from that what the output of each later run means."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.evals import Outcome
from causeval.redact import excerpt
from causeval.relay.calls import Call
from causeval.suites.command.answers import repeated_answers
from causeval.suites.command.cases import EXCEPTION, ScriptCase
from causeval.suites.command.reading import RunOutput, choose_reading
from causeval.text import first_few

# The eval's id when only the exit code counts. The command's own text is not used, since it may hold a key.
EXIT_CODE_ID = "command"


class FirstRun:
    """What the command gave on the original prompt. Every later run is read by comparison with it."""

    def __init__(
        self, output: RunOutput, calls: Sequence[Call], results: str | None, score: re.Pattern[str] | None
    ) -> None:
        """`results` and `score` come from --results and --score. Raises Fault if the command crashed with no result."""
        self.output = output
        self._reading = choose_reading(output, results is not None, score)
        cases = {case.name: case for case in self._reading.cases(output)}
        totals = {total.name: total for total in self._reading.totals(output) if total.name not in cases}
        self._answers = [] if score or results else repeated_answers([*cases.values(), *totals.values()], calls)
        self.cases = {name: case for name, case in cases.items() if case not in self._answers}
        self.totals = {name: total for name, total in totals.items() if total not in self._answers}
        self.evals = self.cases | self.totals
        """The cases and the totals. When there are none, only the exit code counts."""
        if output.crash and all(case.status == "pass" for case in self.cases.values()):
            raise output.crash
        if results is not None and not self.evals:
            problem = "it wrote no such file"
            if output.files:
                problem = (
                    f"{first_few(output.files)} shows no case and no score. It should be JSON, JSON Lines or CSV in "
                    "UTF-8, with a field such as passed, status or score"
                )
            raise UsageError(f"--results {results}: the command ran, but {problem}.")
        if score and not self.totals:
            raise UsageError("--score finds no number in what the command printed. Check it against the output.")

    def outcomes_in(self, output: RunOutput) -> dict[str, Outcome]:
        if not self.evals:
            if output.crash:
                raise output.crash
            failed = Outcome(EXIT_CODE_ID, "fail", detail=output.ending)
            return {EXIT_CODE_ID: failed if output.exit_code else Outcome(EXIT_CODE_ID, "pass")}
        found = {case.name: _outcome(case) for case in self._reading.cases(output) if case.name in self.cases}
        has_lost_a_case = any(
            case.status != "no-evidence" and (name not in found or found[name].status == "no-evidence")
            for name, case in self.cases.items()
        )
        crash = output.crash
        if fault := self._error_apart_from_cases(output, found):
            found |= {name: found[name].voided(fault) for name in self._worse(found)}
            crash = crash or (fault if output.exit_code else None)
        has_new_error = has_lost_a_case or len(output.error_lines) > len(self.output.error_lines)
        for total in self._reading.totals(output):
            if total.name in self.totals:
                found[total.name] = _total_outcome(total, self.totals[total.name], has_new_error)
        found |= self._changed_by_exit_code(found, output, crash)
        lost = crash or Fault("test-missing", f"the command reported no result for it, and {output.ending}")
        return {name: found.get(name) or Outcome.lost(name, lost) for name in self.evals}

    def _error_apart_from_cases(self, output: RunOutput, found: Mapping[str, Outcome]) -> Fault | None:
        """A fault if the run printed new exceptions that no case accounts for, since a failed case may hide one."""
        errors = output.error_lines
        # Only a named exception counts, since an application may log "Error: no order number" for a wrong answer.
        unseen = [line for line in errors if EXCEPTION.search(line) and line not in self.output.error_lines]
        exceptions = max(output.tracebacks - self.output.tracebacks, bool(unseen))
        if errors and exceptions > len(self._newly_broken(found)):
            return Fault("test-error", f"it failed in a run that printed an error: {excerpt((unseen or errors)[-1])}")
        return None

    def _changed_by_exit_code(
        self, found: Mapping[str, Outcome], output: RunOutput, crash: Fault | None
    ) -> dict[str, Outcome]:
        """The outcomes that must be corrected once the exit code is compared with that of the first run."""
        first, worse, newly_broken = self.output, self._worse(found), self._newly_broken(found)
        if crash and (output.exit_code != first.exit_code or not first.crash) and not newly_broken:
            # A script that crashes may count the cases that it did not reach as failed.
            return {name: found[name].voided(crash) for name in worse}
        if output.exit_code == first.exit_code:
            return {name: replace(found[name], notices=(self._exit_code_notice(),)) for name in worse}
        if first.exit_code or crash or newly_broken:
            return {}
        if missing := [name for name in self.evals if name not in found]:
            # A script of plain assertions stops at the first one that fails, so the first missing case is the failure.
            is_blamed = not worse and (not self.cases or "AssertionError" in output.text)
            return {missing[0]: Outcome(missing[0], "fail", detail=output.ending)} if is_blamed else {}
        if any(found[name].status == "fail" for name in worse):
            return {}
        # The output does not say which case caused the exit code. Blame the scores that dropped, or else every pass.
        blamed = worse or [name for name in found if found[name].status == "pass"]
        return {name: replace(found[name], status="fail", detail=output.ending) for name in blamed}

    def _worse(self, found: Mapping[str, Outcome]) -> list[str]:
        return [name for name, outcome in found.items() if _is_worse(outcome, self.evals[name])]

    def _newly_broken(self, found: Mapping[str, Outcome]) -> list[str]:
        """The cases that give no evidence now but did in the first run. Only they can explain a new error."""
        broken = (name for name, outcome in found.items() if outcome.status == "no-evidence")
        return [name for name in broken if self.evals[name].status != "no-evidence"]

    def _exit_code_notice(self) -> Notice:
        known = self.evals.values()
        scores = [0 if case.status != "pass" else (case.score or 0) if case.is_scored else 1 for case in known]
        is_plain = all(case.status == "pass" and not case.is_scored for case in known)
        floor = "" if is_plain else f" --min-score {int(fmean(scores) * 10_000) / 10_000:g}"
        message = (
            f"The command still exited with code {self.output.exit_code} when a case failed or a score dropped, so CI "
            f"would not notice. There, start it through `causeval run{floor}` with the same --command, which does."
        )
        return Notice(code="exit-code-would-not-notice", message=message)

    def describe(self) -> str:
        """What was read and from where, so that the user can check it."""
        cases, totals, parts = list(self.cases.values()), list(self.totals.values()), []
        if cases:
            places = {"json": "the JSON that it printed", "lines": "the lines that it printed", "table": "its table"}
            files = first_few(self._reading.results_files(self.output)).replace("<scratch>/", "")
            counted, place = f"{len(cases):,} case{'s' * (len(cases) > 1)}", places.get(self._reading.source, files)
            parts.append(f"{counted} from {place}, such as `{excerpt(cases[0].sample)}`")
        if totals:
            what = "its score" if len(totals) == 1 else f"{len(totals):,} scores, each as an eval,"
            # Only a number from --score can be one where lower is better. It is stored with its sign reversed.
            is_negated = totals[0].status == "pass" and (totals[0].score or 0) <= 0
            parts.append(f"{what} from `{excerpt(totals[0].sample)}`" + ", where lower is better" * is_negated)
        said = "Found no cases and no score in the command's output, so only its exit code counts."
        if parts:
            said = f"Read {' and '.join(parts)}. If that is wrong, use --results or --score."
        if self._answers:
            said += (
                f" The number in `{excerpt(self._answers[0].sample)}` is the model's own answer, so it is no score."
                " If it is one, use --results or --score."
            )
        return said


def _outcome(case: ScriptCase) -> Outcome:
    output = excerpt(case.output, 20_000) if case.output else None
    detail = excerpt(" ".join((case.detail or case.sample).split()), 400)
    if case.status == "no-evidence":
        is_skipped = re.search(r"\bskip", case.sample, re.IGNORECASE)
        fault = Fault("test-skipped", "it was skipped") if is_skipped else Fault("test-error", f"it broke: {detail}")
        return Outcome.lost(case.name, fault, output)
    return Outcome(case.name, case.status, output, detail if case.status == "fail" else None, score=case.score)


def _total_outcome(total: ScriptCase, in_first_run: ScriptCase, has_new_error: bool) -> Outcome:
    """A total's outcome. A drop is no evidence if a case broke or is missing, since that lowers a total too."""
    outcome = _outcome(total)
    if total.total != in_first_run.total:
        return outcome.voided(Fault("test-missing", f"it counted {total.total} cases, and not {in_first_run.total}"))
    if has_new_error and _is_worse(outcome, in_first_run):
        return outcome.voided(Fault("test-error", "the score dropped in a run in which a case broke"))
    return outcome


def _is_worse(outcome: Outcome, in_first_run: ScriptCase) -> bool:
    has_dropped = in_first_run.is_scored and outcome.score is not None and outcome.score < (in_first_run.score or 0)
    return in_first_run.status == "pass" and (outcome.status == "fail" or has_dropped)
