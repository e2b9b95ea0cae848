"""Tell a prompt from other text, by its name and by its words. The readers of code and of data share these."""

import re
from collections.abc import Collection
from functools import lru_cache

ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
}

_WORD_OF_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SYSTEM_KEY = re.compile(
    r"\bsys(?:tem)? (?:prompts?|messages?|msg|instructions?|template|content|text|role)\b|\bsystemprompt\b"
    r"|^(?:system|preamble|backstory|persona|(?:(?:agent|global|base|default|developer) )?instructions?)$"
)
_PROMPT_KEY = re.compile(r"\b(?:prompts?|instructions?|persona|personality|preamble|system$)\b")
_PART_KEY = re.compile(r"\b(?:template|rules|guidelines|guidance|policy|tmpl)\b")
_USER_KEY = re.compile(r"\b(?:user|human)\b")
_OTHER_KEY = re.compile(
    r"\b(?:examples?|samples?|suggest\w+|placeholder|label|title|description|desc|help|hint|tooltip|class(?:es| name)?"
    r"|path|file|url|id|name|errors?|negative|test|mock|doc|usage|install\w*|setup)$"
    r"|^(?:examples?|samples?|suggest\w+|test|mock|negative|starter)\b"
)
_MESSAGE_CLASS = re.compile(
    r"(?:^|\.)(?:add_?|ChatCompletion|Chat)?(system|developer|human|user|ai|assistant)_?(?:Chat)?"
    r"(?:message(?:PromptTemplate|Param)?|PromptPart)(?:\.from_?template)?$|Message\.(?:from_)?(system|user|assistant)$",
    re.IGNORECASE,
)
_SPACED_WORD = r"[^\W\d_][^\W_]*(?:['’-]\w+)*"
_PROSE = re.compile(
    rf"(?<![\w.-])(?:{_SPACED_WORD}[,:*]* +){{2}}{_SPACED_WORD}(?![\w(=-])"
    rf"|^\W*[A-Z][\w']+ {_SPACED_WORD}.{{0,40}}[.!]|^\s*[-*] \w+ \w"
    r"|[\u3040-\u9fff\uac00-\ud7af]{6}"
)
_PROGRAM = re.compile(
    r"\s*(?:(?:SELECT|INSERT INTO|UPDATE|CREATE|DELETE FROM|WITH|MATCH|ALTER) [^a-z]|SELECT "
    r"|<!DOCTYPE|<html|<div|<svg|#!"
    r"|import [\w{*]|from [\w.]+ import |def \w+\(|function\b[\w ]*\(|const \w+ =|(?:query|mutation) \w*\s*[({])"
)
_OPENS_AS_PROMPT = re.compile(
    r"^[\W\d]*(?:[\w ]{1,20}[:>\n][\W\d]*)?(?:You(?: are|'re|’re) (?:an?|the|now an?|(?-i:[A-Z])[\w .-]{1,30},"
    r"|\{)"
    r"|(?:You will )?act as an?\b|Your (?:task|job|role|goal) is\b|你是|あなたは|당신은"
    r"|Ты —|Eres un|Tu es un|Du bist ein|Você é um)",
    re.IGNORECASE,
)
_INSTRUCTS = re.compile(
    r"\b(?:you(?:r|'re)?|must|should|never|always|do not|don't|please|only)\b|[请你]|ください"
    r"|(?:^|[.:,] )[\W\d]*(?:answer|analy[sz]e|ask|avoid|based on|be|call|classify|create|decide|determine|ensure"
    r"|evaluate|explain|extract|focus|follow|format|generate|give|given|help|identify|include|keep|list|make|output"
    r"|provide|reply|respond|return|review|rewrite|summari[sz]e|translate|use|write)\b",
    re.IGNORECASE | re.MULTILINE,
)
_PROMPT_PATH = re.compile(r"prompt|instruction|persona", re.IGNORECASE)
# With fewer words, a text needs a name that leaves no doubt.
_SHORT = 8
_LONG = 20


@lru_cache(maxsize=4096)
def _words_of(name: str) -> str:
    return " ".join(_WORD_OF_NAME.findall(name)).lower()


def is_system_key(key: str) -> bool:
    return bool(_SYSTEM_KEY.search(_words_of(key))) and not is_other_key(key)


def is_prompt_key(key: str) -> bool:
    return bool(_PROMPT_KEY.search(_words_of(key))) and not is_other_key(key)


def is_user_key(key: str) -> bool:
    return bool(_USER_KEY.search(_words_of(key)))


def is_other_key(key: str) -> bool:
    """Whether the name says that the text is about a prompt, or is shown to people."""
    return bool(_OTHER_KEY.search(_words_of(key)))


def role_of_key(key: str, siblings: Collection[str]) -> str | None:
    """The role that a text's key and the keys beside it imply, as in CrewAI's agents and tasks."""
    if is_system_key(key):
        return "system"
    if key == "goal" and ("backstory" in siblings or "role" in siblings):
        return "system"
    if key in ("description", "expected_output") and "description" in siblings and "expected_output" in siblings:
        return "system"
    if key in ("prompt", "input", "contents", "user") and any(map(is_system_key, siblings)):
        return "user"
    return None


def role_of_class(callee: str) -> str | None:
    """The role of the message that a call such as SystemMessage(...) makes."""
    found = _MESSAGE_CLASS.search(callee)
    return ROLES[(found[1] or found[2]).lower()] if found else None


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(text)) and not _PROGRAM.match(text)


def is_sentence(text: str) -> bool:
    """Whether the text is a sentence, and not a label such as "Company fundamentals report"."""
    return is_prose(text) and (len(text.split()) > 5 or text.rstrip().endswith((".", "!")) or not text.isascii())


def opens_as_prompt(text: str) -> bool:
    return bool(_OPENS_AS_PROMPT.match(text[:200])) and is_prose(text)


def instructs(text: str, words: int = _SHORT) -> bool:
    if not is_prose(text):
        return False
    # The cues are English, so in another script length alone decides.
    is_foreign = 5 * sum(not character.isascii() for character in text[:200]) > len(text[:200])
    return len(text) > 3 * words if is_foreign else len(text.split()) >= words and bool(_INSTRUCTS.search(text))


def instructs_as_user(text: str) -> bool:
    """Whether a user message holds instructions. A short request with nothing to fill in is only a sample input."""
    is_reusable = "{" in text or re.search(r"\b(?:never|always|must|do not)\b", text, re.IGNORECASE)
    return instructs(text, 5 if is_reusable else _LONG) or opens_as_prompt(text)


def is_prompt_path(path: str) -> bool:
    return bool(_PROMPT_PATH.search(path))


def is_prompt(text: str, keys: list[str], path: str) -> bool:
    """Whether a text with no stated role is a prompt. `keys` name the text, outermost first, and `path` is its file."""
    if is_system_key(keys[-1]):
        return is_prose(text)
    if any(map(is_other_key, keys[-2:])):
        return False
    if opens_as_prompt(text):
        return True
    if keys[-1] == "prompt":
        return instructs_as_user(text)
    if is_prompt_key(keys[-1]):
        return instructs(text, 5)
    is_among_prompts = any(map(is_prompt_key, keys[-2:])) or is_prompt_path(path)
    if _PART_KEY.search(_words_of(keys[-1])) and is_among_prompts:
        return instructs(text)
    return is_among_prompts and instructs(text, _LONG)
