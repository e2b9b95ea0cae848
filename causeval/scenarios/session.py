"""Run one scenario's steps, with its work folder, its variables and the values that it has captured."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from causeval import process, redact
from causeval.errors import Fault
from causeval.scenarios import actions, shell
from causeval.scenarios.clock import Clock
from causeval.scenarios.expectations import Inspector, inside
from causeval.scenarios.json_path import ValueNotFound
from causeval.scenarios.names import CAPTURES, Names, names_in
from causeval.scenarios.results import StepCheck, StepResult
from causeval.scenarios.schema import HttpRequest, Scenario, Step
from causeval.text import map_texts

STEP_LIMIT_MS = 120_000
_CREDENTIAL = re.compile(r"auth|cookie|key|token|secret|password|session", re.IGNORECASE)


class Session:
    def __init__(self, scenario: Scenario, workdir: Path, places: Mapping[str, str], keep_ansi: bool) -> None:
        self.scenario = scenario
        self.workdir = workdir
        self.names = Names({**places, "workdir": str(workdir)})
        self.background = process.Background()
        self._keep_ansi = keep_ansi

    def prepare(self, env: Mapping[str, str], watched: Callable[[Mapping[str, str]], Mapping[str, str]]) -> None:
        """Set the variables and write the files. The scenario cannot override `env`."""
        names = self.names
        names.env |= env
        for name, value in self.scenario.env.items():
            names.env[name] = env.get(name) or names.fill(value)
        redact.remember_environment(names.env)
        names.env |= watched(names.env)
        for name, text in self.scenario.files.items():
            path = inside(self.workdir, names.fill_file(name))
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(names.fill_file(text), encoding="utf-8", errors="replace", newline="")
                if text.startswith("#!"):
                    path.chmod(0o755)
            except OSError as error:
                raise Fault("bad-path", f'the file "{name}" cannot be written: {error.strerror}') from None

    def perform(self, step: Step, label: str, scenario_clock: Clock, usual_limit_ms: int = STEP_LIMIT_MS) -> StepResult:
        """Run one step and check it. `usual_limit_ms` applies only if neither step nor scenario has a time limit."""
        clock = Clock(step.timeout_ms or (None if scenario_clock.limit_ms else usual_limit_ms), "step", scenario_clock)
        asked: dict[str, Any] = {"run": self.names.shown(step.run)} if step.run else {}
        try:
            if step.http:
                asked["http"] = self._shown(step.http)
                seen = self._send(step.http, clock)
            else:
                script = shell.bind(step.run or "", self.names)
                seen = actions.run_script(script, self.workdir, self.names.env, self.background, clock)
        except Fault as error:
            seen = actions.Observation(fault=error)
        if not self._keep_ansi:
            seen = replace(seen, stdout=actions.without_ansi(seen.stdout), stderr=actions.without_ansi(seen.stderr))
        inspector = Inspector(seen, clock.elapsed_ms, self.workdir, self.names)
        checks, captures, fault = self._inspect(step, inspector)
        self._keep(captures)
        return StepResult(
            name=step.name or label,
            description=step.description,
            **asked,
            exit_code=seen.exit_code,
            status=seen.status,
            stdout=seen.stdout,
            stderr=seen.stderr,
            duration_ms=inspector.duration_ms,
            checks=checks,
            captures=captures,
            passed=not fault and all(check.passed for check in checks),
            allow_failure=step.allow_failure,
            timed_out=bool(fault and fault.code == "timeout"),
            fault=fault.code if fault else None,
            error=fault.message if fault else None,
        )

    def _inspect(self, step: Step, inspector: Inspector) -> tuple[list[StepCheck], dict[str, str], Fault | None]:
        if fault := inspector.seen.fault:
            failed = [
                StepCheck(expectation=expectation.as_written, passed=False, detail=fault.message)
                for expectation in step.expect
            ]
            return failed, {}, fault
        checks, captures = [], {}
        for expectation in step.expect:
            try:
                passed, detail = inspector.check(expectation)
            except Fault as error:
                fault, passed, detail = fault or error, False, error.message
            checks.append(StepCheck(expectation=expectation.as_written, passed=passed, detail=detail))
        for name, expression in step.capture.items():
            try:
                # JSON can carry half of a surrogate pair, which no command or request can.
                captures[name] = inspector.capture(expression).encode(errors="replace").decode()
            except (ValueNotFound, Fault) as error:
                fault = fault or (error if isinstance(error, Fault) else None)
                detail = f'"{name}" was not captured: {error}'
                checks.append(StepCheck(expectation={"capture": {name: expression}}, passed=False, detail=detail))
        return checks, captures, fault

    def _keep(self, captures: dict[str, str]) -> None:
        self.names.captures |= captures
        injected = self.scenario.auth.inject.headers
        credentials = set(names_in([value for name, value in injected.items() if _CREDENTIAL.search(name)]))
        redact.remember(*(value for name, value in captures.items() if CAPTURES + name in credentials))

    def _headers(self, request: HttpRequest) -> dict[str, str]:
        """The headers before values are filled in. An injected one is left out until its values are captured."""
        injected = {
            name: value
            for name, value in self.scenario.auth.inject.headers.items()
            if all(self.names.lookup(used) is not None for used in names_in(value) if used.startswith(CAPTURES))
        }
        return {name.lower(): value for name, value in (*injected.items(), *request.headers.items())}

    def _send(self, request: HttpRequest, clock: Clock) -> actions.Observation:
        names = self.names
        headers = {name: names.fill(value).strip(" \t") for name, value in self._headers(request).items()}
        return actions.send_request(
            request.method, names.fill(request.url), headers, map_texts(request.body, names.fill), clock
        )

    def _shown(self, request: HttpRequest) -> dict[str, Any]:
        return {
            "method": request.method,
            "url": self.names.shown(request.url),
            "headers": list(self._headers(request)),
            "body": map_texts(request.body, self.names.shown),
        }
