"""Find what a skill says for a human reader: what it is, where to read on, and sample copy.

In a system prompt a plain statement is usually a fact that the model must keep to. A skill is also its own manual.
"""

import re

from causeval.extractor import chinese, cues
from causeval.extractor.clauses import Clause

_BACKGROUND_TITLE = re.compile(
    r"""[\W\d]*(?:overview|background|introduction|about(?:\ this\ skill)?|purpose|motivation|rationale|why\b.*
    |what\ (?:this(?:\ skill)?|it)\ (?:is|does|covers|provides)|(?:key\ )?(?:features|capabilities)|architecture
    |为什么.*|概述|简介|背景|介绍|概览)\W*""",
    re.IGNORECASE | re.VERBOSE,
)
_READING_TITLE = re.compile(
    r"""[\W\d]*(?:(?:\w+[ -])?(?:references|resources)|reference\ (?:files|doc\w*|materials?)|see\ also|sources
    |related(?:\ \w+)?|further\ reading|links|credits|acknowledge?ments|licen[cs]e|authors?|change\ ?log
    |version(?:\ history)?|参考(?:资料|文档|文件|链接)?|相关(?:资源|链接|文档|技能)
    |更新日志|版本\w*|致谢|许可证?)\W*""",
    re.IGNORECASE | re.VERBOSE,
)
_FILE = r"(?:\[[^\]]+\]\([^)]+\)|`?[\w./-]+(?:\.[a-z]{1,4}|/)`?)"
_FILE_ENTRY = re.compile(rf"{_FILE}\s*(?:[-–—:：]+\s*(?P<about>.*))?")
_POINTER = re.compile(r"\W*(?:for [^:,]+[:,] )?(?:see|详见|参见)", re.IGNORECASE)
_ABOUT_ITSELF = re.compile(r"(?:this|the) skill (?!is (?:only|not))|本\s?(?:skill|技能)", re.IGNORECASE)
_STATEMENT = re.compile(
    r"(?:the|this|these|an?|it|they|most|many|there)\b|(?:[\w`./-]+ ){1,4}?(?:is|are|has|have)\b|[a-z]+[^sui]s ",
    re.IGNORECASE,
)
_QUOTATION = r"""(?:"[^"]+"|“[^“”]+”|「[^「」]+」)"""
_LABELLED_QUOTATION = re.compile(
    rf"(?P<label>[\w-]+(?: \w+)?)[:：] ?{_QUOTATION}\W?|{_QUOTATION} [-–—] [A-Z][\w .]{{2,30}}"
)
_RESTRICTS = re.compile(r"\b(?:not|no|every|each)\b|n't", re.IGNORECASE)
_MOST_MARKS_AROUND_A_TITLE = 10
_SPEAKS_TO_A_READER = re.compile(r"\b(?:you|your|we|our|I|my)\b", re.IGNORECASE)
_ADDRESSES_THE_MODEL = re.compile(r"\b(?:you|your|if|when|unless|before|after)\b|你", re.IGNORECASE)


def is_background(clause: Clause) -> bool:
    text, titles = clause.text, clause.titles
    if _is_sample(clause):
        return True
    if cues.has_modal(text):
        return False
    instructs = cues.instructs(text) or chinese.instructs(text)
    if any(_READING_TITLE.fullmatch(heading.title) for heading in clause.block.headings if heading.level > 1):
        return bool(_POINTER.match(text)) or not (instructs and _gives_a_command(clause))
    if entry := _FILE_ENTRY.fullmatch(text):
        about = entry["about"] or ""
        is_commanded = any(
            cues.instructs(lead_in.text) or chinese.instructs(lead_in.text) for lead_in in clause.lead_ins[:1]
        )
        return not (is_commanded or _ADDRESSES_THE_MODEL.search(about) or cues.instructs(about, strict=True))
    if instructs or _RESTRICTS.search(text) or _ADDRESSES_THE_MODEL.search(text):
        return False
    if _ABOUT_ITSELF.match(text) or any(map(_BACKGROUND_TITLE.fullmatch, titles[-1:])):
        return not clause.lead_ins or not cues.instructs(clause.lead_ins[0].text)
    return _is_under_the_title(clause) and bool(_STATEMENT.match(text))


def _is_under_the_title(clause: Clause) -> bool:
    """Whether the clause is in the first paragraph, where a skill says what it is."""
    block = clause.block
    if block.kind != "text" or len(block.headings) != 1 or not (title := block.headings[0]).opens_prompt:
        return False
    return block.span.start - title.start < len(title.title) + _MOST_MARKS_AROUND_A_TITLE


def _gives_a_command(clause: Clause) -> bool:
    """Whether the clause has a clear command or a condition. In a list of files, "Design notes" is only a name."""
    text = clause.text
    return cues.instructs(text, strict=True) or chinese.instructs(text) or bool(_ADDRESSES_THE_MODEL.search(text))


def _is_sample(clause: Clause) -> bool:
    """Whether the clause is sample text, such as `Vague: "Save time"`, or a saying with its author."""
    if quoted := _LABELLED_QUOTATION.fullmatch(clause.text):
        label = quoted["label"] or ""
        return not (cues.is_imperative(f"{label} it") or cues.RULE_TOPIC.search(label) or clause.lead_ins)
    return _is_marked_sample(clause)


def _is_marked_sample(clause: Clause) -> bool:
    """Whether a line after a tick or a cross is sample text for a reader, and not a command or an action."""
    text = clause.text
    is_marked = clause.block.bullet[:1] in tuple("✓✔✗✘✅❌") and not clause.lead_ins
    names_an_act = re.match(r"\w+ing\b", text) or cues.is_imperative(text) or cues.has_modal(text)
    return is_marked and not names_an_act and bool(_SPEAKS_TO_A_READER.search(text))
