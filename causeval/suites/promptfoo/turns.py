"""Find the promptfoo tests that go on from earlier ones."""

from collections.abc import Mapping
from typing import Any

from causeval.files import read_text
from causeval.model.prompt import PromptTexts
from causeval.suites.companions import Companions
from causeval.suites.promptfoo.config import PromptfooConfig
from causeval.suites.promptfoo.tests import Cases


def find_turns(config: PromptfooConfig, cases: Cases, prompts: PromptTexts) -> Companions:
    """Each test needs only the one before it in its chain, which brings the rest."""
    files = [prompt.path for prompt in config.prompts if prompt.path and prompt.path.is_file()]
    texts = [config.document.text, *prompts.values(), *map(read_text, files)]
    is_a_conversation = any("_conversation" in text for text in texts)
    companions = Companions()
    last_turn: dict[str, list[str]] = {}
    last_storing: list[str] = []
    for eval_id, test in cases.in_order:
        # Any template may read a stored output, also one in a file, so every later test gets them all.
        companions.add(eval_id, last_storing)
        if _field(test, cases.default, "options", "storeOutputAs"):
            last_storing = [eval_id]
        if is_a_conversation:
            conversation = str(_field(test, cases.default, "metadata", "conversationId"))
            companions.add(eval_id, last_turn.get(conversation, ()))
            last_turn[conversation] = [eval_id]
    return companions


def _field(test: Mapping[str, Any], default: Mapping[str, Any], section: str, name: str) -> Any:
    found = (source[section].get(name) for source in (test, default) if isinstance(source.get(section), dict))
    return next(filter(None, found), None)
