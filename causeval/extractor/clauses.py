"""A passage's clauses, each with the lead-ins, headings and bullets around it."""

import re
from dataclasses import dataclass

from causeval.extractor import cues, sentences
from causeval.extractor.few_shot import example_blocks
from causeval.extractor.markup import has_skill_front_matter, mask
from causeval.extractor.outline import TextBlock, read_blocks
from causeval.model.prompt import Span

_BOLD_LINE = re.compile(r"\*\*[^*]+\*\*[:：]?")
_MAX_LABEL_WORDS = 6
_MAX_LEAD_IN_LENGTH = 1000


@dataclass(eq=False)
class Clause:
    span: Span
    text: str
    """The clause on one line, without emphasis marks. For an exact quote, use `span`."""
    block: TextBlock
    is_example: bool
    is_foreign: bool
    """Whether its passage is in a language other than English."""
    lead_ins: tuple["Clause", ...]
    """The clauses that introduce it, such as "Never discuss:", nearest first."""
    outer_items: tuple["Clause", ...]
    """The list items that it is nested under, other than lead-ins."""
    in_skill: bool
    """Whether its passage opens with a name and a description, as a SKILL.md does."""
    is_bold_line: bool
    introduces: bool = False
    """Whether the clause is itself a lead-in to what follows."""

    @property
    def titles(self) -> list[str]:
        """The headings and tags above it, outermost first."""
        above = [(heading.start, heading.title) for heading in self.block.headings]
        above += [(element.span.start, element.label.replace("_", " ")) for element in self.block.elements]
        return [title for _, title in sorted(above)]


def find_clauses(text: str) -> list[Clause]:
    masked = mask(text)
    unsplittable = sorted(masked.unsplittable)
    is_foreign = cues.is_foreign(masked.text)
    in_skill = has_skill_front_matter(text)
    blocks = read_blocks(masked, is_foreign)
    examples = example_blocks(blocks, masked.text)
    clauses: list[Clause] = []
    last_of: dict[TextBlock, Clause] = {}
    for block in blocks:
        if block.kind == "data":
            continue
        above = [last_of[ancestor] for ancestor in block.ancestors() if ancestor in last_of]
        lead_ins = tuple(earlier for earlier in above if earlier.introduces)
        outer_items = tuple(earlier for earlier in above if not earlier.introduces)
        for span in [block.span] if block.kind == "row" else sentences.split(masked.text, block.span, unsplittable):
            plain = cues.plain(span.of(text))
            is_bold_line = span == block.span and bool(_BOLD_LINE.fullmatch(span.of(text)))
            last_of[block] = Clause(
                span, plain, block, block in examples, is_foreign, lead_ins, outer_items, in_skill, is_bold_line
            )
            clauses.append(last_of[block])
        if last := last_of.get(block):
            last.introduces = _introduces(last)
    return clauses


def _introduces(clause: Clause) -> bool:
    if len(clause.text) > _MAX_LEAD_IN_LENGTH:
        return False
    if sentences.ENDS_IN_COLON.search(clause.text):
        return True
    if not clause.block.children or sentences.FINISHED.search(clause.text):
        return False
    is_label = len(cues.words(clause.text)) <= _MAX_LABEL_WORDS and not cues.instructs(clause.text, strict=True)
    sets_a_number = bool((label := cues.LABEL.match(clause.text)) and clause.text[label.end()].isdigit())
    return clause.block.kind == "text" or (is_label and not sets_a_number)
