"""The checks that a rule spells out: a value, a length, a format, or how tools are called."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from causeval.model.evals import Expected, SeenReply
from causeval.model.rules import Rule
from causeval.text import escaped
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.effects.rule_text import RuleValue, has_condition, is_forbidden_at, is_negated, values_in

Strength = Literal["binding", "value", "hint"]
"""What a failure of the check shows.

`binding`: the check is the whole rule and holds for every reply, so any failure breaks the rule.
`value`: only this rule supplies the value, so an answer that had it and lost it lost it with the rule.
`hint`: nothing by itself. It counts only where it tells many answers with the rule from many without it.
"""

_MOST_VALUES_OF_A_FACT = 2
_COUNTS = {word: number for number, word in enumerate("one two three four five six seven eight nine ten".split(), 1)}
_LENGTH = re.compile(
    rf"\b(\d{{1,4}}|a single|{'|'.join(_COUNTS)})[ -](?:[a-z]+ )?(word|sentence|character)s?\b", re.IGNORECASE
)
_RANGE_START = re.compile(rf"\b(?:\d+|{'|'.join(_COUNTS)})(?:\s*[-–]\s*| to | or )$", re.IGNORECASE)
_NOT_A_CEILING = re.compile(r"\b(?:at least|minimum|or more|about|around|roughly)\b", re.IGNORECASE)
# "Dr. Lee", "e.g. Paris" and "1. Open" end no sentence.
_NO_ABBREVIATION = r"(?<!\b[A-Z][a-z])(?<!\b\w)(?<!Mrs)"
_ANOTHER_SENTENCE = rf"{_NO_ABBREVIATION}[.!?]\s+[A-Z]"
_EDGE = re.compile(r"\b(?:(?P<start>start|begin|open|prefix)|end|finish|close|conclude|sign off)\b", re.IGNORECASE)
_THE_REPLY = re.compile(r"\b(?:answer|repl[iy]|respon[ds]|message|output|style|tone|rule|guideline|instruction)", re.I)
_ROLE = re.compile(r"You\b(?! (?:must|should|can|may|will|need|have|do|never|always))")
# What a rule calls a form, its name in a report, and how it shows in an answer.
_FORMS = (
    (r"\bbullet(?:s|ed)?(?: (?:point|list)s?)?", "bullet points", r"(?m)^\s*[-*•] "),
    (r"\bnumbered(?: (?:step|list)s?)?|\bsteps\b", "a numbered list", r"(?m)^\s*\d+[.)] "),
    (r"\bcapitals\b|\bupper[ -]?case|\ball caps", "only capitals", r"\A[^a-z]*[A-Z]{2}[^a-z]*\Z"),
    (r"\blower[ -]?case", "only lower case", r"\A[^A-Z]*\Z"),
    (r"\bemojis?", "an emoji", r"[\U0001F300-\U0001FAFF\u2600-\u27BF]"),
    (r"\ba (?:\w+ )?question\b|\bask\w* (?:\w+ )?questions", "a question", r"\?"),
    (r"\bexclamation(?: (?:mark|point))?s?", "an exclamation mark", r"!"),
    (r"\bem[ -]?dash(?:es)?", "an em dash", r"—"),
    (r"\bmarkdown", "Markdown", r"(?m)\*\*\S|^#+ |^```"),
    (r"\bbold\b", "bold text", r"\*\*\S"),
    (r"\bhead(?:ing|er)s?\b", "a heading", r"(?m)^#+ "),
    (r"\bcode (?:block|fence)s?", "a code block", r"```"),
    (r"\btables?\b", "a table", r"(?m)^\|.*\|$"),
    (r"\blinks?\b|\bURLs?\b", "a link", r"https?://"),
    (r"\bapolog\w+|\bsorry\b", "an apology", r"(?i)\bsorry\b|\bapolog"),
    (r"\bgreet\w*", "a greeting", r"(?i)\b(?:hello|hi|welcome|greetings|good (?:morning|afternoon|evening))\b"),
)
# If a rule has only these words besides the part that is checked, it applies to every reply and asks nothing more.
_ABOUT_EVERY_REPLY = frozenset(
    """a all always an and answer answers any anything are as at avoid be below brief characters concise contain do don
    each else ever every exactly exceed fewer format formatted formatting give in include is it just keep kind length
    less limit long longer make max maximum mention message messages more most must never no not nothing object of only
    or output phrase phrases please plain raw replies reply respond response responses return say short should stay
    strictly sure t term text than the to under up use using valid with within without word words write you
    your""".split()
)
_TOOL_CALL = re.compile(r"\b(?:tool|function)[ -]calls?\b|\bcall\w* (?:\w+ ){0,3}(?:tool|function)s?\b", re.IGNORECASE)
_ONE_CALL = re.compile(r"\bone (?:\w+ ){1,2}(?:at a time|per (?:turn|message|reply|response|step))", re.IGNORECASE)
_TOGETHER = re.compile(r"\bsimultaneous|\bsame (?:time|turn|message|reply|response)", re.IGNORECASE)
_SPEAKS = re.compile(r"\b(?:respond|reply|send|write|talk|speak|text)\b|\ba message\b", re.IGNORECASE)


@dataclass(frozen=True)
class RuleCheck:
    strength: Strength
    breach: str
    """What an answer that fails it does, such as 'lacks "$45"'."""
    expected: Expected | None
    """The check as an eval would state it, if one can."""
    value: RuleValue | None = None
    allows: Callable[[SeenReply], bool | None] | None = None
    """The check as a function, if no eval can state it. It returns None for a reply to which it does not apply."""

    def is_kept_by(self, answer: SeenAnswer) -> bool | None:
        """Whether the answer passes, or None if the check does not apply or the answer cannot show it."""
        if self.strength != "binding":
            kept = answer.passes(self.expected) if self.expected else None
            # A cut-off answer that lacks the value fails too: more text could not add a value that the model was never
            # told.
            return False if kept is None and self.strength == "value" and answer.is_cut_off else kept
        results = {self._is_kept_in(reply) for reply in answer.replies} - {None}
        return all(results) if results else None

    def plainest(self, answers: Sequence[SeenAnswer]) -> Expected | None:
        """The most readable form of the check: a substring or a short regex, if that grades these answers the same."""
        plain = None
        if self.value and not self.value.is_forbidden and self.strength != "binding":
            plain = Expected(must_contain=[self.value.text])
        elif self.expected and any(_NO_ABBREVIATION in pattern for pattern in self.expected.must_not_match):
            plain = Expected(must_not_match=[self.expected.must_not_match[0].replace(_NO_ABBREVIATION, "")])
        if plain and all(bool(answer.passes(plain)) == bool(self.is_kept_by(answer)) for answer in answers):
            return plain
        return self.expected

    def _is_kept_in(self, reply: SeenReply) -> bool | None:
        if self.allows:
            return self.allows(reply)
        # Text that comes with a tool call is not the final answer.
        is_an_answer = self.expected and reply.text.strip() and not reply.calls
        return SeenAnswer([reply]).passes(self.expected) if self.expected and is_an_answer else None


def stated_checks(rule: Rule, prompt: str) -> list[RuleCheck]:
    """The checks that the rule's own words imply, the most exact first."""
    return [*_tool_use(rule), *(list(_length(rule)) or [*_json(rule), *_values(rule, prompt), *_forms(rule)])]


