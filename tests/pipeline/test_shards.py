import json
import random

import pytest

from causeval.pipeline.shards import Share
from tests.support import simulation
from tests.support.project import EVALS, PROMPT

RULES = [f"Never mention the product {name}." for name in ("Alder", "Birch", "Cedar", "Elm", "Fir")]
# Alder and Birch are guarded, Cedar's eval is blind, Elm's declares nothing, and Fir has none.
NEEDS = {"a": "Alder", "b": "Birch", "c": "", "x": "Elm"}


@pytest.fixture
def sharded(project, server):
    evals = [{"id": name, "input": name, "expected": {"mustContain": ["yes"]}} for name in NEEDS]
    for case, rule in zip(evals, RULES[:3], strict=False):
        case["covers"] = [rule]
    server.respond = lambda call: "yes" if NEEDS[call.user] in call.system else "no"
    return project.setup("".join(f"- {rule}\n" for rule in RULES), evals, provider=server.provider())


def shard(project, share, *flags):
    folder = f"shard {share.replace('/', ' of ')}"
    assert project.cli("verify", "--no-diagnose", "--shard", share, "--out", folder, *flags).code == 0
    return project.folder / folder / "report.json"


def test_merged_shards_say_what_one_run_says(sharded):
    whole = sharded.cli("verify", "--no-diagnose", "--json", "--out", "whole").json
    paths = [shard(sharded, f"{number}/3") for number in (3, 1, 2)]
    parts = [json.loads(path.read_bytes()) for path in paths]
    assert sorted(part["summary"]["totalRules"] for part in parts) == [1, 2, 2]
    assert sharded.cli("merge", *paths, "--output", "merged.json").code == 0
    merged = json.loads((sharded.folder / "merged.json").read_bytes())
    assert merged == sharded.report == json.loads((sharded.folder / ".causeval/last-verify-runs.json").read_bytes())
    for key in ("summary", "rules", "listings", "gaps", "idleEvals", "warnings"):
        assert merged[key] == whole[key]
    assert sorted(map(str, merged["mappings"])) == sorted(map(str, whole["mappings"]))
    assert sharded.verdicts == [result["classification"] for result in whole["causalResults"]]
    assert sharded.verdicts.count("causally-covered") == 3
    assert merged["usage"]["requests"] == sum(part["usage"]["requests"] for part in parts)
    assert "60%" in (sharded.folder / ".causeval/badge.svg").read_text(encoding="utf-8")


def test_the_coverage_gate_waits_for_the_merge(sharded, server):
    overrides = {"thresholds": {"minimumCausalCoverage": 0.9, "maximumHighRiskUncovered": 9}}
    sharded.write(
        "causeval.yaml", {"prompt": "prompt.md", "analysis": "offline", "provider": server.provider()} | overrides
    )
    paths = [shard(sharded, f"{number}/2", "--fail-on", "threshold") for number in (1, 2)]
    finished = sharded.cli("merge", *paths, "--quiet")
    assert (finished.code, "minimumCausalCoverage" in finished.err) == (1, True)
    assert sharded.cli("merge", *paths, "--fail-on", "never").code == 0


def test_a_shard_that_was_cut_short_leaves_the_merge_incomplete(sharded):
    paths = [shard(sharded, "1/2"), shard(sharded, "2/2", "--max-calls", 1, "--fail-on", "never")]
    assert sharded.cli("merge", *paths).code == 2
    assert not (sharded.folder / ".causeval/last-verify.json").exists()


def test_more_shards_than_rules_still_merge(project):
    runner = project.setup().runner()
    paths = [shard(project, f"{number}/4", "--runner", runner) for number in range(1, 5)]
    assert project.cli("merge", *paths).code == 0
    assert project.verdicts == ["causally-covered", "pseudo-covered", "uncovered"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("missing", "Missing shards: 2/2"),
        ("repeated", "Shard 1/2 is repeated"),
        ("whole", "not a shard"),
        ("count", "the number of shards is not the same"),
        ("prompt", "the prompt is not the same"),
        ("evals", "the eval suite is not the same"),
        ("model", "the model or runner is not the same"),
        ("runs", "the configuration is not the same"),
    ],
)
def test_shards_that_do_not_make_one_run_are_refused(project, server, change, said):
    first = shard(project.setup(provider=server.provider()), "1/2")
    project.setup(
        PROMPT + "Be brief.\n" * (change == "prompt"),
        EVALS[: 1 if change == "evals" else 2],
        provider=server.provider(),
    )
    flags = {"model": ["--model", "other"], "runs": ["--runs", 3]}.get(change, [])
    others = [shard(project, "2/3" if change == "count" else "2/2", *flags)]
    if change == "whole":
        project.cli("scan", "--out", others[0].parent)
    finished = project.cli(
        "merge", first, *{"missing": [], "repeated": [first, *others]}.get(change, others), "-o", "m.json"
    )
    assert (finished.code, said in finished.err) == (3, True), finished.err
    assert not (project.folder / "m.json").exists()


@pytest.mark.parametrize("text", ["0/2", "3/2", "2", "a/b", ""])
def test_a_bad_share_is_refused(project, server, text):
    finished = project.setup(provider=server.provider()).cli("verify", "--shard", text)
    assert (finished.code, "K/N" in finished.err, server.calls) == (3, True, [])


@pytest.mark.parametrize("seed", range(12))
def test_on_deterministic_evals_sharding_changes_no_verdict(seed):
    chance = random.Random(seed)
    suite = simulation.Suite(chance.randint(3, 24))
    for _ in range(chance.randint(1, 12)):
        needs = chance.sample(range(suite.rules), chance.choice([0, 1, 1, 1, 2, 3]))
        # A shard cannot discover that an eval also needs another shard's rule: see docs/cost.md.
        declared = needs if len(needs) > 1 else chance.choice([[], needs, [chance.randrange(suite.rules)]])
        suite.add(simulation.needing(needs), *declared)
    whole = [result.classification for result in simulation.verify(suite)[0]]
    count = chance.randint(2, 4)
    parts = [simulation.verify(suite, share=Share(number + 1, count))[0] for number in range(count)]
    joined = [
        [result.classification for result in row if result.classification != "not-run"]
        for row in zip(*parts, strict=True)
    ]
    assert joined == [[verdict] for verdict in whole]
