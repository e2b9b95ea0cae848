"""Decide with no model whether a clause is a rule. In doubt it is: a missed rule is a silent hole."""

import re

from causeval.extractor import cues, sentences
from causeval.extractor.clauses import Clause

_SLOT = re.compile(
    r"\{\{.*?\}\}|\{%.*?%\}|\$?\{[^{}]*\}|\$[A-Z_]{2,}|%\(\w+\)s|<[^<>]*>|\[[^\[\]]*\](?:\([^()]*\))?"
    r"|https?://\S+|`[^`]*`"
)
_CODE = re.compile(
    r"""\$>?\ \w | >>>\  | [\w.]+\(.*\)[;:]?$ | [\w.]+\ ?=\ ?\S+$ | \S*[/\\]\S*$ | [│├└┌] | "[^"]+"\ ?:\ ?["\[{<\d]
    | (?:import|from|def|const|let|var|function|type|namespace)\ .*[=({;]""",
    re.VERBOSE,
)
_POINTS_AT_DATA = re.compile(
    r"(?:here(?:'s| is| are)|below (?:is|are)|the following (?:is|are)|(?:the )?current (?:date|time|year)"
    r"|today(?:'s date)? is|knowledge cutoff|there are \w+ [^:]{1,40}:)",
    re.IGNORECASE,
)
_ILLUSTRATES = re.compile(
    r"\(?(?:for (?:example|instance)|e\.g\.|examples? (?:include|are)|in this example),?\s*", re.I
)
_WHOLLY_QUOTED = re.compile(r"""(?:"[^"]+"|“[^“”]+”|«[^«»]+»|「[^「」]+」)\W?(?: \([^()]*\))?""")
_INVENTORY = re.compile(
    r"\b(?:has|have(?! to)|contain\w*|includes|specifies|consists?|attributes|fields|columns|properties|available"
    r"|access to|list of|here (?:is|are)|there are|catalog\w*|products?|inventory|menu|prices?|pricing|plans"
    r"|contacts?|hours|locations?|glossary|definitions|schema|data|info(?:rmation)?|details|profile|metadata"
    r"|tools|functions|resources|references|links|files|stack|structure|benchmarks|categories|types|context)\b",
    re.IGNORECASE,
)
_STEERING_KEY = re.compile(r"\b(?:role|persona|audience|max\w*|min\w*|priority|note|warning|if|when|语言|风格)\b", re.I)
_ACTION_COLUMN = re.compile(
    r"\b(?:actions?|do|don't|respon\w+|rules?|behaviou?r|policy|handling|instead|route)\b", re.I
)
_CONDITION = re.compile(r"(?:if|when(?:ever)?|unless|for|before|after|once|while|in case|если|如果|当)", re.IGNORECASE)
_POINTER_WORDS = cues.FUNCTION_WORDS | frozenset(
    """adhere always also avoid be below criteria do don't ensure exactly examples follow following guidelines
    here important include instructions keep like make mind need never note order please points principles
    process remember rules shown steps strictly such sure things use""".split()
)
_MAX_NAME_WORDS = 4
_LONG_LIST = 12


def is_rule(clause: Clause) -> bool:
    text = clause.text
    if clause.is_example or _is_slot(text) or (_CODE.match(text) and text.isascii() and not cues.has_modal(text)):
        return False
    if clause.block.kind == "row":
        cells = (cell.strip() for cell in text.strip("|").split("|"))
        return bool(_ACTION_COLUMN.search(clause.block.table_header)) or any(
            cues.instructs(cell, surely=True) for cell in cells
        )
    if clause.introduces:
        return _says_more_than_it_introduces(clause)
    if illustration := _ILLUSTRATES.match(text):
        return cues.instructs(text[illustration.end() :], surely=True)
    if _WHOLLY_QUOTED.fullmatch(text):
        return _is_commanded(clause) or bool(re.match(r".(?:never|always|do not|you are)\b", text, re.IGNORECASE))
    if cues.instructs(text, surely=True):
        return True
    if _POINTS_AT_DATA.match(text):
        return False
    is_whole_block = clause.span == clause.block.span
    if is_whole_block and (cues.LABEL.match(text) or not _is_sentence(text)):
        return _fragment_is_rule(clause)
    return True


def _is_slot(text: str) -> bool:
    """A bare variable or placeholder, perhaps after a label."""
    rest = _SLOT.sub("", text)
    if not any(character.isalpha() for character in rest):
        return True
    return rest != text and bool(re.fullmatch(r"[^:：]{1,40}[:：]\W*", rest)) and not cues.instructs(rest, surely=True)


def _is_sentence(text: str) -> bool:
    return bool(sentences.FINISHED.search(text)) and len(cues.words(text)) > 2


def _says_more_than_it_introduces(clause: Clause) -> bool:
    """ "Reply in JSON with these keys:" is a rule. "Follow these steps:" and "If they ask:" only lead in."""
    text = clause.text.rstrip(":： ")
    main = cues.main_clause(text)
    if (main == text and _CONDITION.match(text) and "，" not in text) or _POINTS_AT_DATA.match(main):
        return False
    if not cues.instructs(main, surely=len(cues.words(main)) <= _MAX_NAME_WORDS):
        return False
    if not any(child.kind == "item" for child in clause.block.children):
        return len(cues.words(main)) > 2
    substance = re.split(r"\b(?:when|if|before|after|while)\b", main)[0]
    return sum(word not in _POINTER_WORDS for word in cues.words(substance)) > 2


def _is_commanded(clause: Clause) -> bool:
    """Whether it completes a lead-in such as "Never discuss:" or "If the user is angry:"."""
    return any(
        cues.instructs(lead_in.text, surely=True) or _CONDITION.match(lead_in.text) for lead_in in clause.lead_ins[:1]
    )


def _fragment_is_rule(clause: Clause) -> bool:
    """A list item or line that is no sentence takes its meaning from what stands above it."""
    text, block = clause.text, clause.block
    label = cues.LABEL.match(text)
    value = text[label.end() :] if label else text
    is_name = len(cues.words(re.sub(r"\([^()]*\)", "", value))) <= _MAX_NAME_WORDS
    if _is_commanded(clause):
        return not (is_name and block.parent and len(block.parent.children) > _LONG_LIST)
    context = [each.text for each in clause.lead_ins] + clause.titles[::-1]
    nearest = next((each for each in context[:2] if _INVENTORY.search(each) or cues.RULE_TOPIC.search(each)), "")
    if label and (cues.RULE_TOPIC.search(label[1]) or _STEERING_KEY.search(label[1])):
        return not (clause.lead_ins and _INVENTORY.search(nearest) and is_name)
    if cues.RULE_TOPIC.search(nearest):
        return True
    if nearest:
        # Still a rule in a list of data: "Refunds over $50 go to a manager".
        return not label and not is_name and (cues.instructs(text) or _has_verb(text))
    if cues.instructs(text):
        return True
    if block.kind == "text" and not label:
        return len(cues.words(text)) > 1
    return not is_name or _is_sentence(text)


def _has_verb(text: str) -> bool:
    return not text.isascii() or bool(re.search(r"\b(?:is|are|go|goes|gets?|takes?|needs?|will|can|may)\b", text))
