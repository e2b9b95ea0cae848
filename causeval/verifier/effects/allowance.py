"""How many model calls reading the answers may add to a verification."""

from dataclasses import dataclass
from typing import Literal

Depth = Literal["off", "usual", "thorough"]
"""How much work goes into reading the answers. --diagnose asks for "thorough"."""

_CALLS_PER_ADDED_CALL = 5
_THOROUGH_CALLS_PER_RULE = 24
_USUAL_CALLS_PER_RULE = 2
# The judge is asked whether a rule applies, and then about one answer with it and one without.
JUDGE_CALLS_PER_RULE = 3


def added_calls(calls_so_far: int, rules: int, depth: Depth) -> int:
    """The calls allowed: a fifth of the run's calls so far, and when thorough at least enough for every rule."""
    fifth = calls_so_far // _CALLS_PER_ADDED_CALL
    return {"off": 0, "usual": fifth, "thorough": max(fifth, rules * _THOROUGH_CALLS_PER_RULE)}[depth]


def usual_added_calls(calls_so_far: int, rules: int, depth: Depth) -> int:
    return min(added_calls(calls_so_far, rules, depth), rules * _USUAL_CALLS_PER_RULE)


def most_judge_questions(rules: int, depth: Depth) -> int:
    return 0 if depth == "off" else rules * JUDGE_CALLS_PER_RULE


@dataclass
class Allowance:
    left: float

    def take(self, calls: int) -> bool:
        """Spend these calls. If too few are left, spend nothing and return False."""
        if calls > self.left:
            return False
        self.left -= calls
        return True
