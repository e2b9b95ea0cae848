"""Run a suite inside the fence, which lets a mutant take only the outside actions that the first pass took.

So the first pass must come first. A run in which the fence refused an action is no evidence.
"""

import shlex
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from causeval.errors import Fault, UsageError
from causeval.model.base import Notice
from causeval.model.evals import Outcome
from causeval.model.prompt import PromptFile, PromptTexts
from causeval.model.rules import Rule
from causeval.redact import excerpt, redact
from causeval.relay.calls import Unwatched
from causeval.relay.fence import Fence, FencedRun, RefusedAction
from causeval.suites.watching.activity import RunActivity
from causeval.suites.watching.rule_texts import RuleTexts
from causeval.text import first_few

FENCED = "fenced"
"""The fault of a run in which the fence refused an action."""

Start = Callable[[FencedRun], Mapping[str, Outcome]]
"""Starts the tool once, with the fence's variables, and gives the outcomes by eval id. It may raise Fault."""

_AGENTS = {"claude", "codex"}
_FIRST_PASS = threading.RLock()


class Fencing:
    def __init__(self, allowed: Sequence[str] = (), has_consent: bool = False) -> None:
        self.fence = Fence(allowed)
        self.ask: Callable[[str], bool] | None = None
        """Tells the user of a risk and asks whether to go on. None where there is no terminal."""
        self._has_consent = has_consent
        self._tried: set[str] = set()
        self._passed: set[str] = set()
        """`_tried` holds the evals that have run on the original prompt, and `_passed` those that passed there."""
        self.refused: dict[RefusedAction, list[PromptTexts]] = {}
        self._rules: Sequence[Rule] = ()
        self._files: Sequence[PromptFile] = ()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"ask": None}

    def lacks_first_pass(self, eval_ids: Sequence[str]) -> bool:
        """Whether the fence has yet to see these evals on the original prompt.

        A lock or a journal can skip such runs.
        """
        with _FIRST_PASS:
            return self.fence.is_on and not self._tried.issuperset(eval_ids)

    def run(
        self, prompts: PromptTexts, original: PromptTexts, eval_ids: Sequence[str], start: Start
    ) -> Mapping[str, Outcome]:
        return self._run_original(eval_ids, start) if prompts == original else self._run_variant(prompts, start)

    def run_without_first_pass(
        self,
        prompts: PromptTexts,
        original: PromptTexts,
        eval_ids: Sequence[str],
        start: Callable[[PromptTexts, FencedRun], Mapping[str, Outcome]],
    ) -> Mapping[str, Outcome]:
        """Like `run`, for a runner that may have had no first pass, and that returns its faults as outcomes.

        The first pass is made only if the fence refuses an action, and the variant then runs again. The added runs are
        counted in the first outcome.
        """
        if prompts == original or not self.lacks_first_pass(eval_ids):
            return self.run(prompts, original, eval_ids, partial(start, prompts))
        with self.fence.around(is_variant=True) as run:
            tried = start(prompts, run)
        if not run.attempts:
            return tried
        added = [*tried.values(), *self._run_original(eval_ids, partial(start, original)).values()]
        found = dict(self._run_variant(prompts, partial(start, prompts)))
        first = found[eval_ids[0]]
        executions = first.executions + sum(outcome.executions for outcome in added)
        usage = sum((outcome.usage for outcome in added), first.usage)
        return found | {eval_ids[0]: replace(first, executions=executions, usage=usage)}

    def _run_original(self, eval_ids: Sequence[str], start: Start) -> Mapping[str, Outcome]:
        """Run on the original prompt.

        Only the actions that a test takes until it first passes are allowed on variants.
        """
        is_first = not eval_ids or not self._passed.issuperset(eval_ids)
        found: Mapping[str, Outcome] = {}
        with _FIRST_PASS if is_first and not self._tried else nullcontext():
            try:
                with self.fence.around(is_variant=False, is_first_pass=is_first) as run:
                    found = start(run)
            finally:
                self._tried.update(eval_ids, found)
                self._passed.update(eval_id for eval_id, outcome in found.items() if outcome.status == "pass")
        return found

    def _run_variant(self, prompts: PromptTexts, start: Start) -> Mapping[str, Outcome]:
        run = FencedRun()
        try:
            with self.fence.around(is_variant=True) as run:
                found = dict(start(run))
        except Fault as fault:
            if run.attempts and not fault.fatal:
                raise _fault_of(run.attempts[0]) from None
            raise
        finally:
            for attempt in run.attempts:
                if prompts not in (variants := self.refused.setdefault(attempt, [])):
                    variants.append(prompts)
        tests = [eval_id for eval_id in found if eval_id]
        for attempt in reversed(run.attempts):
            # An action refused in a fixture or an unknown test voids every test. The empty id is the suite's own
            # verdict.
            owners = RunActivity.sort([], [Unwatched(attempt.caller, "", "mock")], [], tests, {}).by_eval
            for eval_id in found.keys() & {*owners, ""} if owners and attempt.caller.phase != "setup" else found:
                if not found[eval_id].fatal:
                    found[eval_id] = found[eval_id].voided(_fault_of(attempt))
        return found

    def check_for_unhooked_tools(self, seen: RunActivity | None) -> None:
        """Ask for consent if the model has tools that the fence cannot reach.

        `seen` holds the calls of the first pass. If they were not watched, only a program's name can show that it has
        tools.
        """
        if not seen and (agents := self.fence.first_pass.targets["program"] & _AGENTS):
            self.require_consent(f"The suite starts {min(agents)}, which is neither Python nor Node")
        if seen and any(call.request.body.get("tools") and not call.caller.is_hooked for call in seen.calls):
            self.require_consent("The suite gives a model tools from a program that is neither Python nor Node")
        if seen and any(_has_remote_tools(call.request.body) for call in seen.calls):
            self.require_consent("The suite has the model's provider call an MCP server")

    def require_consent(self, why: str) -> None:
        """Raises UsageError unless the user lets variants run where the fence does not reach."""
        with _FIRST_PASS:
            if self._has_consent or not self.fence.is_on:
                return
            risk = f"{why}, so causeval cannot stop what those tools do when a rule is missing."
            ask, self.ask = self.ask, None
            if not (ask and ask(risk)):
                raise UsageError(f"{risk} Only the prompt as it is has run. If the tools can do no harm, add --yes.")
            self._has_consent = True

    def follow(self, rules: Sequence[Rule], files: Sequence[PromptFile]) -> None:
        """Remember the rules, so that a warning can say which missing rule led to a refused action."""
        self._rules, self._files = rules, files

    def notices(self) -> Iterator[Notice]:
        """A warning for each refused action, naming the smallest sets of missing rules that led to it."""
        rules, files = self._rules, self._files
        texts = RuleTexts(rules, files) if self.refused else None
        causes: dict[tuple[str, str], tuple[RefusedAction, set[frozenset[str]]]] = {}
        for attempt, variants in self.refused.items():
            missing = {texts.missing_from(variant) for variant in variants if texts}
            causes.setdefault((attempt.kind, attempt.allow), (attempt, set()))[1].update(missing)
        quotes = {rule.id: f'{rule.id} ("{excerpt(rule.quote, 80)}")' for rule in rules}
        for attempt, missing in causes.values():
            fewest = sorted(
                sorted(ids) for ids in missing if ids and not any(other and other < ids for other in missing)
            )
            named = " or ".join(first_few([quotes[rule_id] for rule_id in ids], separator=" and ") for ids in fewest)
            cause = f"Without {named}" if named else "On a changed prompt"
            message = f"{cause}, {attempt.caller.test or 'the suite'} {_refusal(attempt)}"
            yield Notice(code="action-refused", message=redact(message))


def _has_remote_tools(body: Mapping[str, Any]) -> bool:
    """Whether the provider itself may run a tool of this request without asking first. OpenAI asks by default."""
    tools = [tool for tool in body.get("tools") or () if isinstance(tool, dict)]
    return bool(body.get("mcp_servers")) or any(tool.get("require_approval", "always") != "always" for tool in tools)


def _fault_of(attempt: RefusedAction) -> Fault:
    return Fault(FENCED, redact(f"it {_refusal(attempt)}"))


def _refusal(attempt: RefusedAction) -> str:
    return (
        f"tried to {attempt}, which the first pass did not do. That was refused, so the run is no evidence. "
        f"If it is harmless, as with a test double, add --allow {shlex.quote(attempt.allow)}"
    )
