"""Run an eval by sending a watched request again, with the eval's input in it.

The request keeps the application's model, tools and settings. Its key stays in memory, and goes only to its address.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from causeval.errors import Fault, UsageError
from causeval.model.config import Config
from causeval.model.evals import Eval
from causeval.model.prompt import PromptFile, PromptTexts
from causeval.model.rules import Rule, RuleFinder
from causeval.prompts.sent.in_flight import with_mutant
from causeval.providers.apis.base import ModelRequest
from causeval.providers.apis.conversing import asked_of_its_model, followed_by
from causeval.providers.base import Meter, Provider, Reply, Request
from causeval.providers.client import Client, Health
from causeval.providers.judges.chat import ChatJudge
from causeval.providers.prices import settings_to_price
from causeval.providers.roles import Models
from causeval.relay import upstream
from causeval.relay.calls import Call
from causeval.suites.native.conversation import Messages
from causeval.suites.native.runner import NativeRunner
from causeval.suites.watching.inputs import own_input
from causeval.suites.watching.rule_texts import RuleTexts
from causeval.suites.watching.watcher import Watcher


@dataclass(frozen=True)
class Opening:
    """A request that ends in a user's message, and the test that made it."""

    call: Call
    eval_id: str | None
    rule_ids: Collection[str]
    input: str
    """The user's message, or only the test's own part of it if the application builds the message around that."""


@dataclass
class _Resender:
    call: Call
    build: Callable[[Request], ModelRequest]
    model: str

    def send(self, request: Request) -> Reply:
        return upstream.replay(self.call, self.build(request))


@dataclass
class _Substitute:
    """Sends a request's messages alone to the config's model, when the request's own server ended with the tests."""

    provider: Provider
    build: Callable[[Request], ModelRequest]
    model: str

    def send(self, request: Request) -> Reply:
        texts = self.build(request).of_kind("system", "user", "assistant")
        try:
            return self.provider.send(Request([{"role": text.kind, "content": text.text} for text in texts]))
        except UsageError as error:
            raise Fault("not-recorded", str(error)) from None


class Replays:
    """The requests of a first pass that can be sent again."""

    def __init__(
        self,
        watcher: Watcher,
        config: Config,
        models: Models,
        files: Sequence[PromptFile],
        rules: Sequence[Rule],
        evals: Sequence[Eval],
    ) -> None:
        self._config, self._files, self._finder = config, files, RuleFinder(rules)
        self._health, self._models = Health(), models
        self._has_ended: dict[str, bool] = {}
        self.openings: list[Opening] = []
        self.calls: list[Call] = []
        """All the calls that hold a rule.

        A call that is not an `Opening` can still lend its model for other questions.
        """
        seen, texts = watcher.first_pass, RuleTexts(rules, files)
        if seen is None:
            return
        has_model = models.settings("provider") is not None
        written = {case.id: f"{case.input or ''} {case.vars}" for case in evals}
        whole: list[Opening] = []
        for eval_id, activity in (*seen.by_eval.items(), (None, seen.unowned)):
            for call in watcher.application_calls(activity.calls):
                turns = call.request.of_kind("user", "assistant", "tool-result")
                if call.reply and call.request.of_kind("user") and (held := texts.sent_in([call])):
                    if self._has_lost_its_server(call) and (call.request.of_kind("tool-description") or not has_model):
                        continue
                    self.calls.append(call)
                    if turns[-1].kind == "user":
                        whole.append(Opening(call, eval_id, held, turns[-1].text))
        templates = "\n".join(file.text for file in files)
        for opening in whole:
            # Requests that hold the same rules come from the same code, which builds each message in the same way.
            siblings = (other.input for other in whole if other.rule_ids == opening.rule_ids)
            own = own_input(opening.input, siblings, templates, written.get(opening.eval_id or "", ""))
            self.openings.append(replace(opening, input=own) if own or texts.held_by([opening.input]) else opening)

    def _has_lost_its_server(self, call: Call) -> bool:
        if call.address not in self._has_ended:
            self._has_ended[call.address] = upstream.has_ended(call)
        return self._has_ended[call.address]

    def holding(self, rule_id: str) -> list[Opening]:
        return [opening for opening in self.openings if rule_id in opening.rule_ids]

    def opening_for(self, case: Eval) -> Opening:
        """The request to reuse for this eval: one that holds its rules, with the same input or else the simplest."""
        covered = {rule.id for rule in map(self._finder.find, case.covers) if rule}

        def rank(opening: Opening) -> tuple[int, bool, int, int]:
            missing = len(covered.difference(opening.rule_ids))
            return missing, opening.input != case.input, len(opening.call.request.texts), len(opening.input)

        return min(self.openings, key=rank)

    def client(self, call: Call, build: Callable[[Request], ModelRequest]) -> Client:
        if self._has_lost_its_server(call):
            own = self._models.under_test
            return replace(own, provider=_Substitute(own.provider, build, own.provider.model))
        settings = settings_to_price(self._config, call.request.model, call.address, call.request.body)
        return Client(_Resender(call, build, call.request.model), settings, self._health, budget=self._models.budget)

    def borrowed_model(self) -> Client:
        """The application's model, for causeval's own questions."""
        call = self.openings[0].call if self.openings else self.calls[0]
        if self._has_lost_its_server(call):
            return self._models.under_test
        return self.client(call, partial(asked_of_its_model, call.request))

    def with_version(self, request: ModelRequest, prompts: PromptTexts) -> ModelRequest:
        return with_mutant(request, self._files, prompts)


class ReplayRunner(NativeRunner):
    wiring_advice = "Check that the application sends the rule in the same words as the prompt's file has."

    def __init__(self, evals: Sequence[Eval], replays: Replays, judge: ChatJudge | None) -> None:
        model = replays.borrowed_model()
        super().__init__(evals, {}, model, judge or ChatJudge(model))
        self._replays = replays

    def opening_messages(self, prompts: PromptTexts, case: Eval) -> tuple[Messages, Messages]:
        turns = [message.model_dump() for message in case.messages if message.role in ("user", "assistant")]
        turns = turns if case.input is None else [{"role": "user", "content": case.input}]
        return turns, turns

    def complete(self, prompts: PromptTexts, case: Eval, request: Request, meter: Meter) -> Reply:
        opening, (first, *later) = self._replays.opening_for(case), request.messages
        sent = self._replays.with_version(opening.call.request, prompts)
        last = sent.of_kind("user")[-1]
        before, _, after = last.text.rpartition(opening.input) if opening.input else (f"{last.text}\n\n", "", "")
        sent = followed_by(sent.with_texts({last: before + first["content"] + after}), later)
        return self._replays.client(opening.call, lambda _: sent).complete(request, meter)
