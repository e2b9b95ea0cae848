"""Feed damaged files to the extractor, the mutator and the loaders: python -m benchmarks.fuzz TARGET SECONDS [SEED]

Inputs are the repository's own examples, cut, spliced and sprinkled with syntax.
Anything but a clear refusal is a finding.
"""

import json
import random
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

from causeval.errors import UsageError
from causeval.extractor.extract import extract
from causeval.model.mutant import Refusal
from causeval.mutator.boundary import boundary_edits
from causeval.mutator.inversion import reworded
from causeval.mutator.mutants import Mutator
from causeval.pipeline.opening import open_project
from causeval.project.options import Options
from causeval.prompts.loading import parse_prompt
from causeval.suites.native.runner import check_suite

REPOSITORY = Path(__file__).parent.parent
TOKENS = [
    *"\n\r\t #*-_>|`'\"\\{}[]():,.!?%&<=/@$~0\ufeff\u2028\u200b\xa0\x85\x1b。：é😀",
    *("\r\n", "\n\n", "\n- ", "\n  ", "\n1. ", "```", "---\n", "<a>", "</a>", "<!--", "-->", "{{", "}}", "{% if x %}"),
    *("{% endif %}", "\nuser:\n", "null", "true", "[]", "{}", "&a ", "*a", "<<: ", "!!binary ", "? ", "|-\n", ">+\n"),
    *(
        "${X}",
        "\\ud800",
        "\\u0000",
        "1e999",
        "-1",
        "9" * 30,
        "(?",
        "Never ",
        "e.g. ",
        "\\\n",
        '"""',
        "| a | b |\n|-|-|\n",
    ),
]
HOSTS = {
    "p.md": "{text}",
    "p.prompty": "---\nname: x\n---\nsystem:\n{text}\nuser:\n{{{{question}}}}",
    "p.json": '[{{"role": "system", "content": {quoted}}}]',
    "p.yaml": "- role: system\n  content: |\n    {indented}",
    "p.yaml::a.b": "a:\n  b: >\n    {indented}\nc: 1\n",
    "p.py::P": 'P = """{text}"""\nQ = 1\n',
}


def samples(*patterns):
    paths = sorted(path for pattern in patterns for path in REPOSITORY.glob(pattern))
    return [(path, path.read_text(encoding="utf-8")) for path in paths if ".causeval" not in path.parts]


def damaged(chance, text):
    for _ in range(chance.choice([1, 1, 2, 4, 12])):
        start = chance.randint(0, len(text))
        end = start + chance.choice([0, 0, 1, 5, 40])
        source = chance.randint(0, len(text))
        text = text[:start] + chance.choice([chance.choice(TOKENS)] * 3 + ["", text[source : source + 30]]) + text[end:]
    return text


def damaged_prompt(chance, texts):
    text = chance.choice(texts)[1]
    start = chance.randint(0, max(len(text) - 600, 0))
    text, name = damaged(chance, text[start : start + 600]), chance.choice(list(HOSTS))
    hosted = HOSTS[name].format(text=text, quoted=json.dumps(text), indented=text.replace("\n", "\n    "))
    return name, damaged(chance, hosted) if chance.random() < 0.3 else hosted


def try_extractor(name, text):
    file = parse_prompt(name, text)
    found = extract([file])
    for rule in found.rules:
        assert any(rule.source.exact_quote in passage.text for passage in file.passages)
    return file, found


def try_mutator(name, text):
    file, found = try_extractor(name, text)
    mutator = Mutator([file], found.occurrences)
    changes = (
        mutator.remove,
        lambda rule: mutator.change(rule, boundary_edits),
        mutator.double_spaces,
        lambda rule: mutator.change(rule, reworded('A "b".')),
    )
    for rule, change in ((rule, change) for rule in found.rules[:3] for change in changes):
        with suppress(Refusal):
            mutant = change(rule.id)
            try:
                assert mutant.texts[name] != text and mutant.diff
                parse_prompt(name, mutant.texts[name])
            except UsageError as error:
                raise AssertionError("a mutant cannot be read") from error


def try_loaders(name, text):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "p.md").write_text("Never lie.", encoding="utf-8")
        (folder / "causeval.yaml").write_text("{}", encoding="utf-8")
        (path := folder / Path(name).name).write_text(text, encoding="utf-8", newline="")
        if path.name == "causeval.yaml":
            given = {}
        else:
            given = {"promptfoo" if "promptfoo" in name else "scenarios" if "scenario" in name else "evals": str(path)}
        project = open_project(Options(folder / "p.md", config=folder, **given))
        if "evals" in given:
            check_suite(project.suite, project.texts)


def stay_in_scratch(event, arguments):
    """A damaged glob can start at the root of the disk."""
    lists_a_path = event == "os.scandir" and not isinstance(arguments[0], int)
    if lists_a_path and Path(tempfile.gettempdir()).resolve() not in Path(arguments[0]).resolve().parents:
        raise UsageError("outside the scratch folder")


def main(target, seconds, seed=0):
    chance, deadline, found, tries = random.Random(seed), time.process_time() + seconds, set(), 0
    prompts = samples("examples/**/*.md", "docs/*.md")
    files = samples("examples/**/*.yaml", "examples/**/*.jsonl", "fixtures/**/*.yaml", "fixtures/**/*cases.jsonl")
    sys.addaudithook(stay_in_scratch)
    while time.process_time() < deadline:
        tries += 1
        path, clean = chance.choice(files)
        name, text = damaged_prompt(chance, prompts)
        if target == "loaders":
            name, text = path.relative_to(REPOSITORY).as_posix(), damaged(chance, clean)
        try:
            {"extractor": try_extractor, "mutator": try_mutator, "loaders": try_loaders}[target](name, text)
        except (UsageError, OSError):  # The CLI reports both as bad input.
            continue
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := (type(error).__name__, place.filename, place.lineno)) not in found:
                found.add(kind)
                print(*kind, repr(error.__cause__ or error)[:200], f"\n  {name} {text!r}", flush=True)
    print(f"{target}: {tries} inputs, {len(found)} kinds of crash")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
