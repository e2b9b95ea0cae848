"""One command's limit on calls and dollars. All its jobs share the limit, from any thread.

The limit is enforced call by call. A model call is admitted before it is sent, holds the most that it can cost while it
is under way, and is paid for when it ends. This applies to causeval's own calls and to a watched suite's.

Runs are planned against the same limit. A run reserves its calls before it starts and settles when it ends, so that no
work begins that is unlikely to finish. Calls that causeval cannot see are counted through these reservations.
"""

import math
import threading
from dataclasses import dataclass

from causeval.errors import Fault, UsageError
from causeval.model.base import Usage

# A call that has to wait for room in the budget checks again this often.
WAIT_SECONDS = 0.02


def unknown_price(whose: str = "a model in use") -> UsageError:
    return UsageError(f"--max-usd cannot be kept, because {whose} has no known price. Use --max-calls instead.")


@dataclass(frozen=True)
class Quote:
    """The likely and the highest cost of a request. The two are equal when it states a token limit."""

    likely_usd: float = 0
    most_usd: float = 0


@dataclass(frozen=True)
class Ceiling:
    """The most that the rest of the command may spend, according to the estimate."""

    calls: float = math.inf
    usd: float = math.inf


@dataclass(frozen=True)
class Loan:
    """A part of the remaining budget, for a run on another machine to spend."""

    calls: float
    usd: float
    is_limit: bool
    """Whether the loan comes from the user's limit, and not from an estimate's ceiling."""

    def as_budget(self) -> "Budget":
        budget = Budget(self.calls, self.usd) if self.is_limit else Budget()
        budget.set_ceiling(Ceiling(self.calls, self.usd))
        return budget


