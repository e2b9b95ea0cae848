"""Work out what a change did to the rules, and which of them lost protection."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from causeval.changes import evals
from causeval.changes.comparison import Comparison
from causeval.changes.matching import match_rules, split_origins
from causeval.changes.words import compare_words, says_the_opposite
from causeval.model.changes import NO_LINK, ChangedRule, Changes, Compared, RemovedProtection
from causeval.model.choices import SEVERITY_RANK
from causeval.model.rules import Link, Rule
from causeval.model.snapshot import Snapshot
from causeval.text import first_few

_MAX_NAMES = 5


def find_changes(comparison: Comparison, rejudged: Snapshot | None = None) -> Changes:
    """Compare two snapshots' rules and protection. `rejudged` has the old rules, linked to the new evals."""
    before, after, matching = comparison.before, comparison.after, comparison.rules
    protection = _Protection(comparison, rejudged)
    losses = {new.id: why for old, new in matching.pairs if not new.ignored and (why := protection.loss(old, new))}
    new_ids = {rule.id for rule in matching.added}
    new_ids |= {new.id for old, new in matching.changed if new.is_high_risk and not old.is_high_risk} - losses.keys()
    notes = {rule.id: protection.describe(rule) for rule in (*matching.added, *(new for _, new in matching.changed))}
    doubts = {rule.id: why for rule in after.counted if (why := protection.doubt(rule))}
    unproven = [
        rule
        for rule in after.counted
        if rule.id not in losses and (rule.id in doubts or (rule.id in new_ids and protection.is_only_guessed(rule)))
    ]
    notes |= doubts
    for whole, part in split_origins(matching):
        notes[part.id] += f" Split off from the rule that was on line {whole.source.line_start}."

    both_verified = before.is_fully_verified and after.is_fully_verified
    old_side, new_side = _side(rejudged or before, both_verified), _side(after, both_verified)
    return Changes(
        before=old_side,
        after=new_side,
        added=matching.added,
        removed=matching.removed,
        changed=[
            ChangedRule(before=old, after=new, words=compare_words(old.statement, new.statement))
            for old, new in matching.changed
        ],
        unchanged=len(matching.unchanged),
        new_uncovered=_by_risk(rule for rule in after.counted if rule.id in new_ids and protection.lacks(rule)),
        newly_unprotected=_by_risk(rule for rule in after.rules if rule.id in losses),
        protected_removals=list(protection.removals()),
        unproven=_by_risk(unproven),
        has_evidence=before.has_evidence,
        weakened_evals=protection.weakened,
        notes={rule_id: note.strip() for rule_id, note in (notes | losses).items() if note},
        trace_delta=new_side.trace_coverage - old_side.trace_coverage,
        causal_delta=(new_side.causal_coverage or 0) - (old_side.causal_coverage or 0) if both_verified else None,
    )


def failed_gates(changes: Changes) -> list[str]:
    exposed = [rule for rule in changes.new_uncovered if rule.is_high_risk]
    return [
        *gate_failure("New uncovered high-risk rules", (rule for rule in exposed if rule not in changes.unproven)),
        *gate_failure(
            "New high-risk rules that are unproven, while trustGuessedLinks is false",
            (rule for rule in exposed if rule in changes.unproven),
        ),
        *gate_failure("Rules that lost protection", changes.newly_unprotected),
        *removal_failure(changes),
    ]


def removal_failure(changes: Changes) -> list[str]:
    # Its id may now be another rule's.
    removed = (
        removal.rule.model_copy(update={"id": f"old {removal.rule.id}"}) for removal in changes.protected_removals
    )
    return gate_failure("Protected rules that were removed", removed)


def gate_failure(title: str, rules: Iterable[Rule]) -> list[str]:
    """The gate's message for these rules, if any. An ignored rule or an accepted risk fails no gate."""
    ids = [rule.id for rule in rules if not rule.ignored and not rule.accepted_risk]
    return [f"{title}: {len(ids)} ({', '.join(ids)})."] if ids else []


def rejudge(old: Snapshot, after: Snapshot, fully_declared: set[str]) -> Snapshot:
    """Correct the links between the old rules and the current evals.

    A `covers` that quotes new wording matches nothing in the old prompt, so its eval got guessed links there. The eval
    is linked instead to the earlier wording of the rule that it quotes, if there was one, and to no other rule.
    """
    links = [link for link in old.links if link.source == "declared" or link.eval_id not in fully_declared]
    for earlier, rule in match_rules(old.rules, after.rules).pairs:
        declared = [link for link in after.credible_links(rule) if link.source == "declared"]
        links += [link.model_copy(update={"rule_id": earlier.id}) for link in declared]
    return replace(old, links=links)


