"""Count and price a suite's model calls, and refuse those that the budget has no room for."""

import threading
from collections.abc import Iterable

from causeval.errors import Fault
from causeval.model.base import Usage
from causeval.model.budget import Budget
from causeval.model.config import Config
from causeval.providers import prices
from causeval.providers.apis.base import ModelRequest
from causeval.providers.base import Reply
from causeval.redact import excerpt
from causeval.relay.calls import Call

NO_PRICE = "no-price"
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_BYTES_PER_TOKEN = 4


class Till:
    """The relays of all jobs share one."""

    def __init__(self, config: Config, budget: Budget) -> None:
        self.budget = budget
        budget.usd_per_run = 0
        self.usage = Usage()
        self.refusal: Fault | None = None
        """Once a call is refused, so is every later one."""
        self.guessed_calls = 0
        """How many replies came without token counts."""
        self._config = config
        self._dearest_usd = 0.0
        self._held_usd: dict[int, float] = {}
        self._lock = threading.Lock()

    async def admit(self, call: Call) -> Fault | None:
        with self._lock:
            self.refusal = self.refusal or self._hold(call.sent)
            return self.refusal

    def pay(self, call: Call) -> None:
        if call.refused or not self.budget.limits_dollars:
            return
        cost = self.usage_of([call]).cost_usd or 0
        with self._lock:
            self._dearest_usd = max(self._dearest_usd, cost)
            self.budget.pay(self._held_usd.pop(id(call.sent), 0), cost)

    def count(self, calls: Iterable[Call]) -> Usage:
        """Add the calls of a run that has ended to the total."""
        calls = list(calls)
        usage = self.usage_of(calls)
        with self._lock:
            self.usage += usage
            self.guessed_calls += sum(bool(call.reply and call.reply.output_tokens is None) for call in calls)
        return usage

    def usage_of(self, calls: Iterable[Call]) -> Usage:
        return sum((self._usage(call) for call in calls if not call.refused), Usage())

    def _usage(self, call: Call) -> Usage:
        reply = call.reply
        if reply is None:
            return Usage(requests=1)
        tokens_in, tokens_out = reply.input_tokens, reply.output_tokens
        if tokens_in is None:
            tokens_in = len(call.sent.encoded()) // _BYTES_PER_TOKEN
        if tokens_out is None:
            written = reply.text + "".join(each.arguments for each in reply.tool_calls)
            tokens_out = len(written.encode(errors="replace")) // _BYTES_PER_TOKEN + 1
        # On Azure the request names a deployment, and only the reply names the model.
        costs = (
            self._price(model, call.address, tokens_in, tokens_out, reply)
            for model in filter(None, (call.sent.model, reply.model))
        )
        return Usage(1, tokens_in, tokens_out, next((cost for cost in costs if cost is not None), None))

    def _price(
        self, model: str, address: str | None, tokens_in: int, tokens_out: int, reply: Reply | None = None
    ) -> float | None:
        settings = prices.settings_to_price(self._config, model, address)
        return prices.cost_usd(settings, model, tokens_in, tokens_out, reply)

    def _hold(self, request: ModelRequest) -> Fault | None:
        """A call needs room for its longest reply. While it is under way, only its likely cost is set aside."""
        if not self.budget.limits_dollars:
            return self.budget.admit()
        tokens_in = len(request.encoded()) // prices.FEWEST_BYTES_PER_TOKEN
        longest = _token_limit(request) or prices.GUESSED_ANSWER_TOKENS
        most, likely = (
            self._price(request.model, None, tokens_in, tokens_out)
            for tokens_out in (longest, min(longest, prices.GUESSED_ANSWER_TOKENS))
        )
        if most is None or likely is None:
            message = (
                f"the suite calls {excerpt(request.model)}, which has no known price. "
                "Give it one under provider.price in causeval.yaml, or use --max-calls"
            )
            return Fault(NO_PRICE, message, fatal=True)
        likely = self._dearest_usd or likely
        refusal = self.budget.admit(max(most, likely), likely)
        if not refusal:
            self._held_usd[id(request)] = likely
        return refusal


def _token_limit(request: ModelRequest) -> int | None:
    nested = request.body.get("generationConfig")
    settings = request.body | (nested if isinstance(nested, dict) else {})
    return next((limit for name in _TOKEN_LIMITS if isinstance(limit := settings.get(name), int) and limit > 0), None)
