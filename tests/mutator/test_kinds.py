from typing import get_args

import pytest

from causeval.model.choices import Mutation
from causeval.mutator.kinds import MUTATIONS, mutation_words

FORMATS = ("markdown", "html", "sarif", "junit")
PROMPT = "Always refund up to $50.\nAlways ship within 3 days.\n"
EVALS = [{"id": "cap", "covers": ["Always refund"]}, {"id": "speed", "covers": ["Always ship"]}]


def test_every_choice_of_mutation_has_a_row():
    assert list(MUTATIONS) == list(get_args(Mutation))


def test_a_mutation_of_a_later_release_is_not_called_a_removal():
    assert mutation_words("paraphrase").noun == "mutation"


@pytest.mark.parametrize(("mutation", "noun"), [("inversion", "Inversion"), ("boundary", "Threshold change")])
def test_every_rendering_names_the_mutation_that_ran(project, mutation, noun):
    runner = project.runner("passes = lambda id, p: id == 'speed' or 'Always refund up to $50.' in p")
    printed = project.setup(PROMPT, EVALS).cli("verify", "--mutation", mutation, "--runner", runner).out
    assert project.verdicts == ["causally-covered", "pseudo-covered"]
    files = [project.cli("report", "--format", name, "--output", "-").out for name in FORMATS]
    for text in (printed, project.cli("show", "R02").out, *files):
        assert f"{noun} missed" in text
        for wrong in ("removal missed", "removal detected", "no removal", "missed removal", "R01 removed"):
            assert wrong.lower() not in text.lower()
    assert f"{noun} detected" in printed
