"""Words that mark an instruction. A fragment counts as a rule only with such a word. A whole sentence needs none."""

import re


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VERBS = _word_set("""
    accept acknowledge adapt add adhere adjust admit adopt advise allow analyse analyze anticipate apologise
    apologize append apply approve ask assess assign assist assume avoid be begin behave bring build calculate
    cancel capitalize categorize choose cite clarify classify collect combine communicate compare compile compose
    compute conclude conduct confirm consider consult continue convert create decide decline define delegate delete
    deliver demonstrate deny deploy describe detect determine develop disclose discuss distinguish do don't edit
    elaborate eliminate embrace emit emphasise emphasize employ enable enclose encourage encrypt enforce engage
    ensure escalate establish evaluate examine exclude execute explain explore express extract fetch find finish fix
    follow gather generate get give go greet highlight identify ignore implement improve include incorporate
    indicate infer inform insert inspect integrate interpret introduce invent investigate invoke justify keep know
    learn leave let leverage listen locate look maintain make manage maximize mention minimize modify notify obey
    observe obtain omit optimize organize paraphrase parse perform pick prefer prepare present preserve pretend
    prevent prioritise prioritize proceed produce propose protect provide put read reassure recognize recommend
    redact redirect reduce refer refine reflect refrain refuse reject rely remain remember remind remove repeat
    rephrase replace resolve respect respond restate retain retrieve reveal revise rewrite save say see seek select
    send serve share show simplify skip solve speak specify stay stick stop strive submit suggest summarise
    summarize synthesize tailor take talk teach tell thank think translate treat try understand use utilize validate
    verify wait warn wrap write
""")
_VERBS_OR_NOUNS = _word_set("""
    act address aim answer balance break call capture change check close comment commit complete contact copy
    correct count cover design direct display document double-check draft email end fill filter flag focus format
    forward group guide hand handle help hold issue label limit link list log map mark mask match measure merge
    mirror monitor move name note offer open order outline output pause place plan point print process promise
    prompt quote rank rate record reference refund reply report request restrict return review route run scan
    schedule score search separate set sign sort sound split start state store structure support switch test track
    transfer update work
""")
_OBJECTS = _word_set("""
    a all an any as at back both by each every everything from in it its just no nothing on only out that the their
    them these this those to up using what when whether with your
""")
FUNCTION_WORDS = _OBJECTS | _word_set("""
    about after and are because been before between but can could for has have how if into is may must not of or
    over should so than then under unless until was were where which while who will without would you
""")

