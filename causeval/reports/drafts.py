"""The short list of drafts that a report shows in the terminal."""

from collections.abc import Sequence

from causeval.model.drafts import HEADING, Draft
from causeval.redact import excerpt
from causeval.reports.screen import Screen
from causeval.reports.wording import PROOFS, count

_MOST_LISTED = 20


def print_heading(screen: Screen, drafts: Sequence[Draft]) -> None:
    screen.heading((HEADING, "bold yellow"), (f"  {count(len(drafts), 'draft')}, in no metric until accepted", "dim"))


def print_briefly(screen: Screen, drafts: Sequence[Draft]) -> None:
    if not drafts:
        return
    print_heading(screen, drafts)
    lines = [
        f"{draft.rule_id or '-'} {draft.id}  {PROOFS[draft.proof].words}: {excerpt(' '.join(draft.input.split()), 70)}"
        for draft in drafts
    ]
    screen.listing(lines, _MOST_LISTED)
