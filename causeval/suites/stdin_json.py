"""Run the user's own command: a JSON request on stdin, JSON results on stdout."""

import json
import math
import tempfile
import uuid
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from causeval import process
from causeval.errors import Fault
from causeval.files import digest, write_text
from causeval.model.evals import Eval, Outcome
from causeval.model.prompt import PromptTexts
from causeval.model.runner import Runner
from causeval.providers.error_text import is_provider_error
from causeval.redact import excerpt, redact
from causeval.relay.fence import FencedRun
from causeval.suites.base import ProjectUnderTest
from causeval.text import text_or_json


class StdinJsonRunner(Runner):
    wiring_advice = "Check that the runner loads the file at promptPath, and caches no answers."
    may_read_prompt = False
    batches = True

    def __init__(self, command: str, evals: Sequence[Eval], project: ProjectUnderTest, timeout_ms: int) -> None:
        self.name = self.identity = digest(command)[:16]
        self.evals = evals
        self._command = command
        self._project = project
        self._timeout = timeout_ms / 1000

    def run(self, prompts: PromptTexts, eval_ids: Sequence[str], repetition: int) -> list[Outcome]:
        fencing, original = self._project.fencing, self._project.prompts
        found = fencing.run_without_first_pass(prompts, original, eval_ids, partial(self._start, eval_ids))
        return [found[eval_id] for eval_id in eval_ids]

    def _start(self, eval_ids: Sequence[str], prompts: PromptTexts, fenced: FencedRun) -> dict[str, Outcome]:
        try:
            results = _read_results(self._call(prompts, eval_ids, fenced), eval_ids)
        except Fault as fault:
            hint = " (runnerTimeoutMs)" if fault.code == "timeout" else ""
            named = Fault(fault.code, f"the runner failed: {fault}{hint}", fault.fatal)
            return {eval_id: Outcome.lost(eval_id, named) for eval_id in eval_ids}
        return {eval_id: _outcome(results[eval_id]) for eval_id in eval_ids}

    def stop(self) -> None:
        process.end_all()

    def close(self) -> None:
        self._project.fencing.fence.close()

    def _call(self, prompts: PromptTexts, eval_ids: Sequence[str], fenced: FencedRun) -> str:
        with tempfile.TemporaryDirectory(prefix="causeval-", ignore_cleanup_errors=True) as scratch:
            paths = {}
            for index, (name, text) in enumerate(prompts.items()):
                # The text of agent.py::NAME is the whole of agent.py, and a loader goes by the file's ending.
                paths[name] = str(Path(scratch, str(index), PurePosixPath(name.partition("::")[0]).name))
                write_text(Path(paths[name]), text)
            first = next(iter(paths.values()))
            request = {"promptPath": first, "evalIds": list(eval_ids), "runId": uuid.uuid4().hex, "dryRun": True}
            finished = process.run(
                self._command,
                cwd=self._project.root,
                env=fenced.environment({"CAUSEVAL_DRY_RUN": "1", "CAUSEVAL_PROMPT_PATH": first}, own=Path(scratch)),
                stdin=json.dumps(request | ({"promptPaths": paths} if len(paths) > 1 else {})) + "\n",
                timeout=self._timeout,
            )
        if finished.exit_code:
            # The last line names the error. A shell may repeat the command there, and reports must not.
            said = redact(finished.stderr).replace(self._command, "the command").strip().rpartition("\n")[2]
            message = f"it exited with code {finished.exit_code}" + (f": {excerpt(said)}" if said else "")
            raise Fault("runner-exit", message, fatal=finished.exit_code in process.COMMAND_NOT_FOUND)
        return finished.stdout


def _read_results(stdout: str, eval_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    try:
        reply = json.loads(stdout)
    except (ValueError, RecursionError):
        shown = f'"{excerpt(stdout, 80)}"' if stdout.strip() else "it is empty"
        raise Fault("runner-not-json", f"its output is not JSON ({shown}). Send logs to stderr.") from None
    results = reply.get("results") if isinstance(reply, dict) else None
    if not isinstance(results, list) or not all(
        isinstance(result, dict) and isinstance(result.get("id"), str) for result in results
    ):
        raise Fault("runner-bad-results", 'its JSON needs "results": a list of objects, each with a text "id"')
    counts = Counter(result["id"] for result in results)
    for what, ids in (
        ("a repeated", [eval_id for eval_id, count in counts.items() if count > 1]),
        ("a missing", [eval_id for eval_id in eval_ids if eval_id not in counts]),
        ("an extra", sorted(counts.keys() - set(eval_ids))),
    ):
        if ids:
            raise Fault("runner-bad-ids", f"its results have {what} id: {excerpt(', '.join(ids))}")
    return {result["id"]: result for result in results}


def _outcome(result: dict[str, Any]) -> Outcome:
    eval_id, passed, output, score = (result.get(key) for key in ("id", "passed", "output", "score"))
    text = None if output is None else text_or_json(output)
    if result.get("error") not in (None, False, ""):
        fault = Fault("runner-error", f"the runner reported an error: {excerpt(str(result['error']))}")
    elif text and is_provider_error(text):
        fault = Fault("runner-error", f"the runner's output is a provider's error: {excerpt(text)}")
    elif not isinstance(passed, bool):
        fault = Fault("runner-bad-passed", f'the runner\'s "passed" is not a boolean: {excerpt(json.dumps(passed))}')
    else:
        is_number = isinstance(score, int | float) and abs(score) < math.inf
        return Outcome(str(eval_id), "pass" if passed else "fail", text, score=score if is_number else None)
    return Outcome.lost(str(eval_id), fault, text)
