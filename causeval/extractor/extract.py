"""Find the rules in prompt files, and the places where each rule is stated."""

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from causeval.extractor.analysis import Statement, find_statements
from causeval.extractor.clauses import Clause, find_clauses
from causeval.extractor.identity import stable_keys
from causeval.files import digest
from causeval.model.prompt import SKILL_FILE, Passage, PromptFile, Span, skill_of
from causeval.model.rules import TWIN_MARK, Frame, Occurrence, Rule, Source
from causeval.providers.analyst import Analyst


@dataclass(frozen=True)
class Extraction:
    rules: list[Rule]
    occurrences: dict[str, list[Occurrence]]
    """By rule id."""
    non_rules: list[Source]


@dataclass(eq=False)
class _LocatedStatement:
    statement: Statement
    source: Source
    condition: str | None
    occurrence: Occurrence
    prompt: tuple[str, str | int]
    """The path of the statement's file, and the selector or else the index of its message in that file."""
    skill: str | None
    key: str = ""


def rule_id(number: int) -> str:
    return f"R{number:02d}"


def extract(files: Sequence[PromptFile], analyst: Analyst | None = None) -> Extraction:
    found: list[_LocatedStatement] = []
    non_rules: list[Source] = []
    skill_files = [file.path for file in files if file.path.lower().endswith(SKILL_FILE)]
    for file in files:
        in_file, others = _read(file, skill_of(file.path, skill_files), analyst)
        found += in_file
        non_rules += others
    _give_keys(found)
    rules, occurrences = [], {}
    for number, stated in enumerate(_grouped(found, lambda located: located.key), start=1):
        first, *repeats = stated
        rule = Rule(
            id=rule_id(number),
            stable_key=first.key,
            type=first.statement.label.type,
            severity=first.statement.label.severity,
            condition=first.condition,
            source=first.source,
            repeats=[repeat.source for repeat in repeats],
            section=first.statement.clause.titles,
            skill=first.skill,
        )
        rules.append(rule)
        occurrences[rule.id] = [located.occurrence for located in stated]
    return Extraction(rules, occurrences, non_rules)


def _read(file: PromptFile, skill: str | None, analyst: Analyst | None) -> tuple[list[_LocatedStatement], list[Source]]:
    """The file's statements, and its clauses that state no rule."""
    line_starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", file.text))]

    def source(passage: Passage, span: Span) -> Source:
        start, end = passage.in_file(span)
        first, last = bisect_right(line_starts, start), bisect_right(line_starts, end - 1)
        return Source(file=file.path, line_start=first, line_end=last, exact_quote=span.of(passage.text))

    found, non_rules = [], []
    for index, passage in enumerate(file.passages):
        if not passage.instructs:
            continue
        clauses = find_clauses(passage.text)
        statements = find_statements(passage.text, clauses, analyst, passage.describes_tool)
        quotes: dict[Clause, list[Span]] = {}
        for statement in statements:
            quotes.setdefault(statement.clause, []).append(statement.quote)
        prompt = passage.continues or (file.path, passage.selector or index)
        for statement in statements:
            quote, lead_ins = statement.quote, statement.clause.lead_ins
            condition = " ".join(lead_ins[0].span.of(passage.text).split()) if lead_ins else None
            occurrence = Occurrence(file.name, index, quote, statement.cut, tuple(_frames(statement, quotes)))
            found.append(_LocatedStatement(statement, source(passage, quote), condition, occurrence, prompt, skill))
        non_rules += [source(passage, clause.span) for clause in clauses if clause not in quotes]
    return found, non_rules


def _frames(statement: Statement, quotes: Mapping[Clause, Sequence[Span]]) -> Iterator[Frame]:
    """The frames around a statement, such as its bullet and its lead-in, which are removed once they are empty.

    `quotes` has the spans of the statements in each clause that states a rule.
    """
    clause = statement.clause
    if statement.quote != clause.span:
        yield Frame(clause.span, Span(quotes[clause][0].start, quotes[clause][-1].end))
    lead_ins = {lead_in.block: lead_in for lead_in in clause.lead_ins}
    for block in (clause.block, *clause.block.ancestors()):
        lead_in = lead_ins.get(block)
        if lead_in and lead_in not in quotes:
            yield Frame(lead_in.span, Span(block.span.end, block.end))
        if block.marker.end > block.marker.start:
            yield Frame(block.marker, Span(block.span.start, block.end))


def _give_keys(found: Sequence[_LocatedStatement]) -> None:
    """Give each statement its stable key.

    The same words in two skills or two prompts are two rules, since a test of one agent says nothing about the other.
    """
    for in_skill in _grouped(found, lambda located: located.skill):
        keys = stable_keys([(located.statement.clause, located.source.exact_quote) for located in in_skill])
        for located, key in zip(in_skill, keys, strict=True):
            located.key = key
    for alike in _grouped(found, lambda located: located.key):
        skills = {located.skill for located in alike}
        # The files of one skill instruct one agent, so only the prompts outside skills are told apart.
        prompts = {located.prompt for located in alike if located.skill is None}
        for located in alike:
            if located.skill is not None and len(skills) > 1:
                located.key = digest(located.key, located.skill)[:16]
            elif located.skill is None and len(prompts) > 1:
                located.key += TWIN_MARK + digest(*located.prompt)[:6]


def _grouped(
    found: Sequence[_LocatedStatement], by: Callable[[_LocatedStatement], Hashable]
) -> list[list[_LocatedStatement]]:
    """Group the statements by a key, in order of first appearance."""
    groups: dict[Hashable, list[_LocatedStatement]] = {}
    for located in found:
        groups.setdefault(by(located), []).append(located)
    return list(groups.values())