class Budget:
    def __init__(self, max_calls: float | None = None, max_usd: float | None = None) -> None:
        self.refusal: Fault | None = None
        """The fault that refused a call. Once it is set, every later call is refused too."""
        self.usd_per_run: float | None = None
        """What a run of a watched suite's test is likely to cost. Other runs are planned at the price of a call."""
        self._max_calls = math.inf if max_calls is None else max_calls
        self._max_usd = math.inf if max_usd is None else max_usd
        self._ceiling = self._announced = Ceiling()
        self._usd_per_call = 0.0
        self._highest_cost_usd = 0.0
        self._held_usd: list[float] = []
        self._reserved_calls = 0
        # Calls are counted twice: one by one as they are made, and in total when a run ends. The first count misses the
        # calls that cannot be seen, and the second lags behind, so the greater of the two is used.
        self._admitted_calls = self._settled_calls = 0
        self._paid_usd = self._settled_usd = 0.0
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type["Budget"], tuple[float, float]]:
        """Pickle only the limits, so that a copy starts with nothing spent."""
        return Budget, (self._max_calls, self._max_usd)

    @property
    def is_limited(self) -> bool:
        """Whether the user set a limit."""
        return min(self._max_calls, self._max_usd) < math.inf

    @property
    def limits_dollars(self) -> bool:
        return self._max_usd < math.inf

    @property
    def needs_quotes(self) -> bool:
        return min(self._max_usd, self._ceiling.usd) < math.inf

    def set_ceiling(self, ceiling: Ceiling) -> None:
        self._announced = ceiling
        self._ceiling = Ceiling(self._calls + ceiling.calls, self._usd + ceiling.usd)

    def admit(self, quote: Quote) -> float | None:
        """Admit a call and return the dollars held for it. None means that it must wait for other calls and ask again.

        Raises Fault when there will never be room.
        """
        with self._lock:
            self.refusal = self.refusal or self._refusal_of(quote)
            if self.refusal:
                raise Fault(*self.refusal.args)
            held_usd = max(quote.most_usd, self._highest_cost_usd)
            if self._held_usd and sum(self._held_usd) + held_usd > self._usd_left:
                return None
            self._admitted_calls += 1
            self._held_usd.append(held_usd)
            return held_usd

    def pay(self, held_usd: float, cost_usd: float) -> None:
        """End a call that was admitted."""
        with self._lock:
            self._held_usd.remove(held_usd)
            self._paid_usd += cost_usd
            self._highest_cost_usd = max(self._highest_cost_usd, cost_usd)

    def pay_unadmitted(self, usage: Usage) -> None:
        """Count model calls that were made without going through `admit`."""
        with self._lock:
            self._admitted_calls += usage.requests
            self._paid_usd += usage.cost_usd or 0

    def lend(self, share: float) -> Loan:
        """Set aside a share of the remaining budget. The loan counts as spent until it is repaid."""
        with self._lock:
            calls = (min(self._max_calls, self._ceiling.calls) - self._calls) * share
            loan = Loan(calls if calls == math.inf else math.floor(calls), self._usd_left * share, self.is_limited)
            self.pay_unadmitted(_as_usage(loan, 1))
            return loan

    def repay(self, loan: Loan, spent: Usage) -> None:
        with self._lock:
            self.pay_unadmitted(_as_usage(loan, -1))
            self.pay_unadmitted(spent)

    def expect_price(self, usd_per_call: float) -> None:
        with self._lock:
            self._usd_per_call = max(self._usd_per_call, usd_per_call)

    def calls_left(self, of_runs: bool = False) -> float:
        """How many calls the budget still allows. Reserved calls count as left, since they may not all be made."""
        return min(self._max_calls - self._calls, self._calls_affordable(of_runs))

    def calls_unreserved(self, of_runs: bool = False) -> float:
        # A run under way has reserved its calls, so those of them that were admitted must not count a second time.
        promised = max(self._admitted_calls, self._settled_calls + self._reserved_calls)
        by_calls = min(self._max_calls, self._ceiling.calls) - promised
        return min(by_calls, self._calls_affordable(of_runs) - self._reserved_calls)

    def has_room(self, calls: int, usd: float = 0) -> bool:
        return self._calls + calls <= self._max_calls and usd <= self._usd_left

    def reserve(self, calls: int, of_runs: bool = False) -> bool:
        """Reserve calls if there is room. `of_runs` is true for runs of evals, and false for a judge or an analyst."""
        with self._lock:
            # Until the first run has settled, the price of a call is a guess, so runs go one at a time.
            is_guessing = self.limits_dollars and not self._settled_calls and self._reserved_calls
            if is_guessing or calls > self.calls_unreserved(of_runs):
                return False
            self._reserved_calls += calls
            return True

    def settle(self, reserved: int, calls: int, usage: Usage) -> None:
        """Release `reserved` calls, and count the `calls` that were really made."""
        with self._lock:
            cost = self._usd_per_call * calls if usage.cost_usd is None else usage.cost_usd
            self._reserved_calls -= reserved
            self.settle_watched(calls, cost)
            self.expect_price(cost / max(calls, 1))

    def settle_watched(self, calls: int, usd: float) -> None:
        """Count what a watched run spent beyond the calls that it reserved."""
        with self._lock:
            self._settled_calls += calls
            self._settled_usd += usd

    def spent(self, next_run: int = 1) -> Fault:
        """The fault that stops a command which has no room for its `next_run` calls."""
        affordable = min(self._calls_affordable(of_runs) for of_runs in (True, False))
        is_out_of_calls = min(self._max_calls, self._ceiling.calls) - self._calls <= affordable
        why = f": the next run can take {next_run:,} calls" if next_run > 1 else ""
        return self.refusal or self._fault(is_out_of_calls, why)

    @property
    def _calls(self) -> int:
        return max(self._admitted_calls, self._settled_calls)

    @property
    def _usd(self) -> float:
        return max(self._paid_usd, self._settled_usd)

    @property
    def _usd_left(self) -> float:
        return min(self._max_usd, self._ceiling.usd) - self._usd

    def _calls_affordable(self, of_runs: bool) -> float:
        price = self.usd_per_run if of_runs and self.usd_per_run is not None else self._usd_per_call
        if self.limits_dollars and price:
            return self._usd_left / price
        return math.inf if self._usd_left >= 0 else 0

    def _refusal_of(self, quote: Quote) -> Fault | None:
        if self._admitted_calls >= min(self._max_calls, self._ceiling.calls):
            return self._fault(is_out_of_calls=True)
        # A ceiling is only an estimate, so a call is refused under it only if an earlier call really cost that much.
        needed_usd = max(quote.likely_usd if self.limits_dollars else 0, self._highest_cost_usd)
        # Waiting for the calls under way would not help, since what is left can only shrink.
        if needed_usd > self._usd_left:
            return self._fault(is_out_of_calls=False, why=f": the next call can cost ${needed_usd:.4f}")
        return None

    def _fault(self, is_out_of_calls: bool, why: str = "") -> Fault:
        if is_out_of_calls and self._max_calls <= self._ceiling.calls:
            message = f"the budget (--max-calls {self._max_calls}) is spent{why}"
        elif is_out_of_calls:
            message = (
                f"the estimate's ceiling ({self._announced.calls:,} calls) is reached{why}. --max-calls sets another"
            )
        elif self.limits_dollars:
            message = f"the budget (--max-usd {self._max_usd:g}) is spent{why}"
        else:
            message = f"the estimate's ceiling (${self._announced.usd:,.4f}) is reached{why}. --max-usd sets another"
        return Fault("budget-spent", message, fatal=True)


def _as_usage(loan: Loan, sign: int) -> Usage:
    calls, usd = (sign * amount if amount < math.inf else 0 for amount in (loan.calls, loan.usd))
    return Usage(int(calls), cost_usd=usd)
