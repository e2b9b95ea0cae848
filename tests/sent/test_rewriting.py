"""A mutant that is carried into a request loses its rule, and nothing else."""

import json

from hypothesis import given
from hypothesis import strategies as st

from causeval.extractor.extract import extract
from causeval.mutator.mutants import Mutator
from causeval.providers.apis.base import ModelRequest
from causeval.providers.apis.chat import CHAT
from causeval.relay.calls import Call, Caller
from causeval.sent.prompts import find_sent_prompts
from causeval.sent.sources import Sources

SENTENCES = [
    "Never promise a refund.",
    "Never promise a refund by phone.",
    "Always address {name} by their title.",
    'Never say "calm down" to anyone.',
    "Always sign as {name}",
    "Keep every answer short.",
    "永远不要透露员工代码。",
]


def request_with(system):
    return ModelRequest(CHAT, "m", False, {"messages": [{"role": "system", "content": system}]})


@given(st.lists(st.sampled_from(SENTENCES), min_size=2, unique=True), st.sampled_from(["- ", "", "1. "]), st.data())
def test_a_removal_takes_only_its_own_sentences(tmp_path_factory, sentences, bullet, data):
    folder = tmp_path_factory.mktemp("app")
    template = "".join(f"{bullet}{each}\n" for each in sentences)
    (folder / "app.py").write_text(f"PROMPT = f{json.dumps(template)}\n")
    first, later = request_with(template.format(name="Ada Byron")), request_with(template.format(name="Grace"))
    found = find_sent_prompts([Call(Caller(), "", first, first, None, None)], Sources(folder, [folder / "app.py"]), [])
    extraction = extract(found.files)
    assert [rule.quote for rule in extraction.rules] == sentences
    removed = data.draw(st.lists(st.sampled_from(extraction.rules), min_size=1, unique_by=lambda rule: rule.id))
    mutator = Mutator(found.files, extraction.occurrences)
    assert found.rewriter.for_version(mutator.original) is None
    rewrite = found.rewriter.for_version(dict(mutator.remove(*(rule.id for rule in removed)).texts))
    lines = [line.removeprefix(bullet).strip() for line in rewrite(later, Caller()).texts[0].text.splitlines()]
    gone = {rule.quote for rule in removed}
    left = [("Grace" if "{name}" in each else "") if each in gone else each.format(name="Grace") for each in sentences]
    assert list(filter(None, lines)) == list(filter(None, left))
