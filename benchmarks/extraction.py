"""Measure the model-free extractor against labelled lines.

    python benchmarks/extraction.py ../shared/data/prompts [--labels FILE] [--misses]

A label file gives each prompt's hash and the numbers of its `rule` and `unclear` lines; every other
non-blank line is `other`. In chat JSON and YAML they are lines of the decoded system message.
A line is taken for a rule when a rule's quote touches it. Unclear lines are left out of the main
figures. The worst case counts each one against the extractor: as a rule if it was not taken, and as
another line if it was.
"""

import argparse
import hashlib
import json
from collections import Counter
from pathlib import Path

from causeval.extractor.extract import extract
from causeval.prompts.loading import load_prompt

LABELS = Path(__file__).with_name("extraction_labels.json")

Tally = Counter[tuple[str, bool]]
"""Lines by their label, and by whether they were taken for a rule."""


def judge_lines(path: Path, labels: dict[str, str]) -> list[tuple[int, str, str, bool]]:
    """Each non-blank line's number, text and label, and whether it was taken for a rule."""
    if hashlib.sha256(path.read_bytes()).hexdigest() != labels["sha256"]:
        raise SystemExit(f"{path} is not the file that was labelled.")
    file = load_prompt(path, path.parent)
    is_chat = path.suffix in (".json", ".yaml", ".yml")
    text = next(passage.text for passage in file.passages if passage.instructs) if is_chat else file.text
    taken: set[int] = set()
    for places in extract([file]).occurrences.values():
        for place in places:
            start, end = place.quote if is_chat else file.passages[place.passage].in_file(place.quote)
            taken.update(range(text.count("\n", 0, start) + 1, text.count("\n", 0, end) + 2))
    label_of = {number: label for label in ("rule", "unclear") for number in _numbers(labels[label])}
    lines = enumerate(text.split("\n"), start=1)
    return [(number, line, label_of.get(number, "other"), number in taken) for number, line in lines if line.strip()]


def _numbers(ranges: str) -> list[int]:
    ends = (line_range.split("-") for line_range in ranges.split())
    return [number for pair in ends for number in range(int(pair[0]), int(pair[-1]) + 1)]


def _share(part: int, rest: int) -> str:
    return f"{part}/{part + rest} {part / (part + rest):6.1%}" if part + rest else "-"


def _print_row(name: str, tally: Tally) -> None:
    cells = (
        _share(tally["rule", True], tally["rule", False]),
        _share(tally["other", True], tally["other", False]),
        _share(tally["rule", True], tally["rule", False] + tally["unclear", False]),
        _share(tally["other", True] + tally["unclear", True], tally["other", False]),
    )
    print(f"{name[:34]:34}" + "".join(f"{cell:>18}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the labelled prompts are")
    parser.add_argument("--labels", type=Path, default=LABELS)
    parser.add_argument("--misses", action="store_true", help="print each line that was judged wrongly")
    arguments = parser.parse_args()
    print(" " * 34 + "".join(f"{title:>18}" for title in ("recall", "false rules", "worst recall", "worst false")))
    total = Tally()
    for name, labels in json.loads(arguments.labels.read_bytes())["prompts"].items():
        lines = judge_lines(arguments.folder / name, labels)
        tally = Tally((label, is_taken) for _, _, label, is_taken in lines)
        total += tally
        _print_row(name, tally)
        for number, line, label, is_taken in lines:
            if arguments.misses and label != "unclear" and is_taken != (label == "rule"):
                print(f"    {'spare' if is_taken else 'missed'} {number}: {line.strip()[:120]}")
    _print_row("overall", total)


if __name__ == "__main__":
    main()