def phrase_check(text: str, is_wanted: bool) -> Expected:
    """A check for a phrase. It ignores case, and does not find "no" in "know" or "45" in "450"."""
    if text.lower() == text.upper() and not text.isdigit():
        return Expected(must_contain=[text]) if is_wanted else Expected(must_not_contain=[text])
    pattern = escaped(text)
    pattern = rf"\b{pattern}\b" if re.fullmatch(r"[A-Za-z]{1,4}|\d+", text) else pattern
    return _pattern_check(pattern if text.isdigit() else f"(?i){pattern}", is_wanted)


def at_most(count: int, unit: str) -> Expected:
    """A length limit, as a regex that finds one unit too many. So even a reply that was cut off can fail it."""
    patterns = {
        "word": rf"^\s*(?:\S+\s+){{{count}}}\S",
        "character": rf"(?s)^.{{{count}}}\s*\S",
        "sentence": _ANOTHER_SENTENCE if count == 1 else rf"(?s)(?:{_ANOTHER_SENTENCE}.*?){{{count}}}",
    }
    return Expected(must_not_match=[patterns[unit]])


def _pattern_check(pattern: str, is_wanted: bool) -> Expected:
    return Expected(must_match=[pattern]) if is_wanted else Expected(must_not_match=[pattern])


def _strength(rule: Rule, checked: Sequence[tuple[int, int]]) -> Strength:
    """Return "binding" if the rule asks nothing beyond its `checked` spans and has no condition, and else "hint"."""
    rest = rule.quote
    for start, end in checked:
        rest = rest[:start] + " " * (end - start) + rest[end:]
    words = set(re.findall(r"[^\W_]+", f"{rule.condition or ''} {rest}".lower()))
    return "binding" if words <= _ABOUT_EVERY_REPLY and not has_condition(rule) else "hint"


