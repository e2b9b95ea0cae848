"""Make repeats differ without changing what the prompt says."""

import json

from causeval.model.prompt import PromptTexts
from causeval.project.prompts import parse_prompt


def with_newlines(prompts: PromptTexts, count: int) -> PromptTexts:
    """Append newlines to each file's last system message: to its value, where that sits inside JSON or YAML."""
    return {name: _append(name, text, count) for name, text in prompts.items()} if count else prompts


def _append(name: str, text: str, count: int) -> str:
    passage = [each for each in parse_prompt(name, text).passages if each.instructs][-1]
    start, end = passage.place
    if not passage.is_encoded:
        return text[:end] + ("\r\n" if passage.content.endswith("\r\n") else "\n") * count + text[end:]
    # A quoted string keeps trailing newlines, which a YAML block would drop. A block owns its last line end.
    source = text[start:end]
    value = json.dumps(passage.content + "\n" * count, ensure_ascii=source.isascii())
    return text[:start] + value + source[len(source.rstrip()) :] + text[end:]
