"""Wraps any provider, once, with retries, the budget, usage and recording."""

import logging
import re
import threading
from dataclasses import dataclass, field

import tenacity

from causeval.errors import Fault
from causeval.files import digest
from causeval.model.base import Usage
from causeval.model.budget import WAIT_SECONDS, Budget, Quote
from causeval.model.config import ProviderConfig
from causeval.providers import prices
from causeval.providers.base import Meter, Provider, Reply, Request
from causeval.providers.caching import CacheWarmer
from causeval.providers.faults import TransientFault
from causeval.providers.recordings import Recorder
from causeval.providers.throttle import Throttle
from causeval.redact import excerpt

log = logging.getLogger("causeval")

_BACKOFF = tenacity.wait_exponential(multiplier=0.4, max=8) + tenacity.wait_random(0, 0.1)
_MINUTE = 62
_MOST_RETRIES = 14
# Matches a model's reasoning. The second form has no opening tag, because some chat templates write that themselves.
_REASONING = re.compile(r"<think>.*?(?:</think>|\Z)\s*|\A(?:(?!<think>).)*?</think>\s*", re.DOTALL)


@dataclass
class Health:
    """What calls have learned about one endpoint. Clients of the same endpoint share it."""

    answered: bool = False
    fatal: Fault | None = None
    stopped: threading.Event = field(default_factory=threading.Event)
    throttle: Throttle = field(default_factory=Throttle)
    warmer: CacheWarmer = field(default_factory=CacheWarmer)

    def stop(self, fault: Fault) -> None:
        self.fatal = self.fatal or fault
        self.stopped.set()
        self.throttle.lift()


@dataclass
class Client:
    provider: Provider
    settings: ProviderConfig
    health: Health = field(default_factory=Health)
    recorder: Recorder | None = None
    budget: Budget = field(default_factory=Budget)

    @property
    def identity(self) -> str:
        """A hash of the model and of every setting that may change its answers, for use in cache keys."""
        left_out = {"timeout_ms", "max_retries", "price"}
        # Journals store this hash, and are resumed only if it matches. Older ones were hashed without `api`.
        if self.settings.api is None:
            left_out.add("api")
        return digest(self.provider.model, self.settings.model_dump(exclude=left_out))

    def complete(self, request: Request, meter: Meter) -> Reply:
        """The model's answer without its reasoning. Raises Fault when there is none."""
        self.health.warmer.has_seen_cache |= self.settings.type in ("openai", "anthropic")
        with self.health.warmer.turn(request):
            reply = self._send_with_retries(request, meter)
            self.health.warmer.has_seen_cache |= bool(reply.cached_tokens or reply.cache_written_tokens)
        self.health.answered = True
        if self.recorder:
            self.recorder.add(request, reply)
        if reply.withheld:
            raise Fault("withheld", f"the provider withheld the answer ({excerpt(reply.withheld)})")
        return reply.model_copy(update={"text": _REASONING.sub("", reply.text).encode(errors="replace").decode()})

    def stop(self) -> None:
        """End the retries that are under way, and refuse every later call."""
        self.health.stop(Fault("stopped", "the run was stopped", fatal=True))

    def _send_with_retries(self, request: Request, meter: Meter) -> Reply:
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientFault),
            wait=_seconds_to_wait,
            stop=self._is_out_of_retries,
            # A fatal fault in another thread ends the wait.
            sleep=self._sleep,
            before_sleep=_log_wait,
            reraise=True,
        )
        try:
            for attempt in attempts:
                with attempt:
                    reply = self._send(request, meter, attempt.retry_state)
        except Fault as fault:
            if fault.code == "unreachable" and not self.health.answered:
                self.health.stop(Fault(fault.code, f"{fault}. Is the server running?", fatal=True))
            elif fault.fatal:
                self.health.stop(fault)
            raise Fault(*self.health.fatal.args) if self.health.fatal else fault from None
        return reply

    def _sleep(self, seconds: float) -> None:
        self.health.stopped.wait(seconds)

    def _is_out_of_retries(self, state: tenacity.RetryCallState) -> bool:
        # A per-minute limit outlasts a few quick retries, so more are allowed until a minute has passed.
        if self.settings.max_retries and _fault_of(state).is_per_minute and (state.seconds_since_start or 0) < _MINUTE:
            return state.attempt_number > max(_MOST_RETRIES, self.settings.max_retries)
        return state.attempt_number > self.settings.max_retries

    def _send(self, request: Request, meter: Meter, state: tenacity.RetryCallState) -> Reply:
        throttle = self.health.throttle
        with throttle.slot():
            try:
                reply = self._send_within_budget(request, meter)
            except TransientFault as fault:
                # A per-minute limit may ask for a retry with no wait. If that retry fails too, we wait all the same.
                is_repeated = fault.is_per_minute and state.attempt_number > 1
                if fault.retry_after is None or (is_repeated and not fault.retry_after):
                    fault.retry_after = _BACKOFF(state)
                if fault.code == "rate-limited":
                    throttle.slow_down(fault.retry_after)
                raise
            throttle.speed_up()
            return reply

    def _send_within_budget(self, request: Request, meter: Meter) -> Reply:
        quote = (self._quote(request) if self.budget.needs_quotes else None) or Quote()
        held_usd = self._wait_for_room(quote)
        usage = Usage(requests=1)
        try:
            reply = self.provider.send(request)
            cost = prices.cost_usd(self.settings, self.provider.model, reply.input_tokens, reply.output_tokens, reply)
            usage = Usage(1, reply.input_tokens or 0, reply.output_tokens or 0, cost)
            return reply
        except Fault as fault:
            # The provider does not notice that we stopped waiting, so it writes and bills the whole answer.
            if fault.code == "timeout" and (abandoned := self._quote(request)):
                usage = Usage(requests=1, cost_usd=abandoned.likely_usd)
            raise
        finally:
            meter.add(usage)
            self.budget.pay(held_usd, quote.likely_usd if usage.cost_usd is None else usage.cost_usd)

    def _wait_for_room(self, quote: Quote) -> float:
        while not self.health.fatal:
            if (held_usd := self.budget.admit(quote)) is not None:
                return held_usd
            self._sleep(WAIT_SECONDS)
        raise Fault(*self.health.fatal.args)

    def _quote(self, request: Request) -> Quote | None:
        body = {"messages": request.messages, "tools": request.tools, "max_tokens": self.settings.max_tokens}
        return prices.quote(self.settings, body | self.settings.extra_body)


def _fault_of(state: tenacity.RetryCallState) -> TransientFault:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, TransientFault)
    return fault


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    return _fault_of(state).retry_after or 0


def _log_wait(state: tenacity.RetryCallState) -> None:
    log.info("Waiting %.1f s to retry: %s", state.upcoming_sleep, excerpt(_fault_of(state).message, 100))
