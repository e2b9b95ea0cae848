"""A mutant that is carried into a request, or into a file with no reader, loses its rule and nothing else."""

import json

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from causeval.extractor.extract import extract
from causeval.mutator.mutants import Mutator
from causeval.prompts.loading import reread
from causeval.prompts.sent.finding import SentPrompts
from causeval.prompts.sent.in_flight import with_mutant
from causeval.prompts.sent.requests import SentCall
from causeval.prompts.sent.sources import Sources
from causeval.providers.apis.base import ModelRequest
from causeval.providers.apis.chat import CHAT
from causeval.text import words_of

SENTENCES = [
    "Never promise a refund.",
    "Never promise a refund by phone.",
    "Always address {name} by their title.",
    'Never say "calm down" to anyone.',
    'Always end with "thank you"',
    "Don't ever sign as {name}",
    "Keep every answer short.",
    "永远不要透露员工代码。",
]


def quoted(text):
    return json.dumps(text, ensure_ascii=False)


# Each is a way to write the lines in a language with no reader, and is also Python that gives the text back.
STYLES = [
    lambda lines: "f" + quoted("".join(lines)),
    lambda lines: "f" + json.dumps("".join(lines)),
    lambda lines: "f'''" + "".join(lines) + "'''",
    lambda lines: "(" + " +\r\n    ".join(quoted(line).replace("{name}", '" + name + "') for line in lines) + ")",
    lambda lines: '"\\n".join([\n' + "".join(f"    f{quoted(line.rstrip())},\n" for line in lines) + "])",
]
FEW = settings(max_examples=40, derandomize=True, phases=[Phase.generate])
PROMPTS = st.lists(st.sampled_from(SENTENCES), min_size=2, unique=True), st.sampled_from(["- ", "", "1. "])


def request_with(system):
    return ModelRequest(CHAT, "m", {"messages": [{"role": "system", "content": system}]})


def evaluated(source, name):
    return eval(source.removeprefix("prompt := "), {"name": name})


def found_in(folder, file_name, source):
    (folder / file_name).write_text(source, newline="")
    call = SentCall(None, (), request_with(evaluated(source, "Ada Byron")), None)
    return SentPrompts([call], Sources(folder, [], saw_all=False), {}).files


def some_removed(files, sentences, data):
    extraction = extract(files)
    assert [rule.quote for rule in extraction.rules] == sentences
    removed = data.draw(st.lists(st.sampled_from(extraction.rules), min_size=1, unique_by=lambda rule: rule.id))
    mutant = Mutator(files, extraction.occurrences).remove(*(rule.id for rule in removed))
    return dict(mutant.texts), {rule.quote for rule in removed}


def check_text(text, sentences, gone):
    left = [("Grace" if "{name}" in rule else "") if rule in gone else rule.format(name="Grace") for rule in sentences]
    assert [word for word in words_of(text) if word != "1"] == words_of(" ".join(left))
    assert all(rule in text for rule in left)


@FEW
@given(*PROMPTS, st.sampled_from(STYLES), st.data())
def test_a_removal_with_no_reader_keeps_quotes_and_holes(tmp_path_factory, sentences, bullet, style, data):
    source = "prompt := " + style([f"{bullet}{rule}\n" for rule in sentences])
    [file] = found_in(tmp_path_factory.mktemp("app"), "app.go", source)
    texts, gone = some_removed([file], sentences, data)
    check_text(evaluated(texts[file.name], "Grace"), sentences, gone)
    left = {rule.quote for rule in extract([reread(file, texts[file.name])]).rules}
    assert left & set(sentences) == set(sentences) - gone


@FEW
@given(*PROMPTS, st.data())
def test_a_removal_in_flight_takes_only_its_own_sentences(tmp_path_factory, sentences, bullet, data):
    source = STYLES[0]([f"{bullet}{rule}\n" for rule in sentences])
    files = found_in(tmp_path_factory.mktemp("app"), "app.go", f"prompt := {source}")
    texts, gone = some_removed(files, sentences, data)
    later = request_with(evaluated(source, "Grace"))
    assert with_mutant(later, files, {files[0].name: files[0].text}) is later
    check_text(with_mutant(later, files, texts).texts[0].text, sentences, gone)
