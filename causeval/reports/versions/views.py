"""What `compare` and `prune` say, in the same words for the terminal, Markdown and HTML."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from causeval.errors import ExitCode
from causeval.model.base import Notice
from causeval.model.versions import ChangedResult, CompareReport, NamedRule, PruneReport, RuleDecision, UsagePair
from causeval.reports.wording import count
from causeval.text import first_few

Tone = Literal["fail", "pass", "no-evidence", "weak"]

_USAGE_ROWS = {
    "tests": "Tests",
    "calls": "Model calls",
    "tool_calls": "Tool calls",
    "input_tokens": "Tokens in",
    "output_tokens": "Tokens out",
    "cost_usd": "Cost",
}


@dataclass(frozen=True)
class Item:
    name: str
    summary: str
    lines: Sequence[str] = ()
    answers: Sequence[str] = ()
    """Before and after."""


@dataclass(frozen=True)
class Group:
    title: str
    tone: Tone
    items: Sequence[Item]
    note: str = ""


@dataclass(frozen=True)
class View:
    command: Literal["compare", "prune"]
    headline: str
    tone: Tone
    notes: Sequence[str]
    groups: Sequence[Group]
    usage: Sequence[Sequence[str]]
    """The rows of a table, of which the first holds the headings."""
    warnings: Sequence[Notice]
    next_command: str | None = None


def view_of(result: CompareReport | PruneReport) -> View:
    return _of_comparison(result) if isinstance(result, CompareReport) else _of_cut(result)


def _of_comparison(result: CompareReport) -> View:
    sides = [side.label + f" ({first_few(side.models)})" * bool(side.models) for side in (result.before, result.after)]
    notes = [f"{sides[0]} → {sides[1]}: {count(result.compared, 'test')}, {count(len(result.edits), 'edited rule')}."]
    tone: Tone
    if result.regressions:
        headline, tone = count(len(result.regressions), "confirmed regression"), "fail"
    elif result.exit_code == ExitCode.INCOMPLETE:
        headline, tone = "Incomplete: a regression cannot be ruled out", "no-evidence"
    else:
        headline, tone = "No regression", "pass"
        notes.append(
            f"With {count(result.least_runs, 'run')} of each test, it could have missed a fall of under "
            f"{result.could_miss * 100:.0f} points in a pass rate. --runs N looks closer."
        )
    red = [test for test in result.noise if test.now_always_fails]
    besides = [f"{count(len(result.broken_rules), 'rule')} now broken"] * bool(result.broken_rules)
    besides += [f"{count(len(red), 'touchy test')} now failing"] * bool(red)
    if besides:
        headline += f", {'but' if tone == 'pass' else 'and'} {' and '.join(besides)}"
        tone = "weak" if tone == "pass" else tone
    for eval_ids, where in ((result.only_before, "first"), (result.only_after, "second")):
        if eval_ids:
            notes.append(f"Not compared, since only the {where} side runs them: {first_few(eval_ids)}.")
    groups = [
        Group("Regressions", "fail", [_test(test, explains=bool(result.edits)) for test in result.regressions]),
        Group("Not compared because of errors", "no-evidence", list(map(_test, result.undecided))),
        Group("Rules that the answers now break", "fail", list(map(_test, result.broken_rules))),
        Group("Touchy tests that now fail", "weak", list(map(_test, red))),
        Group("Improvements", "pass", list(map(_test, result.improvements))),
        Group("Noise", "weak", [_test(test) for test in result.noise if not test.now_always_fails]),
    ]
    return View("compare", headline, tone, notes, _filled(groups), _usage(result.usage), result.warnings)


def _of_cut(result: PruneReport) -> View:
    total, is_whole = count(len(result.cut) + len(result.kept), "rule"), result.exit_code == ExitCode.OK
    saving = f"{'' if result.is_saving_measured else 'about '}{count(result.tokens_saved_per_call, 'token')} a call"
    headline = f"{len(result.cut):,} of {total} can be cut, which saves {saving}"
    headline = headline if result.cut else f"None of the {total} is shown to be safe to cut"
    models = first_few(result.models) or "the model that the suite calls"
    limits = f"This holds only for {models}, and for inputs like those of your tests. Your files are unchanged."
    groups = [
        Group("Cut", "pass", list(map(_decision, result.cut))),
        *_kept(result.kept),
        Group("Tests that the cut improves", "pass", list(map(_test, result.improvements))),
        Group("Noise", "weak", list(map(_test, result.noise))),
    ]
    return View(
        "prune",
        headline if is_whole else f"Incomplete. {headline}",
        "no-evidence" if not is_whole else "pass" if result.cut else "weak",
        [limits] if result.cut else [],
        _filled(groups),
        _usage(result.usage) if result.usage else (),
        result.warnings,
        shlex.join(["git", "apply", result.patch]) if result.patch else None,
    )


def _kept(rules: Sequence[RuleDecision]) -> Iterator[Group]:
    """A reason that many rules share is given once."""
    shared = [reason for reason, times in Counter(rule.reason for rule in rules).most_common() if times > 2]
    yield Group("Kept", "weak", [_decision(rule) for rule in rules if rule.reason not in shared])
    for reason in shared:
        items = [Item(f"{rule.rule_id} {rule.text}", "") for rule in rules if rule.reason == reason]
        yield Group("Kept, all for one reason", "weak", items, reason)


def _filled(groups: Sequence[Group]) -> list[Group]:
    return [group for group in groups if group.items]


def _test(test: ChangedResult, explains: bool = False) -> Item:
    before, after = test.before, test.after
    lines = [
        f"Cause: {edit.change} {_rule(edit)}" + f', was "{edit.old_text}"' * bool(edit.old_text)
        for edit in test.cause or ()
    ]
    lines += ["No edit of a rule was shown to be the cause."] * (explains and not test.cause)
    lines += [f"It protects {_rule(rule)}" for rule in test.protects]
    lines += filter(None, [test.detail])
    answers = [before.answer, after.answer] if before.answer and after.answer else []
    counts = f"{before.passes} of {before.runs} → {after.passes} of {after.runs}"
    if test.rule:
        return Item(_rule(test.rule), f"kept in {counts} answers to {test.eval_id}", lines, answers)
    return Item(test.eval_id, f"passed {counts}" if before.runs and after.runs else "", lines, answers)


def _decision(decision: RuleDecision) -> Item:
    return Item(f"{decision.rule_id} {decision.text}", "", [decision.reason])


def _rule(rule: NamedRule) -> str:
    return f'{rule.rule_id or ""} "{rule.text}" ({rule.file}:{rule.line})'.lstrip()


def _usage(usage: UsagePair) -> list[list[str]]:
    rows = []
    for field, name in _USAGE_ROWS.items():
        old, new = getattr(usage.before, field), getattr(usage.after, field)
        if round(old or new or 0, 4) and (field != "tests" or old != new):
            shape = "${:.4f}" if field == "cost_usd" else "{:,}"
            cells = ["unknown" if value is None else shape.format(value) for value in (old, new)]
            rows.append([name, *cells, f"{new / old - 1:+.0%}" if old and new is not None and old != new else ""])
    return [["One suite run", "Before", "After", ""], *rows] if rows else []
