"""A mutant of a long prompt is exact, and is small whatever the prompt's length."""

import json
import tracemalloc

import pytest
import yaml

from causeval.extractor.extract import extract
from causeval.model.mutant import Refusal
from causeval.mutator.mutants import Mutator
from causeval.prompts.loading import parse_prompt

RULES = [f"Never discuss order {number} with anyone but its owner, who isn't named here." for number in range(100, 400)]
LIST = "".join(f"- {rule}\n" for rule in RULES)
MESSAGES = [{"role": "system", "content": LIST}]
FILES = {
    "list.md": LIST,
    "windows.md": LIST.replace("\n", "\r\n"),
    "line.md": " ".join(RULES),
    "chat.json": json.dumps(MESSAGES),
    "folded.yaml": yaml.safe_dump(MESSAGES),
    "block.yaml": yaml.safe_dump(MESSAGES, default_style="|"),
    "settings.json::prompt": json.dumps({"other": "not the prompt's", "prompt": LIST}),
    "agent.py::PROMPT": f'PROMPT = """{LIST}"""\n',
}


def mutator_of(name, text):
    files = [parse_prompt(name, text)]
    found = extract(files, None)
    return Mutator(files, found.occurrences), [rule.id for rule in found.rules]


@pytest.mark.parametrize("name", FILES)
def test_only_the_rules_go_and_the_diff_is_short(name):
    mutator, ids = mutator_of(name, FILES[name])
    for gone in ([0], [150], [299], [3, 4, 200]):
        mutant = mutator.remove(*(ids[index] for index in gone))
        left = [rule for index, rule in enumerate(RULES) if index not in gone]
        wanted = " ".join(left) if name == "line.md" else "\n".join(f"- {rule}" for rule in left)
        assert parse_prompt(name, mutant.texts[name]).passages[0].text.rstrip() == wanted
        assert all(f"order {100 + index} " in mutant.diff.replace("\n-", "") for index in gone)
        assert len(mutant.diff) < 1800 * len(gone)
        assert "not the prompt's" not in mutant.diff


def test_hunks_far_apart_keep_their_line_numbers():
    mutator, ids = mutator_of("list.md", LIST)
    headers = [line for line in mutator.remove(ids[9], ids[99]).diff.splitlines() if line.startswith("@@")]
    assert headers == ["@@ -8,5 +8,4 @@", "@@ -98,5 +97,4 @@"]


def test_mutants_do_not_hold_a_prompt_each():
    mutator, ids = mutator_of("line.md", FILES["line.md"])
    tracemalloc.start()
    mutants = [mutator.remove(rule_id) for rule_id in ids]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / len(mutants) < len(LIST) / 5


def test_a_tag_whose_other_half_is_far_away_is_not_broken():
    mutator, ids = mutator_of("tags.md", f"- Always write <b>names in bold.\n{LIST}- Never end</b> early.\n")
    with pytest.raises(Refusal, match="<b>"):
        mutator.remove(ids[0])


def test_shortening_a_line_shows_no_part_of_a_secret():
    for padding in range(0, 120, 7):
        text = (
            f"{' '.join(RULES[:9])} Log in with password: Zq7Zq7Zq7Zq7Zq7Zq7 {'o' * padding}. {' '.join(RULES[9:20])}"
        )
        mutator, ids = mutator_of("line.md", text)
        assert "Zq7" not in mutator.remove(ids[-11]).diff