class _Protection:
    def __init__(self, comparison: Comparison, rejudged: Snapshot | None) -> None:
        self._comparison, self._rejudged = comparison, rejudged
        before, after = self._before, self._after = comparison.before, comparison.after
        self.weakened = list(evals.weakened(before.evals, after.evals, comparison.evals.successors))
        weaker = {case.id for case in self.weakened}
        self._emptied = {case.id for case in after.evals if case.id in weaker and not evals.assertions(case)}
        self._skipped = {eval_id for eval_id, fingerprint in after.fingerprints.items() if not fingerprint.runs}

    def lacks(self, rule: Rule) -> bool:
        if verdict := self._after.verdict(rule):
            return not verdict.is_covered
        result = self._after.results.get(rule.id)
        return not self._trusted_links(rule) and not (result and result.undecided)

    def is_only_guessed(self, rule: Rule) -> bool:
        sources = {link.source for link in self._links(rule)}
        return rule.is_high_risk and sources == {"lexical"} and not self._after.verdict(rule)

    def describe(self, rule: Rule) -> str:
        if rule.ignored:
            return "It is in overrides.ignoredRules."
        if verdict := self._after.verdict(rule):
            return verdict.interpretation
        if proven := self._proven(rule):
            return f"By the lock, {_first_names(proven)} detects its removal."
        if self.is_only_guessed(rule):
            names = [link.eval_id for link in self._links(rule)]
            return f"Unproven: it only shares words with {_first_names(names)} (guessed)."
        if links := self._links(rule):
            names = [link.eval_id + (" (guessed)" if link.source in ("lexical", "model") else "") for link in links]
            return f"Linked to {_first_names(names)}; not verified."
        return NO_LINK if self._after.evals else ""

    def doubt(self, rule: Rule) -> str | None:
        """Why this change leaves the rule's proof in doubt, if it does."""
        comparison, detectors = self._comparison, self._detectors(rule)
        if not detectors or self._after.verdict(rule) or self._proven(rule):
            return None
        # A scan's report has no hashes of a test's code, so a change to that code shows only as a stale link.
        was_proven = any(comparison.former_detectors(rule).values())
        went_stale = was_proven and "measured" not in {link.source for link in self._links(rule)}
        went_stale = went_stale and any(link.source == "stale" for link in self._links(rule))
        if not went_stale and any(comparison.is_untouched(rule, eval_id) for eval_id in detectors):
            return None
        is_reworded = rule.id in comparison.reworded
        cause = "the rule was reworded" if is_reworded else "that test, or code or data that it uses, has changed"
        return f"Unproven: {_first_names(detectors)} detected its removal, but {cause}."

    def loss(self, old: Rule, new: Rule) -> str | None:
        """Why the rule lost its protection, if it did."""
        former = self._comparison.former_detectors(new)
        if former and new.id in self._comparison.reworded and says_the_opposite(old.statement, new.statement):
            return f"It now says the opposite, and {_first_names(former)} protected what it said before."
        then, now = self._before.verdict(old), self._after.verdict(new)
        if now and (now.is_covered or (then and not then.is_covered)):
            return None
        if former and not now and self._proven(new):
            return None
        if former and not self._detectors(new) and (now or not self._has_new_declaration(old, new)):
            return f"{self._fates(former, new)}. No other eval is known to detect its removal."
        if former and now:
            return f"{_first_names(former)} detected its removal before. Now: {now.interpretation}"
        return self._lost_links(old, new) if self.lacks(new) else None

    def removals(self) -> Iterator[RemovedProtection]:
        """The protected rules that were removed, unless an unchanged detector is proven to detect an added rule."""
        unchanged = self._comparison.evals.unchanged
        taken_over = {unchanged.get(eval_id) for rule in self._comparison.rules.added for eval_id in self._proven(rule)}
        for rule in self._comparison.rules.removed:
            detectors = self._before.detectors.get(rule.id, {})
            if detectors and taken_over.isdisjoint(detectors):
                yield RemovedProtection(rule=rule, detected_by=list(detectors))

    def _lost_links(self, old: Rule, new: Rule) -> str | None:
        sides = [side for side in (self._before, self._rejudged) if side]
        earlier = [(side, link) for side in sides for link in side.credible_links(old) if side.runs(link.eval_id)]
        remaining = self._links(new)
        if trusted := [(side, link) for side, link in earlier if self._is_trusted(link, new)]:
            # A guess that does not count cannot take the place of a link that did.
            earlier, remaining = trusted, self._trusted_links(new)
        if not earlier or remaining or any(self._holds(side, link, new) for side, link in earlier):
            return None
        return self.doubt(new) or f"{self._fates((link.eval_id for _, link in earlier), new)}."

    def _detectors(self, rule: Rule) -> list[str]:
        """The rule's former detectors that still run and check something."""
        return [eval_id for eval_id in self._comparison.detectors(rule) if eval_id not in self._emptied]

    def _proven(self, rule: Rule) -> list[str]:
        """The evals that, as they are now, were measured to detect the rule's removal."""
        return [eval_id for eval_id, is_proven in self._after.detectors.get(rule.id, {}).items() if is_proven]

    def _has_new_declaration(self, old: Rule, new: Rule) -> bool:
        earlier = {link.eval_id for link in self._before.credible_links(old) if link.source == "declared"}
        return any(link.source == "declared" and link.eval_id not in earlier for link in self._links(new))

    def _links(self, rule: Rule) -> list[Link]:
        useless = self._emptied | self._skipped
        return [link for link in self._after.credible_links(rule) if link.eval_id not in useless]

    def _trusted_links(self, rule: Rule) -> list[Link]:
        return [link for link in self._links(rule) if self._is_trusted(link, rule)]

    def _is_trusted(self, link: Link, rule: Rule) -> bool:
        return not link.is_unproven or self._after.thresholds.trust_guessed_links or not rule.is_high_risk

    def _holds(self, side: Snapshot, link: Link, rule: Rule) -> bool:
        """Whether a link that is no longer credible still joins the same rule to the same eval."""
        if link.source == "measured":
            # Only a verification can find such a link again.
            return link.eval_id in self._comparison.evals.unchanged and link.eval_id in self._detectors(rule)
        then, now = side.fingerprints.get(link.eval_id), self._after.fingerprints.get(link.eval_id)
        if not (then and now and now.runs and then.definition == now.definition):
            return False
        # A guess's confidence drifts as other rules and evals come and go.
        still_listed = any(other.eval_id == link.eval_id for other in self._after.links_of(rule))
        return link.source != "declared" and still_listed and rule.id not in self._comparison.reworded

    def _fates(self, eval_ids: Iterable[str], rule: Rule) -> str:
        return _first_names((f"{eval_id} {self._fate(eval_id, rule)}" for eval_id in eval_ids), "; ")

    def _fate(self, eval_id: str, rule: Rule) -> str:
        successors = set(self._comparison.evals.successors.get(eval_id, self._after.fingerprints.keys() & {eval_id}))
        if not successors:
            # The readers of vitest and jest do not list a skipped test.
            return "was deleted or is skipped" if "::" in eval_id and ".py::" not in eval_id else "was deleted"
        if successors <= self._skipped:
            return "is skipped" if ".py::" in eval_id else "no longer runs"
        if successors <= self._emptied:
            return "no longer checks anything"
        return (
            "is not linked to the new wording" if rule.id in self._comparison.reworded else "is no longer linked to it"
        )


def _side(snapshot: Snapshot, both_verified: bool) -> Compared:
    counted = snapshot.counted
    # Links that a verification measured count only if both sides had the chance to find them.
    counts_measured = both_verified or not snapshot.results or bool(snapshot.files)
    linked = [
        any(
            snapshot.runs(link.eval_id) and (counts_measured or link.source != "measured")
            for link in snapshot.credible_links(rule)
        )
        for rule in counted
    ]
    covered = sum(result.is_covered for result in snapshot.results.values())
    return Compared(
        label=snapshot.label,
        commit=snapshot.commit,
        total_rules=len(counted),
        trace_coverage=sum(linked) / max(len(counted), 1),
        causal_coverage=covered / max(len(counted), 1) if snapshot.is_fully_verified else None,
        replayed=snapshot.replayed,
    )


def _by_risk(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: SEVERITY_RANK[rule.severity])


def _first_names(items: Iterable[str], separator: str = ", ") -> str:
    return first_few(dict.fromkeys(items), _MAX_NAMES, separator)
