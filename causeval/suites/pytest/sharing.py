"""Work out which tests share state, from what the shared-state plugin saw in one run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from causeval.suites.companions import Companions


def learn_sharing(stretches: Sequence[Mapping[str, Any]], companions: Companions) -> None:
    """Add to `companions` which tests need which, and which are judged together at the end.

    Each stretch records the state that one test used and changed. A stretch with no id records the teardown of the
    session or of a widely scoped fixture.
    """
    tests = {stretch["id"]: stretch for stretch in stretches if stretch["id"]}
    written = {eval_id: {*test["changed"], *test["added_to"]} for eval_id, test in tests.items()}
    for test in tests.values():
        for key, importer in test["importers"].items():
            written.get(importer, set()).add(key)
    writers: defaultdict[str, list[str]] = defaultdict(list)
    for eval_id, keys in written.items():
        for key in keys:
            writers[key].append(eval_id)
    # A test that uses a piece of state and then changes it needs the earlier writers, so later tests need only it.
    last_writers: defaultdict[str, list[str]] = defaultdict(list)
    for eval_id, test in tests.items():
        for key, places in test["used"].items():
            if len(writers[key]) != 1 or not _would_make_it_again(key, places, tests[writers[key][0]]):
                companions.add(eval_id, last_writers.pop(key, ()) if key in written[eval_id] else last_writers[key])
        for key in written[eval_id]:
            last_writers[key].append(eval_id)
    judged = {key for stretch in stretches if not stretch["id"] and stretch["can_fail"] for key in stretch["used"]}
    companions.gated |= {writer for key in judged for writer in writers[key]}


def _would_make_it_again(key: str, places: Sequence[str], writer: Mapping[str, Any]) -> bool:
    """Whether this test would create the state itself, since it runs the writer's code, as with a lazy client."""
    making = writer["used"].get(key) if key in writer["was_none"] else None
    return making is not None and set(making) <= set(places)
