"""Which prompts a report covers, and which suites could test them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from causeval.files import line_of
from causeval.model.prompt import SEPARATOR, Passage, PromptFile
from causeval.model.report import FoundPrompt, Report
from causeval.model.rules import Occurrence
from causeval.reports.screen import Screen
from causeval.reports.wording import count
from causeval.text import first_few


def found_prompts(files: Sequence[PromptFile], occurrences: Mapping[str, Sequence[Occurrence]]) -> list[FoundPrompt]:
    rule_ids: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
    for rule_id, places in occurrences.items():
        for place in places:
            rule_ids[place.file, place.passage].add(rule_id)
    found = []
    for file in files:
        # The texts that share a name, such as the branches of one function, are one prompt.
        by_name: dict[str, list[tuple[int, Passage]]] = {}
        for index, passage in enumerate(file.passages):
            if passage.instructs:
                by_name.setdefault(passage.selector.partition("#")[0], []).append((index, passage))
        for selector, passages in by_name.items():
            name = SEPARATOR.join(filter(None, (file.path, selector)))
            line = line_of(file.text, min(passage.place.start for _, passage in passages))
            rules = {rule_id for index, _ in passages for rule_id in rule_ids[file.name, index]}
            found.append(FoundPrompt(name=name, file=file.path, line=line, rules=len(rules)))
    return found


def print_prompts(screen: Screen, report: Report, most: int | None) -> bool:
    """List the prompts, after a scan that found several or searched a folder. Returns whether it listed them."""
    prompts = [prompt for prompt in report.prompts if prompt.rules]
    is_of_skills = any(rule.skill is not None for rule in report.rules)
    if report.run.mode != "scan" or is_of_skills or (len(prompts) < 2 and report.suites is None):
        return False
    screen.heading((f"Prompts ({len(prompts)})", "bold"))
    largest = sorted(prompts, key=lambda prompt: prompt.rules, reverse=True)
    screen.listing([f"{count(found.rules, 'rule'):>9}  {found.name}  (line {found.line})" for found in largest], most)
    return True


def print_sent_texts(screen: Screen, report: Report, most: int | None) -> None:
    """List the sent texts that are not the application's. Their rules are not shown, so they would go unnoticed."""
    places: dict[str, list[str]] = {}
    for text in report.sent_texts:
        if text.role != "application":
            places.setdefault(text.role, []).append(f"{text.file}:{text.line}")
    if places:
        screen.heading(("Also sent, and not the application's", "bold"), (" (correct it with `roles`)", "dim"))
        screen.listing([f"{role}: {first_few(where, most or len(where))}" for role, where in places.items()])