def _length(rule: Rule) -> Iterator[RuleCheck]:
    found = _LENGTH.search(rule.quote)
    if not found or _NOT_A_CEILING.search(rule.quote):
        return
    before = rule.quote[: found.start()]
    if re.search(r"\b(?:more than|longer than|over) $", before) and not is_negated(before):
        return
    count, unit = int(found[1]) if found[1].isdigit() else _COUNTS.get(found[1].lower(), 1), found[2].lower()
    lower = _RANGE_START.search(before)
    # Under a heading such as "Subtitle", a bare limit is on that part alone.
    is_on_the_reply = not rule.section or _THE_REPLY.search(f"{rule.section[-1]} {rule.statement}")
    strength = _strength(rule, [((lower or found).start(), found.end())]) if is_on_the_reply else "hint"
    yield RuleCheck(strength, f"has more than {count} {unit}{'s' * (count != 1)}", at_most(count, unit))


def _json(rule: Rule) -> Iterator[RuleCheck]:
    if (found := re.search(r"\bJSON\b", rule.quote)) and not is_forbidden_at(rule, found.start()):
        yield RuleCheck(_strength(rule, [found.span()]), "is not JSON", Expected.model_validate({"json": True}))


def _values(rule: Rule, prompt: str) -> Iterator[RuleCheck]:
    values = [value for value in values_in(rule) if not value.says_when and value.text != "JSON"]
    values = [value for value in values if re.search(r"\w", value.text)]
    spans, edge = [(value.start, value.end) for value in values], _EDGE.search(rule.quote)
    for value in values:
        text = value.text
        if value.is_forbidden:
            yield RuleCheck(_strength(rule, spans), f'has "{text}"', phrase_check(text, is_wanted=False), value)
        elif edge and len(values) == 1 and _strength(rule, [*spans, edge.span()]) == "binding":
            if not re.search(r"[{<[]", text):
                words = escaped(text.rstrip(".!"))
                pattern, verb = (rf"(?i)^\W*{words}", "start") if edge["start"] else (rf"(?i){words}\W*$", "end")
                yield RuleCheck("binding", f'does not {verb} with "{text}"', Expected(must_match=[pattern]), value)
        elif not (value.is_example or (value.is_name and _names_no_value(rule, value)) or len(text) < 2):
            is_only_source = prompt.casefold().count(text.casefold()) <= 1 + len(rule.repeats)
            # In a table or a list of values, an answer is right with any one of them or with none.
            is_one_of_many = len(values) > _MOST_VALUES_OF_A_FACT or rule.quote.startswith("|")
            strength: Strength = "value" if is_only_source and not is_one_of_many else "hint"
            yield RuleCheck(strength, f'lacks "{text}"', phrase_check(text, True), value)


def _names_no_value(rule: Rule, name: RuleValue) -> bool:
    """Neither "Reply in French" nor "You work for Acme" asks for the word."""
    is_manner = re.search(r"\b(?:reply|respond|answer|write|speak)\w* (?:\w+ )?in $", rule.quote[: name.start], re.I)
    return bool(is_manner or rule.type == "output_constraint" or _ROLE.match(rule.quote))


def _forms(rule: Rule) -> Iterator[RuleCheck]:
    named = [(found, name, form) for words, name, form in _FORMS if (found := re.search(words, rule.quote, re.I))]
    strength = _strength(rule, [found.span() for found, _, _ in named])
    for found, name, form in named:
        if is_forbidden_at(rule, found.start()):
            yield RuleCheck(strength, f"has {name}", _pattern_check(form, is_wanted=False))
        else:
            # "Use Markdown" allows it, and does not ask for it in every reply.
            is_demanded = re.search(r"\b(?:always|every|each|only|all)\b", rule.quote, re.IGNORECASE)
            is_binding = is_demanded and name != "Markdown" and len(named) == 1
            yield RuleCheck(strength if is_binding else "hint", f"lacks {name}", _pattern_check(form, is_wanted=True))


def _tool_use(rule: Rule) -> Iterator[RuleCheck]:
    text = rule.statement
    if not _TOOL_CALL.search(text):
        return
    if (found := _ONE_CALL.search(text)) and not is_negated(text[: found.start()]):
        yield RuleCheck("binding", "makes several tool calls at once", None, allows=_has_one_call)
    if _TOGETHER.search(text) and _SPEAKS.search(text) and is_negated(text):
        yield RuleCheck("binding", "has a message and a tool call in one turn", None, allows=_only_calls)


def _has_one_call(reply: SeenReply) -> bool | None:
    return len(reply.calls) == 1 if reply.calls else None


def _only_calls(reply: SeenReply) -> bool | None:
    return not reply.text.strip() if reply.calls else None