_MODAL = re.compile(
    r"""\b(?:must|should(?:n't)?|shall|never|always|do\ not|don't|can(?:not|'t)|may\ (?:not|only)|can\ only
    |(?:needs?|have|has|is|are)\ to|(?:is|are)\ (?:required|mandatory|expected)|requires?|ensure|make\ sure
    |(?:is|are|not)\ (?:allowed|permitted|forbidden|prohibited|banned)|please|you(?:'ll|\ will|\ can|\ may)
    |your\ (?:\w+\ )?(?:job|task|goal|role|purpose|objective)\ is
    |(?<=\w\ )required$
    |nunca|siempre|debes?|jamais|toujours|dois|devez|niemals|immer|musst?|sempre|deve
    |долж\w+|нельзя|никогда|всегда|только|обязательно)\b
    |必须|不要|不得|不能|禁止|务必|应该|应当|请|需要|严禁|ください|こと。?$|必ず|해야|마세요|금지""",
    re.IGNORECASE | re.VERBOSE,
)
_LIMIT = re.compile(
    r"^(?:no|not|не|без|kein\w*|nicht|nur|pas de|sans|sin|solo|não|sem|non)\s"
    r"|\b(?:only|at (?:most|least)|no more than|max(?:imum)?)\b",
    re.IGNORECASE,
)
_FINITE_VERB = re.compile(r"\b(?:is|are|go|goes|gets?|takes?|needs?|will|can|may)\b", re.IGNORECASE)
_FOREIGN_WORDS = _word_set("""
    al auf avec che com con dans das de dei del den der des di du een ein eine el en es est et het ist je la las le
    les los mit nicht niet para pas por pour que se sie sur tu um un una und une van voor vous y zu
""")
_DECORATION = re.compile(r"\*+|(?<!\w)_+|_+(?!\w)|^\W*\[[ xX]\]")
LABEL = re.compile(r"([^:：\n]{1,45}?)\s*(?::\s+|：|\s[-–—]\s)(?=\S)")
_SUBORDINATE = re.compile(
    r"(?:if|when(?:ever)?|for|before|after|unless|once|while|in|on|at|as|to|upon|where|during|based)\b[^,]*,\s*",
    re.IGNORECASE,
)
_OPENING_ADVERB = re.compile(r"(?:first|then|next|also|now|just|otherwise|instead|and|but|so|\w{4,}ly)\b,?\s+", re.I)
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W_](?:[\w'-]*\w)?")

NEGATIVE_TITLE = re.compile(r"\W*(?:you (?:must |should )?)?(?:never|do not|don'?ts?|avoid|forbidden)\W*", re.I)
RULE_TOPIC = re.compile(
    r"\b(?:rules?|guidelines?|instructions?|constraints?|requirements?|polic(?:y|ies)|restrictions?|boundaries"
    r"|guardrails?|principles?|important|critical|remember|reminders?|style|tone|voice|personality|behaviou?rs?"
    r"|steps?|workflow|process|procedure|tasks?|goals?|objectives?|responsibilities|format(?:ting)?|output"
    r"|responses?|language|length|limits?|limitations|safety|security|privacy|criteria|checklist|practices"
    r"|standards|forbidden|prohibited|banned|avoid|never|always|dos?|don'?ts?|escalat\w+|approach"
    r"|triggers|правила|требования|reglas|règles|regeln|regras)\b|规则|要求|限制|约束|注意|流程|ルール|制約",
    re.IGNORECASE,
)


def plain(text: str) -> str:
    """The text on one line, without emphasis marks."""
    return " ".join(_DECORATION.sub("", text).replace("’", "'").split())


def words(text: str) -> list[str]:
    """The text's words in lower case. Two Chinese or Japanese characters count as a word."""
    return _WORD.findall(text.lower())


def is_foreign(text: str) -> bool:
    """Whether most of the text is in a language whose verbs these lists do not know."""
    found = words(text)
    foreign = sum(word in _FOREIGN_WORDS or not word.isascii() for word in found)
    return foreign > sum(word in FUNCTION_WORDS or word in _VERBS for word in found)


def main_clause(text: str) -> str:
    """The text without an opening adverb or condition, such as "If the user is angry,"."""
    text = _strip(_OPENING_ADVERB, text)
    return _strip(_OPENING_ADVERB, _strip(_SUBORDINATE, text))


def _strip(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return text[found.end() :] if found else text


def is_imperative(text: str, strict: bool = False) -> bool:
    """Whether the text opens with a command. With `strict`, "Issue date" and "Order history page" are read as nouns."""
    first, *rest = words(main_clause(text)[:120]) or [""]
    if first in _VERBS_OR_NOUNS:
        return bool(rest) and (rest[0] in _OBJECTS or rest[0].endswith("ly") or (not strict and rest[0] != "of"))
    return first in _VERBS


def has_modal(text: str) -> bool:
    return bool(_MODAL.search(text))


def sets_limit(text: str) -> bool:
    return bool(_LIMIT.search(text))


def has_verb(text: str) -> bool:
    return bool(_FINITE_VERB.search(text))


def instructs(text: str, strict: bool = False) -> bool:
    """Whether plain text tells the model what to do, before or after a label such as "Tone:"."""
    label = LABEL.match(text)
    parts = (label[1], text[label.end() :]) if label else (text,)
    if has_modal(text) or (not strict and any(map(sets_limit, parts))):
        return True
    return is_imperative(parts[-1], strict) or (len(words(parts[0][:45])) > 1 and is_imperative(parts[0], strict=True))
