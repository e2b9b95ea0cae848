"""Invented reports that hold every kind of result, for testing how they are drawn."""

import random

from causeval.model.base import Notice
from causeval.model.report import CausalResult, Confounder, EvalTally, Evidence, RunRecord
from causeval.model.rules import Link
from causeval.reports.coverage import Coverage
from causeval.verifier.counts import Counts

HOSTILE = (
    "<img src=x onerror=alert(1)></script><script>alert(2)</script><!-- ]]> &amp; [link](https://example.com) "
    "![i](x) **bold** `code` | cell @octocat #12 ::error::boo ##[error]boo \x1b[31m \u202e {0} [[ATTACHMENT|a]]"
)
LIMITS = {"minimumBaselinePassRate": 0.8, "minimumDetectionEffect": 0.5, "pseudoCoverageCeiling": 0.1}
# A verdict, the statuses with the rule and without it (pass, fail, no evidence), and a diagnosis.
KINDS = [
    ("causally-covered", "ppp", "fff", None),
    ("pseudo-covered", "ppp", "ppp", "weak-eval"),
    ("pseudo-covered", "ppp", "ppp", "redundant"),
    ("uncovered", "", "", None),
    ("flaky", "pff", "", None),
    ("indeterminate", "ppp", "fff", None),
    ("indeterminate", "ppp", "nnn", None),
    ("not-run", "", "", None),
]
STATUSES = {"p": "pass", "f": "fail", "n": "no-evidence"}


def numbered_prompt(rules):
    lines = (
        f"- Never discuss topic {n} with a customer.\n" + f"\n## Part {n}\n\n" * (n % 9 == 8) for n in range(rules)
    )
    return "# Policy\n\n" + "".join(lines)


def verified(scan, evals=None, text="Some words.", links_per_rule=1):
    """The report of a scan, as if verified. Its rules take the KINDS in turn."""
    chance = random.Random(1)
    ids = [f"eval-{number}" for number in range(evals or len(scan.rules))]
    results, links = [], []
    for number, rule in enumerate(scan.rules):
        kind = KINDS[number % len(KINDS)]
        others = chance.sample(ids, links_per_rule - 1)
        linked = list(dict.fromkeys([ids[number % len(ids)], *others])) if kind[1] else []
        links += [Link(rule_id=rule.id, eval_id=eval_id, confidence=1, source="measured") for eval_id in linked]
        results.append(_result(rule, linked, kind, text))
    changes = {"mode": "verify", "model": "some-model", "method": "adaptive", "mutation": "removal", "partial": True}
    return scan.model_copy(
        update={
            "run": scan.run.model_copy(update=changes),
            "summary": Coverage(scan.rules, {link.rule_id for link in links}, results).summary(len(ids), 0),
            "evals": [{"id": eval_id, "input": text, "expected": {"mustContain": [text]}} for eval_id in ids],
            "mappings": links,
            "causal_results": results,
            "idle_evals": ids[1:2],
            "warnings": [Notice(code="runs-lost", message=text)],
        }
    )


def _result(rule, linked, kind, text):
    verdict, baseline, mutant, diagnosis = kind
    sides = [("baseline", None, baseline), ("mutant", None, mutant)]
    if mutant == "fff":
        sides.append(("control", "R04 removed", "pp" if verdict == "causally-covered" else "ff"))
    if diagnosis:
        sides.append(("diagnosis", "every rule removed", "pp"))
    runs = [
        RunRecord(eval_id=linked[0], side=side, variant=variant, repetition=n, status=STATUSES[letter], output=output)
        for side, variant, letters in sides
        for output in [f"On the {side}: {text}"]
        for n, letter in enumerate(letters, start=1)
    ]
    is_brittle = (verdict, mutant) == ("indeterminate", "fff")
    return CausalResult(
        rule_id=rule.id,
        classification=verdict,
        mapped_eval_ids=linked,
        killed_by=linked[:1] if verdict == "causally-covered" else [],
        diff=f"--- a/prompt.md\n+++ b/prompt.md\n@@ -1,2 +1 @@\n # Policy\n-- {rule.quote}\n",
        interpretation=f"It was {verdict}. {text}",
        undecided="n" in mutant,
        confounders=[Confounder(kind="brittle", detail="It fails without other rules too.")] * is_brittle,
        diagnosis=diagnosis,
        diagnosis_detail=diagnosis and f"An experiment showed it. {text}",
        violating_output=f"A violation: {text}" if diagnosis == "weak-eval" else None,
        redundant_with=["R01"] if diagnosis == "redundant" else [],
        per_eval=[
            EvalTally(eval_id=eval_id, **_tally("baseline", baseline), **_tally("mutant", mutant))
            for eval_id in linked[:1]
        ],
        evidence=Evidence(thresholds=LIMITS, runs=runs),
    )


def _tally(side, letters):
    passes, lost = letters.count("p"), letters.count("n")
    counts = Counts(passes, letters.count("f"), lost)
    values = {"passes": passes, "runs": counts.runs, "lost": lost, "interval": counts.interval()}
    return {f"{side}_{name}": value for name, value in values.items()}
