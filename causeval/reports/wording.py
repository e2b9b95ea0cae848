"""The plain words for each verdict, and what to do about it. Every rendering shares them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from causeval.model.choices import Classification, Diagnosis
from causeval.model.drafts import Draft, Proof
from causeval.model.report import CausalResult, Confounder, Report
from causeval.model.rules import Link
from causeval.mutator.kinds import MutationWords, mutation_words

EffectHeading = Literal["already-broken", "harmful", "blind-spot", "not-exercised", "obeyed-anyway"]
"""What the answers showed, where that says more than the verdict."""
RuleState = Classification | Literal["linked"]
"""A verdict, or after a scan `linked`, which must never look like a verdict."""
Standing = RuleState | EffectHeading
"""The heading under which a rule is listed."""


class Symbols(NamedTuple):
    terminal: str
    html: str = ""
    markdown: str = ""


class Wording(NamedTuple):
    words: str
    symbols: Symbols
    colour: str
    advice: str
    meaning: str = ""


# These are in the order of the work queue. `wordings` replaces {} with the name of the mutation.
_WORDINGS: dict[Standing, Wording] = {
    "already-broken": Wording(
        "Broken now",
        Symbols("X", "‼", "🔥"),
        "red",
        "Reword the rule until the model keeps it, and assert that it does.",
        "Answers break the rule although it is in the prompt.",
    ),
    "harmful": Wording(
        "Harmful",
        Symbols("X", "‼", "🔥"),
        "red",
        "Look for the conflict: either the rule or the test is wrong.",
        "A test that fails now passes without the rule.",
    ),
    "blind-spot": Wording(
        "Blind spot",
        Symbols("!", "!", "⚠️"),
        "yellow",
        "Add an assertion that fails on the answer without the rule.",
        "{} missed: without the rule the answers break it, and no test fails.",
    ),
    "not-exercised": Wording(
        "Not exercised",
        Symbols("o", "∅", "❌"),
        "magenta",
        "Write a test with an input to which the rule applies.",
        "No test has an input to which the rule applies.",
    ),
    "uncovered": Wording(
        "No test linked",
        Symbols("x", "×", "❌"),
        "magenta",
        "Write a test that tempts the model to break the rule, and checks the answer.",
        "No test seems to be about the rule, and none is known to need it.",
    ),
    "pseudo-covered": Wording(
        "{} missed",
        Symbols("!", "!", "⚠️"),
        "yellow",
        "Read the outputs. If they break the rule, tighten the eval's check; if not, try a harder input. "
        "A miss is no reason to delete the rule.",
        "The tests that seem to be about the rule still pass without it.",
    ),
    "flaky": Wording(
        "Unstable baseline",
        Symbols("~", "~", "🎲"),
        "magenta",
        "Make the eval pass reliably on the prompt as it is, then verify again.",
        "Its tests fail even with the rule, always or at times, so their failures show nothing.",
    ),
    "indeterminate": Wording(
        "No conclusion",
        Symbols("?", "?", "❔"),
        "blue",
        "Fix the cause that is named, then verify again.",
        "Errors or unclear results left it open.",
    ),
    "obeyed-anyway": Wording(
        "Obeyed anyway",
        Symbols("=", "=", "🟰"),
        "cyan",
        "Try an input that tempts the model more. If there is none, the rule may be one to cut.",
        "{} missed, but the answers keep the rule without being told.",
    ),
    "causally-covered": Wording(
        "Protected",
        Symbols("+", "✓", "✅"),
        "green",
        "Keep the eval, and rerun it when the model changes.",
        "{} detected: a test fails without the rule.",
    ),
    "linked": Wording(
        "Linked, not verified",
        Symbols("o", "○", "🔗"),
        "cyan",
        "A link is not proof. Verify it.",
        "A test seems to be about the rule. Nothing has been run.",
    ),
    "not-run": Wording(
        "Not checked", Symbols("-", "–", "➖"), "bright_black", "", "It is ignored, or was not selected."
    ),
}
_DIAGNOSES: dict[Diagnosis, str] = {
    "weak-eval": "Weak eval",
    "redundant": "Redundant rule",
    "model-prior": "The model does it without the rule",
    "unknown": "Cause unknown",
}
"""Shown only for a stored report that has no effects."""

PROOFS: dict[Proof, Wording] = {
    "proven": Wording("Proven", Symbols("+"), "green", "On fresh runs it passed with the rule and failed without it."),
    "inversion-only": Wording(
        "Proven only against inversion",
        Symbols("~"),
        "yellow",
        "It fails when the rule is inverted, not when it is removed.",
    ),
    "unproven": Wording("Unproven", Symbols("?"), "blue", "Nothing shows that it would notice the removal."),
}

STATUSES = {"pass": ("pass ", "green"), "fail": ("FAIL ", "bold red"), "no-evidence": ("ERROR", "blue")}
"""The word and the style in which a terminal shows a run."""

SIDES = {
    "baseline": "With the rule",
    "mutant": "Without the rule",
    "inverted": "With the rule inverted",
    "control": "On unrelated edits",
}


def mutation_of(report: Report) -> MutationWords:
    return mutation_words(report.run.mutation)


def wordings(report: Report) -> dict[Standing, Wording]:
    """The wording of each standing for this report's mutation, the worst standing first."""
    mutation = mutation_of(report)
    noun, changed = mutation.noun.capitalize(), mutation.condition()
    return {
        state: wording._replace(
            words=wording.words.format(noun), meaning=wording.meaning.format(noun).replace("without the rule", changed)
        )
        for state, wording in _WORDINGS.items()
    }


