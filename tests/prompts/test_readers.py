import pytest

from causeval.errors import UsageError
from causeval.model.prompt import CHARACTER, Passage, PromptFile, Span
from causeval.prompts.loading import READERS, parse_prompt
from causeval.prompts.plain_text import TextReader


class FencedReader(TextReader):
    """Reads the text between << and >>."""

    def read(self, name, text):
        place = Span(text.index("<<") + 2, text.index(">>"))
        places = (character.span() for character in CHARACTER.finditer(text, *place))
        return PromptFile(name, text, (Passage.at("system", place.of(text), places, place),))


def test_a_new_format_takes_one_row(project, monkeypatch):
    monkeypatch.setitem(READERS, (".fenced",), FencedReader())
    text = "Never read this line.\n<<Never swear. Always sign off.>>\n"
    project.setup(text, [{"id": "clean", "covers": ["Never swear"]}], "p.fenced")
    project.cli("verify", "--runner", project.runner("passes = lambda _, p: 'Never swear' in p"))
    assert project.verdicts == ["causally-covered", "uncovered"]
    assert "+<<Always sign off.>>" in project.result()["diff"]


@pytest.mark.parametrize("name", ["p.md::x", "p.prompty::x", "p.py::", "p.JSON::"])
def test_a_selector_that_no_reader_takes_is_explained(name):
    with pytest.raises(
        UsageError, match=r"write FILE.py::NAME for a Python string, or FILE::key.key for YAML, JSON or TOML"
    ):
        parse_prompt(name, "Be brief.")
