"""Find the rules in prompt files, and the places where each one stands."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from causeval.extractor.analysis import Statement, find_statements
from causeval.extractor.clauses import Clause, find_clauses
from causeval.extractor.identity import group_by_key
from causeval.files import digest
from causeval.model.prompt import PromptFile, Span, skill_of
from causeval.model.rules import TWIN_MARK, Frame, Occurrence, Rule, Source
from causeval.providers.analyst import Analyst


@dataclass(frozen=True)
class Extraction:
    rules: list[Rule]
    occurrences: dict[str, list[Occurrence]]
    """By rule id."""
    non_rules: list[Source]


@dataclass(frozen=True)
class _LocatedStatement:
    statement: Statement
    source: Source
    condition: str | None
    occurrence: Occurrence
    prompt: tuple[str, str | int]
    """The path of its file, and the name or else the number of its message there."""


def rule_id(number: int) -> str:
    return f"R{number:02d}"


def extract(files: Sequence[PromptFile], analyst: Analyst | None = None) -> Extraction:
    found: list[_LocatedStatement] = []
    non_rules: list[Source] = []
    for file in files:
        line_starts = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", file.text))]
        for index, passage in enumerate(file.passages):
            if passage.instructs:
                in_passage = _PassageRules(file, index, line_starts, analyst)
                found += in_passage.found()
                non_rules += in_passage.non_rules()
    paths = [file.path for file in files]
    skills = {path: skill_of(path, paths) for path in {instance.source.file for instance in found}}
    groups = _split_by_prompt(_group_within_skills(found, skills), skills)
    position = {id(stated): index for index, stated in enumerate(found)}
    in_order = sorted(groups.items(), key=lambda item: position[id(item[1][0])])
    rules, occurrences = [], {}
    for number, (key, (first, *repeats)) in enumerate(in_order, start=1):
        rule = Rule(
            id=rule_id(number),
            stable_key=key,
            type=first.statement.label.type,
            severity=first.statement.label.severity,
            condition=first.condition,
            source=first.source,
            repeats=[repeat.source for repeat in repeats],
            section=first.statement.clause.titles,
            skill=skills[first.source.file],
        )
        rules.append(rule)
        occurrences[rule.id] = [instance.occurrence for instance in (first, *repeats)]
    return Extraction(rules, occurrences, non_rules)


def _group_within_skills(
    found: Sequence[_LocatedStatement], skills: dict[str, str | None]
) -> dict[str, list[_LocatedStatement]]:
    """The same words in two skills are two rules, since one skill's evals say nothing about the other."""
    by_skill: dict[str | None, list[tuple[_LocatedStatement, Clause, str]]] = {}
    for instance in found:
        by_skill.setdefault(skills[instance.source.file], []).append(
            (instance, instance.statement.clause, instance.source.exact_quote)
        )
    groups = {skill: group_by_key(statements) for skill, statements in by_skill.items()}
    uses = Counter(key for keyed in groups.values() for key in keyed)
    return {
        key if uses[key] == 1 or skill is None else digest(key, skill)[:16]: group
        for skill, keyed in groups.items()
        for key, group in keyed.items()
    }


def _split_by_prompt(
    groups: dict[str, list[_LocatedStatement]], skills: dict[str, str | None]
) -> dict[str, list[_LocatedStatement]]:
    """The same words in two prompts are two rules: a test of one agent says nothing about the other."""
    split: dict[str, list[_LocatedStatement]] = {}
    for key, group in groups.items():
        # The files of one skill instruct one agent.
        is_one_rule = len({stated.prompt for stated in group}) == 1 or skills[group[0].source.file] is not None
        for stated in group:
            own_key = key if is_one_rule else f"{key}{TWIN_MARK}{digest(*stated.prompt)[:6]}"
            split.setdefault(own_key, []).append(stated)
    return split


class _PassageRules:
    def __init__(self, file: PromptFile, index: int, line_starts: list[int], analyst: Analyst | None) -> None:
        self._file = file
        self._index = index
        self._passage = file.passages[index]
        self._line_starts = line_starts
        self._clauses = find_clauses(self._passage.text)
        self._statements = find_statements(self._passage.text, self._clauses, analyst, self._passage.describes_tool)
        self._quotes_of: dict[Clause, list[Span]] = {}
        for statement in self._statements:
            self._quotes_of.setdefault(statement.clause, []).append(statement.quote)

    def found(self) -> Iterator[_LocatedStatement]:
        for statement in self._statements:
            lead_ins = statement.clause.lead_ins
            condition = " ".join(lead_ins[0].span.of(self._passage.text).split()) if lead_ins else None
            frames = tuple(self._frames(statement))
            occurrence = Occurrence(self._file.name, self._index, statement.quote, statement.cut, frames)
            prompt = self._passage.continues or (self._file.path, self._passage.selector or self._index)
            yield _LocatedStatement(statement, self._source(statement.quote), condition, occurrence, prompt)

    def non_rules(self) -> list[Source]:
        return [self._source(clause.span) for clause in self._clauses if clause not in self._quotes_of]

    def _source(self, span: Span) -> Source:
        start, end = self._passage.in_file(span)
        return Source(
            file=self._file.path,
            line_start=bisect_right(self._line_starts, start),
            line_end=bisect_right(self._line_starts, end - 1),
            exact_quote=span.of(self._passage.text),
        )

    def _frames(self, statement: Statement) -> Iterator[Frame]:
        clause = statement.clause
        if statement.quote != clause.span:
            parts = self._quotes_of[clause]
            yield Frame(clause.span, Span(parts[0].start, parts[-1].end))
        lead_ins: dict[object, Clause] = {lead_in.block: lead_in for lead_in in clause.lead_ins}
        for block in (clause.block, *clause.block.ancestors()):
            lead_in = lead_ins.get(block)
            if lead_in and lead_in not in self._quotes_of:
                yield Frame(lead_in.span, Span(block.span.end, block.end))
            if block.marker.end > block.marker.start:
                yield Frame(block.marker, Span(block.span.start, block.end))
