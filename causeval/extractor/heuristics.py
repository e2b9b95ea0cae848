"""Decide without a model whether a clause is a rule. A doubtful clause counts, since a missed rule goes untested."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from causeval.extractor import chinese, cues, sentences, skill_prose, tables
from causeval.extractor.clauses import Clause
from causeval.model.placeholders import UNMISTAKABLE

_PLACEHOLDER = re.compile(
    UNMISTAKABLE + r"|\$?\{[^{}]*\}|\$[A-Z_]{2,}|<[^<>]*>|\[[^\[\]]*\](?:\([^()]*\))?"
    r"|https?://\S+|`[^`]*`"
)
_CODE = re.compile(
    r"""\$>?\ \w | >>>\  | [\w.]+\(.*\)[;:]?$ | [\w.]+\ ?=\ ?\S+$ | \S*[/\\]\S*$ | [│├└┌] | "[^"]+"\ ?:\ ?["\[{<\d]
    | (?:import|from|def|const|let|var|function|type|namespace)\ .*[=({;]""",
    re.VERBOSE,
)
_POINTS_AT_DATA = re.compile(
    r"(?:here(?:'s| is| are)|below (?:is|are)|the following (?:is|are)|(?:the )?current (?:date|time|year)"
    r"|today(?:'s date)? is|knowledge cutoff|there are \w+ [^:]{1,40}:)(?!.*, (?:so|which|but)\b)",
    re.IGNORECASE,
)
_ILLUSTRATES = re.compile(
    r"\(?(?:for (?:example|instance)|e\.g\.|examples? (?:include|are)|in this example),?\s*", re.I
)
_WHOLLY_QUOTED = re.compile(r"""(?:"[^"]+"|“[^“”]+”|«[^«»]+»|「[^「」]+」)\W?(?: \([^()]*\))?""")
_INVENTORY = re.compile(
    r"\b(?:has|(?<!^)have(?! to)|contain\w*|includes|specifies|consists?|attributes|fields|columns|properties|available"
    r"|access to|list of|here (?:is|are)|there are|catalog\w*|products?|inventory|menu|prices?|pricing|plans"
    r"|contacts?|hours|locations?|glossary|definitions|schema|data|info(?:rmation)?|details|profile|metadata"
    r"|tools|functions|resources|references|links|files|stack|structure|benchmarks|categories|types|context"
    r"|see also|related|options|parameters|arguments|campos|datos|productos|champs|produits|felder|daten|produkte"
    r"|поля|данные|товары)\b|字段|列表|属性|信息|商品|一覧|項目|목록",
    re.IGNORECASE,
)
_STEERING_KEY = re.compile(r"\b(?:role|persona|audience|max\w*|min\w*|priority|note|warning|if|when|语言|风格)\b", re.I)
_DATA_KEY = re.compile(
    r"\b(?:name|id|author|version|updated|created|date|time|year|\w+day|hours|phone|e-?mail|address|url|website"
    r"|source|licen[cs]e|title|tags|price|location|status|type)\b|作者|版本|时间|日期|^[`\[]",
    re.IGNORECASE,
)
# A line of unfenced YAML.
_SETTING = re.compile(r"""[a-z_][\w.-]*: (?:\S+|"[^"]*"|'[^']*'|\[[^\]]*\])""")
_CONDITION = re.compile(r"(?:if|when(?:ever)?|unless|for|before|after|once|while|in case|если|如果|当)", re.IGNORECASE)
_POINTER_WORDS = cues.FUNCTION_WORDS | frozenset(
    """adhere always also avoid be below criteria do don't ensure exactly examples follow following guidelines
    here important include instructions keep like make mind need never note order please points principles
    process remember rules shown steps strictly such sure things use""".split()
)
_LISTS_CASES = re.compile(r"(?:\w+ )?examples (?:of [\w ]+ )?(?:\w+ )?include[\w ,]*:", re.IGNORECASE)
_NUMBERED_TITLE = re.compile(r"(?:step|phase|stage|part|option|步骤|阶段)\s*\d|第.{1,3}(?:步|阶段)", re.IGNORECASE)
_MAX_HEADING_WORDS = 8
_MAX_NAME_WORDS = 4
_MAX_LABEL_WORDS = 6
_LONG_LIST = 12


def guess_rules(clauses: Sequence[Clause]) -> set[Clause]:
    listed_with_rules = _in_lists_of_rules(clauses)
    rules: set[Clause] = set()
    has_rules_below: set[Clause] = set()
    candidates = [clause for clause in clauses if not _is_never_a_rule(clause)]
    for clause in reversed(candidates):
        # "If they swear, reply:" above a code fence is itself the rule, since there is no rule below it.
        stands_alone = clause.introduces and clause not in has_rules_below and _gives_a_command(clause)
        if stands_alone or _is_rule(clause, clause in listed_with_rules):
            rules.add(clause)
            has_rules_below.update(clause.lead_ins)
    return rules | _siblings_of_rules(candidates, rules) | _named_cases(clauses)


def _is_never_a_rule(clause: Clause) -> bool:
    is_background = clause.in_skill and clause.block.kind != "row" and skill_prose.is_background(clause)
    return clause.is_example or is_background or _is_bold_heading(clause)


def _siblings_of_rules(clauses: Sequence[Clause], rules: set[Clause]) -> set[Clause]:
    """In a list in which most items are rules, the items that are too short to classify count as rules too."""
    return {
        clause
        for items in _lists(clauses)
        if 2 * len(rules.intersection(items)) >= len(items)
        for clause in items
        if clause.span == clause.block.span and not clause.introduces and (clause.in_skill or _is_phrase(clause.text))
        if len(cues.words(_PLACEHOLDER.sub("", clause.text))) > (0 if clause.in_skill else 1)
        if not _WHOLLY_QUOTED.fullmatch(clause.text)
    }


def _is_phrase(text: str) -> bool:
    return not (_is_placeholder(text) or _CODE.match(text) or cues.LABEL.match(text))


def _named_cases(clauses: Sequence[Clause]) -> set[Clause]:
    """The items under "Examples include:" after an instruction.

    They are cases of that rule, and not sample messages.
    """
    lead_ins = {
        clause
        for before, clause in pairwise(clauses)
        if clause.introduces and _LISTS_CASES.fullmatch(clause.text)
        if not before.is_example and cues.instructs(before.text, strict=True)
    }
    return {
        clause
        for clause in clauses
        if clause.block.kind == "item" and lead_ins.intersection(clause.lead_ins[:1])
        if clause.text[0].isalnum() and _is_phrase(clause.text)
    }


def _lists(clauses: Sequence[Clause]) -> list[list[Clause]]:
    lists: defaultdict[object, list[Clause]] = defaultdict(list)
    prose_above = None
    for clause in clauses:
        if clause.block.kind == "item":
            lists[prose_above, clause.block.parent, clause.block.headings, clause.block.elements].append(clause)
        else:
            prose_above = clause
    return list(lists.values())


def _in_lists_of_rules(clauses: Sequence[Clause]) -> set[Clause]:
    """The items of lists in which at least a third plainly instruct. The rest likely use verbs that `cues` lacks."""
    return {
        clause
        for items in _lists(clauses)
        if 3 * sum(cues.instructs(item.text, strict=True) for item in items) >= len(items)
        for clause in items
    }


def _gives_a_command(lead_in: Clause) -> bool:
    text = lead_in.text
    length = len(cues.words(text))
    if length < 3 or _POINTS_AT_DATA.match(text):
        return False
    has_condition = any(_CONDITION.match(part) and re.search("[,，]", part) for part in text.split(": "))
    names_what_follows = _INVENTORY.search(text) or re.search(r"^the \w+ of\b|examples", text, re.IGNORECASE)
    tops_a_table = lead_in.in_skill and any(child.kind == "row" for child in lead_in.block.children)
    is_sentence = length > _MAX_LABEL_WORDS and not (names_what_follows or tops_a_table)
    return has_condition or is_sentence or cues.instructs(text, strict=True) or chinese.instructs(text)


def _is_rule(clause: Clause, is_listed_with_rules: bool) -> bool:
    text = clause.text
    if clause.in_skill and _is_step(clause):
        return True
    if _is_placeholder(text) or (_CODE.match(text) and text.isascii() and not _is_prose(text)):
        return False
    if clause.block.kind == "row":
        return tables.is_rule(clause)
    if clause.introduces:
        return _says_more_than_it_introduces(clause) or chinese.says_more_than_it_introduces(text)
    if illustration := _ILLUSTRATES.match(text):
        rest = text[illustration.end() :]
        return cues.instructs(rest, strict=True) or bool(re.search(r"\bneeds?\b", rest))
    if _WHOLLY_QUOTED.fullmatch(text):
        is_under_rules = any(re.search(r"\b(?:rules|instructions)\b", title, re.I) for title in _context(clause)[:1])
        is_absolute = re.match(r".(?:never|always|do not|you are)\b", text, re.IGNORECASE)
        return _is_commanded(clause) or bool(is_absolute) or (is_under_rules and cues.instructs(text[1:-1]))
    if cues.instructs(text, strict=True) or (chinese.instructs(text) and len(cues.words(text)) > 2):
        return True
    if _POINTS_AT_DATA.match(text):
        return False
    is_whole_block = clause.span == clause.block.span
    if is_whole_block and (cues.LABEL.match(text) or not _is_sentence(text)):
        return (is_listed_with_rules and not cues.LABEL.match(text)) or _fragment_is_rule(clause)
    return True


def _is_step(clause: Clause) -> bool:
    """Whether the clause is one of a skill's terse steps: a command above its details, or the code that it names."""
    text = clause.text
    if not clause.introduces:
        return clause.block.kind == "item" and "`" in text and _is_commanded(clause)
    if _POINTS_AT_DATA.match(text) or not (cues.is_imperative(text, strict=True) or chinese.instructs(text)):
        return False
    substance = [word for word in cues.words(text) if word not in _POINTER_WORDS]
    return len(substance) > (1 if clause.block.bullet[:1].isdigit() else 3)


def _is_prose(text: str) -> bool:
    """Whether a line only opens like code, as "let the user finish (do not rush)" does."""
    return cues.has_modal(text) or bool(re.match(r"(?:[a-z]+,? ){4}", text))


def _is_bold_heading(clause: Clause) -> bool:
    """Whether the clause is a heading such as "**Step 2: Check the Draft**", even though it reads as a command."""
    text, block = clause.text, clause.block
    if not clause.is_bold_line or block.kind != "text" or sentences.FINISHED.search(text):
        return False
    names = re.findall(r"[^\W\d_][\w'-]*", text)
    if len(names) > _MAX_HEADING_WORDS or cues.has_modal(text) or cues.sets_limit(text) or text.isupper():
        return False
    if _NUMBERED_TITLE.match(text):
        return True
    is_title_case = all(name[0].isupper() or name in cues.FUNCTION_WORDS for name in names)
    tops_prose = bool(block.children) and all(child.kind == "text" for child in block.children)
    return is_title_case or (clause.in_skill and tops_prose)


def _is_placeholder(text: str) -> bool:
    """Whether the text is only a variable or a placeholder, perhaps after a label."""
    rest = _PLACEHOLDER.sub(lambda placeholder: placeholder[0] if _is_bracketed_rule(placeholder[0]) else "", text)
    if not any(character.isalpha() for character in rest):
        return True
    if rest == text or not re.fullmatch(r"[^:：]{1,40}[:：]\W*", rest):
        return False
    # "Order number: {id}" names a value. "Check the daemon: `docker info`" says to run a command.
    runs_command = "`" in text and len(cues.words(rest)) > 2 and (cues.is_imperative(rest) or chinese.instructs(rest))
    return not (runs_command or cues.instructs(rest, strict=True))


def _is_bracketed_rule(placeholder: str) -> bool:
    """Whether the brackets hold a rule, as in "[Never break character]", and not a placeholder."""
    if not re.fullmatch(r"[\[{<][^{%].*[\]}>]", placeholder) or placeholder.count(" ") < 2:
        return False
    return cues.has_modal(placeholder) or (
        placeholder.count(" ") > 2 and cues.instructs(placeholder[1:-1], strict=True)
    )


def _is_sentence(text: str) -> bool:
    return bool(sentences.FINISHED.search(text)) and len(cues.words(text)) > 2


def _says_more_than_it_introduces(clause: Clause) -> bool:
    """Whether a lead-in is a rule too. "Reply in JSON with these keys:" is, and "Follow these steps:" is not."""
    text = clause.text.rstrip(":： ")
    main = cues.main_clause(text)
    if (main == text and _CONDITION.match(text) and "，" not in text) or _POINTS_AT_DATA.match(main):
        return False
    if not cues.instructs(main, strict=len(cues.words(main)) <= _MAX_NAME_WORDS):
        return False
    if not any(child.kind == "item" for child in clause.block.children):
        return len(cues.words(main)) > 2
    substance = re.split(r"\b(?:when|if|before|after|while)\b", main)[0]
    return sum(word not in _POINTER_WORDS for word in cues.words(substance)) > 2


def _is_commanded(clause: Clause) -> bool:
    """Whether the clause completes a lead-in such as "Never discuss:" or "If the user is angry:"."""
    lead_in = clause.lead_ins[0].text if clause.lead_ins else ""
    return bool(cues.instructs(lead_in, strict=True) or _CONDITION.match(lead_in) or chinese.instructs(lead_in))


def _fragment_is_rule(clause: Clause) -> bool:
    """Whether a list item or a line that is not a full sentence is a rule, judged by what is above it."""
    text, block = clause.text, clause.block
    label = cues.LABEL.match(text)
    value = text[label.end() :] if label else text
    is_name = len(cues.words(re.sub(r"\([^()]*\)", "", value))) <= _MAX_NAME_WORDS
    if block.kind == "text" and _SETTING.fullmatch(text) and label and not cues.RULE_TOPIC.search(label[1]):
        return False
    if _is_commanded(clause):
        return not (is_name and block.parent and len(block.parent.children) > _LONG_LIST)
    nearest = next(
        (title for title in _context(clause)[:2] if _INVENTORY.search(title) or cues.RULE_TOPIC.search(title)), ""
    )
    if label and (cues.RULE_TOPIC.search(label[1]) or _STEERING_KEY.search(label[1])):
        return not (clause.lead_ins and _INVENTORY.search(nearest) and is_name)
    if cues.RULE_TOPIC.search(nearest) or block.bullet[:1] in tuple("✓✔✗✘✅❌"):
        return True
    if nearest and label:
        # Chinese puts a colon where English would go on with the sentence.
        return cues.sets_limit(value) or (chinese.is_chinese(text) and _is_sentence(text) and not is_name)
    if nearest:
        # A list of data can still hold a rule, such as "Refunds over $50 go to a manager".
        return not is_name and (cues.instructs(text) or cues.has_verb(text) or not text.isascii())
    if cues.instructs(text):
        return True
    if label:
        return not (is_name and _DATA_KEY.search(label[1]))
    if block.kind == "text" or clause.is_foreign or cues.is_foreign(text):
        return len(cues.words(text)) > 1
    return not is_name or _is_sentence(text) or cues.has_verb(text)


def _context(clause: Clause) -> list[str]:
    """The clause's lead-ins and titles, nearest first."""
    return [lead_in.text for lead_in in clause.lead_ins] + clause.titles[::-1]