def wording_so_far(result: CausalResult) -> Wording:
    """The wording of a verdict that is shown before the answers are read, when a miss has no final heading yet."""
    return (
        Wording("Not protected", Symbols("-"), "yellow", "") if result.is_missed else _WORDINGS[result.classification]
    )


def effect_heading(result: CausalResult) -> EffectHeading | None:
    """The heading that the answers give a rule, if any. Unless it is broken or harmful, only a miss gets one."""
    if result.effect in ("already-broken", "harmful"):
        return result.effect
    if not result.is_missed:
        return None
    if result.effect in ("not-exercised", "obeyed-anyway"):
        return result.effect
    return "blind-spot" if result.is_blind_spot else "not-exercised" if result.is_never_sent else None


def effect_note(result: CausalResult) -> str | None:
    """What the answers showed, unless the verdict has said it."""
    evidence = result.effect_evidence
    if result.effect is None:
        return result.diagnosis and f"{_DIAGNOSES[result.diagnosis]}. {result.diagnosis_detail or ''}".strip()
    if result.is_never_sent or (result.killed_by and result.effect == "changes-answers"):
        return None
    if evidence and evidence.judge:
        return f"In the opinion of a model ({evidence.judge}): {result.effect_detail}"
    return result.effect_detail


def link_origin(link: Link) -> str:
    if link.source in ("declared", "measured"):
        return link.source
    return f"{'guessed from shared words' if link.source == 'lexical' else link.source}, {link.confidence:.2f}"


def kind_of(draft: Draft) -> str:
    return f"strengthens {draft.strengthens}" if draft.strengthens else draft.dimension or ""


def tally_of(drafts: Sequence[Draft]) -> str:
    counts = Counter(draft.proof for draft in drafts)
    return ", ".join(f"{counts[proof]} {wording.words.lower()}" for proof, wording in PROOFS.items() if counts[proof])


def open_confounders(result: CausalResult) -> list[Confounder]:
    """The confounders to show. Once the cause of a miss is known, the usual guesses at it are left out."""
    is_explained = effect_heading(result) or result.diagnosis not in (None, "unknown")
    guesses = ("model-prior", "possible-redundancy") if is_explained else ()
    return [confounder for confounder in result.confounders if confounder.kind not in guesses]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spending(requests: int, tokens: int, cost_usd: float | None) -> list[str]:
    spent = [count(requests, "model call"), count(tokens, "token")]
    return spent if cost_usd == 0 else [*spent, "cost unknown" if cost_usd is None else f"${cost_usd:.4f}"]


def replay_note(model: str | None) -> str:
    return f"These answers were recorded from {model}. No model ran just now."
