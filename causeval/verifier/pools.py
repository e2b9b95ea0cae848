"""Choose each test's next pool, the set of rules that one run removes. Tests share a pool where they can."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from causeval.files import digest
from causeval.model.rules import Rule
from causeval.verifier.belief import Belief

Pool = frozenset[str]
"""The ids of the rules that one run lacks."""

# Sharing a pool saves a start of the suite. A test does so if the shared pool gives at least this share of the
# information that its own best pool would.
_GOOD_ENOUGH = 0.8
# Equally likely rules are grouped in this many different ways. One removal can hide the effect of another, and a test
# that gets another grouping may still show that effect.
_LAYOUTS = 4


def layouts_of(rules: Sequence[Rule]) -> list[list[str]]:
    """Several shuffles of the rule ids. Each keeps neighbours apart, since removing a rule often hides the next one."""
    return [
        [
            rule.id
            for _, rule in sorted(
                enumerate(rules), key=lambda placed: ((placed[0] + layout) % 2, digest(layout, placed[1].stable_key))
            )
        ]
        for layout in range(_LAYOUTS)
    ]


def best_pool(belief: Belief, candidates: Sequence[str], most_removed: int) -> tuple[Pool, float]:
    """The most informative pool of the likeliest candidates, and its information in bits."""
    ranked = sorted(candidates, key=lambda rule_id: -belief.needs[rule_id])[:most_removed]
    best_size, best_bits, need = 1, 0.0, 0.0
    for size, rule_id in enumerate(ranked, start=1):
        need += belief.needs[rule_id]
        # Only some of the large sizes are scored, since similar sizes give nearly the same information.
        if size == len(ranked) or size % (1 + size // 8) == 0:
            bits = belief.bits(need, size)
            best_size, best_bits = (size, bits) if bits > best_bits else (best_size, best_bits)
    return Pool(ranked[:best_size]), best_bits


@dataclass(frozen=True)
class PoolRequest:
    """A test's own best pool, and the rules that are still in question for it, which it uses to score other pools."""

    belief: Belief
    pool: Pool
    candidates: Pool

    def bits(self, pool: Pool) -> float:
        if not pool.isdisjoint(self.belief.suspects):
            return 0
        return self.belief.bits(
            sum(self.belief.needs[rule_id] for rule_id in sorted(pool & self.candidates)), len(pool)
        )


@dataclass
class SharedPool:
    pool: Pool
    members: list[tuple[PoolRequest, float]] = field(default_factory=list)
    """Each request, with the least information in bits that the pool must give it."""


def share(shared: list[SharedPool], request: PoolRequest, most_removed: int) -> None:
    """Add the request to a shared pool that is informative enough, perhaps after widening, or start a new pool."""
    least = _GOOD_ENOUGH * request.bits(request.pool)
    chosen = max(shared, key=lambda other: request.bits(other.pool), default=None)
    if chosen is None or request.bits(chosen.pool) <= least:
        chosen = _widened(shared, request, least, most_removed)
    chosen.members.append((request, least))


def _widened(shared: list[SharedPool], request: PoolRequest, least: float, most_removed: int) -> SharedPool:
    for other in shared:
        wider = other.pool | request.pool
        members = (request, least), *other.members
        if len(wider) <= most_removed and all(member.bits(wider) > floor for member, floor in members):
            other.pool = wider
            return other
    shared.append(SharedPool(request.pool))
    return shared[-1]
