"""Price a watched suite's model calls, and take each of them through the budget."""

import asyncio
import threading
from collections.abc import Iterable

from causeval.errors import Fault
from causeval.model.base import Usage
from causeval.model.budget import WAIT_SECONDS, Budget, Quote
from causeval.model.config import Config, ProviderConfig
from causeval.providers import prices
from causeval.providers.base import Reply
from causeval.redact import excerpt
from causeval.relay.calls import Call

NO_PRICE = "no-price"
_BYTES_PER_TOKEN = 4


class SpendingGuard:
    """Holds the suite's model calls to the budget, and adds up their cost. The relays of all jobs share one guard."""

    def __init__(self, config: Config, budget: Budget) -> None:
        self.usage = Usage()
        self.guessed_calls = 0
        """How many calls ended without token counts."""
        self._config = config
        self._budget = budget
        self._held_usd: dict[int, float] = {}
        self._lock = threading.Lock()

    async def admit(self, call: Call) -> Fault | None:
        """Wait until the budget has room for the call. Returns a fault if it never will."""
        budget = self._budget
        quote = prices.quote(self._settings(call), call.sent.body) if budget.needs_quotes else Quote()
        if quote is None and budget.limits_dollars:
            message = (
                f"the suite calls {excerpt(call.sent.model)}, which has no known price. "
                "Give it one under provider.price in causeval.yaml, or use --max-calls"
            )
            budget.refusal = budget.refusal or Fault(NO_PRICE, message, fatal=True)
        try:
            while (held_usd := budget.admit(quote or Quote())) is None:
                await asyncio.sleep(WAIT_SECONDS)
        except Fault as refusal:
            return refusal
        self._held_usd[id(call.sent)] = held_usd
        return None

    def pay(self, call: Call) -> None:
        if not (call.refused or call.is_recalled):
            self._budget.pay(self._held_usd.pop(id(call.sent)), self._usage(call).cost_usd or 0)

    def settle(self, calls: Iterable[Call], reserved_calls: int) -> None:
        """Add a finished run's calls to the totals.

        The code that reserved `reserved_calls` of them settles that many.
        """
        made = [call for call in calls if not (call.refused or call.is_recalled)]
        self.add(self.usage_of(made), sum(map(_is_guessed, made)), reserved_calls)

    def add(self, usage: Usage, guessed_calls: int, reserved_calls: int) -> None:
        self._budget.settle_watched(max(0, usage.requests - reserved_calls), usage.cost_usd or 0)
        with self._lock:
            self.usage += usage
            self.guessed_calls += guessed_calls

    def usage_of(self, calls: Iterable[Call]) -> Usage:
        return sum((self._usage(call) for call in calls if not call.refused), Usage())

    def _usage(self, call: Call) -> Usage:
        if call.reply is None and not _was_abandoned(call):
            return Usage(requests=1)
        reply, body = call.reply or Reply(), call.sent.body
        tokens_in, tokens_out = reply.input_tokens, reply.output_tokens
        if tokens_in is None:
            tokens_in = len(call.sent.encoded()) // _BYTES_PER_TOKEN
        if call.reply is None:
            # The provider does not notice that the client hung up, so it writes and bills the whole answer.
            tokens_out = prices.token_limit(body) or prices.GUESSED_ANSWER_TOKENS
        elif tokens_out is None or _was_abandoned(call):
            written = reply.text + "".join(tool_call.arguments for tool_call in reply.tool_calls)
            tokens_out = max(tokens_out or 0, len(written.encode(errors="replace")) // _BYTES_PER_TOKEN + 1)
        # On Azure the request names a deployment, and only the reply names the model.
        costs = (
            prices.cost_usd(self._settings(call, model), model, tokens_in, tokens_out, reply)
            for model in filter(None, (call.sent.model, reply.model))
        )
        return Usage(1, tokens_in, tokens_out, next((cost for cost in costs if cost is not None), None))

    def _settings(self, call: Call, model: str | None = None) -> ProviderConfig:
        return prices.settings_to_price(self._config, model or call.sent.model, call.address, call.sent.body)


def _was_abandoned(call: Call) -> bool:
    return bool(call.fault and call.fault.code in ("abandoned", "broken-off"))


def _is_guessed(call: Call) -> bool:
    return _was_abandoned(call) or bool(call.reply and call.reply.output_tokens is None)
