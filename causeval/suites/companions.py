"""Which tests must run together, for each to give the result that it gives in the whole suite."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from causeval.model.evals import Outcome

if TYPE_CHECKING:
    from networkx import DiGraph

# One job may add to a graph while another walks it.
_LOCK = threading.Lock()


class Companions:
    def __init__(self) -> None:
        self._needs: DiGraph[str] | None = None
        """An edge leads from a test to an earlier test whose leftover state it needs. Most suites have no edges."""
        self.gated: frozenset[str] = frozenset()
        """The tests whose results the suite judges together when it ends."""

    @property
    def has_needs(self) -> bool:
        return self._needs is not None

    def add(self, eval_id: str, earlier: Iterable[str]) -> None:
        if edges := [(eval_id, needed) for needed in earlier if needed != eval_id]:
            # networkx is slow to import, so it is loaded only when needed.
            import networkx

            with _LOCK:
                self._needs = self._needs or networkx.DiGraph()
                self._needs.add_edges_from(edges)

    def with_needs(self, eval_ids: Iterable[str]) -> list[str]:
        """These tests, followed by all the tests that they need, directly or indirectly."""
        wanted = list(dict.fromkeys(eval_ids))
        return wanted + sorted(self._reached_from(wanted).keys() - set(wanted))

    def together_with(self, eval_ids: Sequence[str]) -> list[str]:
        found = self.with_needs(eval_ids)
        return found if self.gated.isdisjoint(found) else self.with_needs([*found, *sorted(self.gated)])

    def trusted(self, found: Mapping[str, Outcome], excused: Collection[str] = ()) -> dict[str, Outcome]:
        """Turn the result of each test that needs a broken test into no evidence, since it says nothing of the prompt.

        A pass still counts if the broken test is `excused`.
        """
        broken = [test for test in self.with_needs(found) if test not in found or is_broken(found[test])]
        causes = {
            "fail": self._reached_from(broken, backwards=True),
            "pass": self._reached_from([test for test in broken if test not in excused], backwards=True),
        }
        results = dict(found)
        for eval_id, outcome in found.items():
            if needed := causes.get(outcome.status, {}).get(eval_id):
                why = found[needed].detail if needed in found else "it did not run"
                detail = f"the test needs {needed}, which gave no evidence: {why}"
                results[eval_id] = replace(outcome, status="no-evidence", fault="companion-lost", detail=detail)
        return results

    def _reached_from(self, starts: Sequence[str], backwards: bool = False) -> dict[str, str]:
        """Each test that can be reached from the starts, with the start that leads to it."""
        if self._needs is None:
            return {}
        import networkx

        with _LOCK:
            graph = self._needs.reverse(copy=False) if backwards else self._needs
            reached = {test: test for test in starts if test in graph}
            for tail, head in networkx.edge_bfs(graph, list(reached)):
                reached.setdefault(head, reached[tail])
        return reached


def is_broken(outcome: Outcome) -> bool:
    return outcome.status == "no-evidence" and outcome.fault != "test-skipped"
