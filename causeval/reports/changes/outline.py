"""What every rendering of a diff says, and in which order. Each rule is listed once, in the first section that fits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from causeval.errors import ExitCode
from causeval.model.changes import NO_LINK, Changes, WeakenedEval, Words
from causeval.model.rules import Rule
from causeval.reports.coverage import percent
from causeval.reports.lists import TitledList, counted
from causeval.reports.overview import Caveat
from causeval.reports.wording import count
from causeval.text import first_few

_REASONS_TO_STOP = ("analysis-failed", "report-incomplete")
_MEASURE = "run `causeval verify` on this branch and commit causeval.lock (`--lock` creates it)"
_ACCEPT = "quote the rule with your reason under `overrides.acceptedRisks` in causeval.yaml"


@dataclass(frozen=True)
class OutlineEntry:
    rule: Rule
    words: list[Words]
    notes: list[str]
    place: str
    is_removed: bool = False


@dataclass(frozen=True)
class OutlineSection:
    title: str
    symbol: str
    colour: str
    entries: list[OutlineEntry]
    is_gap: bool = False


def sections(changes: Changes) -> list[OutlineSection]:
    reworded = {change.after.id: change.words for change in changes.changed}
    gaps = {rule.id for rule in changes.gaps}
    unproven = {rule.id for rule in changes.unproven}
    protected = {removal.rule.id: removal.detected_by for removal in changes.protected_removals}
    present_ids = {*reworded, *gaps, *(rule.id for rule in changes.added)}
    one_file = len({rule.source.file for rule in _present(changes)}) <= 1

    def entry(rule: Rule, is_removed: bool = False) -> OutlineEntry:
        words = [Words(kind="kept", text=rule.statement)]
        place = f"line {rule.source.line_start}" if one_file else f"{rule.source.file}:{rule.source.line_start}"
        accepted = rule.accepted_risk and f"Accepted risk: {rule.accepted_risk}"
        if is_removed:
            detectors = first_few(protected.get(rule.id, ()))
            tests = detectors and f"Without it, {detectors} failed."
            if rule.id in present_ids:
                rule = rule.model_copy(update={"id": f"old {rule.id}"})
            return OutlineEntry(rule, words, list(filter(None, (tests, accepted))), f"was {place}", is_removed=True)
        note = changes.notes.get(rule.id, "")
        # The title of a section of gaps already says that there is no link.
        note = note.removeprefix(NO_LINK).strip() if rule.id in gaps else note
        return OutlineEntry(rule, reworded.get(rule.id, words), list(filter(None, (note, accepted))), place)

    def rest(rules: Iterable[Rule]) -> list[OutlineEntry]:
        return [entry(rule) for rule in rules if rule.id not in gaps]

    risky = [entry(rule) for rule in changes.new_uncovered if rule.is_high_risk and rule.id not in unproven]
    others = [entry(rule) for rule in changes.new_uncovered if not rule.is_high_risk]
    guessed = [entry(rule) for rule in changes.unproven]
    needed = [entry(rule, is_removed=True) for rule in changes.removed if rule.id in protected]
    removed = [entry(rule, is_removed=True) for rule in changes.removed if rule.id not in protected]
    found = [
        OutlineSection("New high-risk rules that no eval protects", "x", "red", risky, is_gap=True),
        OutlineSection("Lost protection", "!", "red", list(map(entry, changes.newly_unprotected)), is_gap=True),
        OutlineSection("Protected rules that were removed", "-", "red", needed),
        OutlineSection("Rules that are unproven", "?", "yellow", guessed, is_gap=True),
        OutlineSection("Other new rules that no eval protects", "x", "yellow", others, is_gap=True),
        OutlineSection("Changed", "~", "cyan", rest(change.after for change in changes.changed)),
        OutlineSection("Added", "+", "green", rest(changes.added)),
        OutlineSection("Removed", "-", "magenta", removed),
    ]
    return [section for section in found if section.entries]


def _present(changes: Changes) -> list[Rule]:
    reworded = (change.after for change in changes.changed)
    return [*changes.added, *changes.newly_unprotected, *reworded, *changes.unproven] or changes.removed


def subject(changes: Changes) -> str:
    files = ", ".join(dict.fromkeys(rule.source.file for rule in _present(changes)))
    # CI names a commit by its whole hash.
    sides = " -> ".join(
        side.label[:7] if side.label == side.commit else side.label for side in (changes.before, changes.after)
    )
    return f"{files}: {sides}" if files else sides


def tally(changes: Changes) -> str:
    counts = {"added": len(changes.added), "changed": len(changes.changed), "removed": len(changes.removed)}
    parts = [f"{number:,} {name}" for name, number in (counts | {"unchanged": changes.unchanged}).items()]
    return f"Rules: {', '.join(parts)}"


def figures(changes: Changes) -> list[str]:
    before, after = changes.before, changes.after
    tests = f" of {changes.evals_from}" if changes.evals_from not in (None, "working tree") else ""
    basis = f" (the share of rules that some test{tests} seems to be about)"
    lines = [f"Trace coverage: {percent(before.trace_coverage)} -> {percent(after.trace_coverage)}{basis}"]
    if before.causal_coverage is not None and after.causal_coverage is not None:
        lines.insert(0, f"Causal coverage: {percent(before.causal_coverage)} -> {percent(after.causal_coverage)}")
    return lines


def caveats(changes: Changes) -> list[Caveat]:
    found = [Caveat("failed", "Gate failed", reason) for reason in changes.failed_gates]
    if changes.exit_code == ExitCode.INCOMPLETE:
        reasons = " ".join(notice.message for notice in changes.warnings if notice.code in _REASONS_TO_STOP)
        found.append(Caveat("incomplete", "Incomplete", reasons))
    if replayed := " and ".join(side.label for side in (changes.before, changes.after) if side.replayed):
        found.append(Caveat("replayed", "Replayed", f"{replayed} used recorded answers, not a live model."))
    return found


def weakenings(changes: Changes) -> list[TitledList]:
    return [
        counted("Config changes that loosen a gate", [f"{found.key}: {found.message}" for found in changes.loosened]),
        counted("Evals that lost assertions", list(map(_what_it_lost, changes.weakened_evals))),
    ]


def _what_it_lost(case: WeakenedEval) -> str:
    if case.deleted:
        return f"{case.id}: deleted, with {count(len(case.lost_assertions), 'assertion')}"
    return f"{case.id}: lost {', '.join(case.lost_assertions)}"


def nothing_happened(changes: Changes) -> str | None:
    if changes.gaps or changes.added or changes.changed or changes.removed:
        return None
    if any(notice.code in (*_REASONS_TO_STOP, "ref-unreadable") for notice in changes.warnings):
        return "No rule changed, but a loss of protection could go unseen. The warnings say why."
    if changes.has_evidence:
        return "No rule changed, and none lost protection."
    return "No rule changed, and none lost its link. Without a lock, a test that became weaker goes unseen."


def next_steps(changes: Changes) -> list[str]:
    steps = []
    if any(rule not in changes.unproven for rule in changes.new_uncovered):
        steps.append(
            f"For each new rule: Write a test that fails without it. Then {_MEASURE}. To do without a test, {_ACCEPT}."
        )
    if changes.unproven:
        steps.append(f"For each unproven rule: To prove it, {_MEASURE}.")
    if changes.newly_unprotected:
        steps.append(
            f"For each lost protection: Restore the test, or write another and {_MEASURE}. "
            f"If the loss is meant, {_ACCEPT}."
        )
    if any(not removal.rule.accepted_risk for removal in changes.protected_removals):
        steps.append(f"For each protected rule that was removed: Put it back. If the removal is meant, {_ACCEPT}.")
    if (changes.removed or changes.changed) and not changes.has_evidence:
        steps.append(
            "Run the tests. There is no causeval.lock to say which rules they need, so this change may break them. "
            "To have that checked here, run `causeval verify --lock` on the base branch, and commit the lock."
        )
    if any(setting.key != "overrides.acceptedRisks" for setting in changes.loosened):
        steps.append("For each loosened setting: Check that it is meant. Once merged, it judges every later change.")
    return steps


def spaced(stretches: Sequence[Words]) -> Iterator[tuple[str, str, str]]:
    """The kind and text of each stretch of words, and the space after it, which must stay outside any markup."""
    for stretch, following in zip(stretches, [*stretches[1:], None], strict=False):
        text = stretch.text.strip()
        if stretch.text.startswith(" "):
            yield "kept", "", " "
        is_replaced = stretch.kind == "removed" and following and following.kind == "added"
        yield stretch.kind, text, " " * (stretch.text.endswith(" ") and not is_replaced)
