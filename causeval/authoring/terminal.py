"""What `generate` and `review` print."""

from collections.abc import Sequence

from causeval.model.drafts import Draft, Generation
from causeval.redact import excerpt
from causeval.reports.drafts import print_heading
from causeval.reports.screen import Screen
from causeval.reports.wording import PROOFS, SIDES, STATUSES, count, kind_of, replay_note, spending, tally_of

_MOST_OUTPUTS_A_SIDE = 3


def print_drafts(screen: Screen, drafts: Sequence[Draft]) -> None:
    print_heading(screen, drafts)
    by_rule: dict[tuple[str | None, str], list[Draft]] = {}
    for draft in drafts:
        by_rule.setdefault((draft.rule_id, draft.rule), []).append(draft)
    for group in by_rule.values():
        _print_rule(screen, group[0])
        for draft in group:
            _print_case(screen, draft)


def print_draft(screen: Screen, draft: Draft) -> None:
    """Print one draft, with the model's outputs on each side."""
    _print_rule(screen, draft)
    _print_case(screen, draft)
    for side, title in SIDES.items():
        runs = [run for run in draft.runs if run.side == side and side != "control"]
        if runs:
            screen.line((title, "bold"), indent=4)
        for run in list({(run.status, run.output): run for run in runs}.values())[:_MOST_OUTPUTS_A_SIDE]:
            screen.line(STATUSES[run.status], " ", excerpt(run.output or run.detail or "", 600), indent=6, hang=6)


def _print_rule(screen: Screen, draft: Draft) -> None:
    screen.heading((f"{draft.rule_id or 'Rule:'} ", "bold"), draft.rule)


def _print_case(screen: Screen, draft: Draft) -> None:
    wording = PROOFS[draft.proof]
    mark = f"{wording.symbols.terminal} {draft.id}  ", f"bold {wording.colour}"
    screen.line(mark, (wording.words, wording.colour), (f"  {kind_of(draft)}", "dim"), indent=2, hang=2)
    screen.line(("input  ", "dim"), draft.input, indent=4, hang=7)
    for check in draft.checks:
        screen.line(("check  ", "dim"), check, indent=4, hang=7)
    screen.line((draft.evidence, "dim"), indent=4)
    if draft.assertion:
        screen.line(f"Or add this to {draft.strengthens}, which already sends that input:", indent=4)
        screen.line((draft.assertion, "cyan"), indent=6)


def print_generation(screen: Screen, done: Generation, review_command: str) -> None:
    if done.replayed and done.rule_ids:
        screen.line(("Replayed: ", "yellow"), replay_note(done.model))
    if done.drafts:
        print_drafts(screen, done.drafts)
    screen.warnings(done.warnings)
    if not done.rule_ids:
        screen.line("Nothing to draft: each rule has a test, or drafts that await review.")
        screen.line("A link is not proof: after `causeval verify`, missed removals get drafts too.", indent=2)
        screen.line("--rule ID drafts for any rule.", indent=2)
    elif done.drafts:
        screen.heading(
            (f"Staged {count(len(done.drafts), 'draft')}", "bold"), f" in {done.staging_file}: ", tally_of(done.drafts)
        )
    else:
        screen.heading(("No new draft was staged.", "bold"))
    drafted = {draft.rule_id for draft in done.drafts}
    if done.drafts and (without := [rule_id for rule_id in done.rule_ids if rule_id not in drafted]):
        screen.line(f"No new draft for {', '.join(without)}.")
    if done.discarded:
        screen.line(("Not kept: " + "; ".join(f"{why} ({n})" for why, n in done.discarded.items()), "dim"), hang=2)
    if done.requests and not done.replayed:
        spent = spending(done.requests, done.input_tokens + done.output_tokens, done.cost_usd)
        screen.line((", ".join(spent), "dim"))
    if done.waiting:
        screen.heading(f"Accept or reject {count(done.waiting, 'draft')}: ", (review_command, "cyan"))
