"""Which tests send which rules to a model, as seen in one watched run on the original prompt."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

NEVER_SENT = "Never sent"
"""The start of the `reason` of a rule that no test sends."""


@dataclass(frozen=True)
class Reach:
    """Which evals send which rules. It is empty when calls were not watched, and then any eval may reach any rule."""

    senders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By rule id, the evals whose requests held it."""
    skipped: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By rule id, the evals that are known to be unaffected by it."""
    never_sent: Collection[str] = ()
    """The rules that no request held, in a run of the whole suite in which every live call was watched."""
    stopped: Mapping[str, str] = field(default_factory=dict)
    """By eval id, what kept all of its calls from a model, such as a mock."""
    ignoring_prompt: Collection[str] = ()
    """The evals that call no model and pass without every rule, such as unit tests. No rule can reach them."""
    wording_only: Collection[str] = ()
    """The evals that certainly call no model. If one fails on a mutant, it only checks wording and earns no coverage.

    An eval is taken out as soon as any run shows a call, as on a cache miss. So read this after the last run.
    """
