"""Turn prompt files and one eval into the messages that the model under test is sent."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from causeval.errors import Fault
from causeval.model.evals import Eval
from causeval.model.prompt import PromptTexts
from causeval.project import templates
from causeval.prompts.assembly import Assembly, assemble
from causeval.prompts.loading import parse_prompt

Messages = list[dict[str, Any]]

_parsed = lru_cache(maxsize=64)(parse_prompt)


def is_templated(prompts: PromptTexts, evals: Sequence[Eval]) -> bool:
    """Whether to fill the prompts as templates. That needs some sign, since braces may be meant for the model."""
    return (
        any(case.vars for case in evals)
        or bool(_assembled(prompts).partials)
        or any(name.lower().endswith(templates.TEMPLATE_SUFFIXES) for name in prompts)
        or any(
            templates.variables(message["content"]) for message in _own_messages(prompts) if message["role"] == "user"
        )
    )


def has_template_syntax(prompts: PromptTexts) -> bool:
    return any(templates.TEMPLATE_SYNTAX.search(message["content"]) for message in _own_messages(prompts))


def _assembled(prompts: PromptTexts) -> Assembly:
    return assemble([_parsed(name, text) for name, text in prompts.items()])


def _own_messages(prompts: PromptTexts) -> Messages:
    messages: Messages = []
    for passage in _assembled(prompts).passages:
        # Many chat templates take one system message only.
        if messages and passage.instructs and messages[-1]["role"] == passage.role:
            messages[-1]["content"] += f"\n\n{passage.content}"
        else:
            messages.append({"role": passage.role, "content": passage.content})
    return messages


def build_messages(prompts: PromptTexts, case: Eval, templated: bool) -> tuple[Messages, Messages]:
    """What the model is sent ahead of the eval's `turns`, and the part of it that a judge may see."""
    own = _own_messages(prompts)
    turns = [message.model_dump() for message in case.messages]
    if case.input is not None:
        turns = [{"role": "user", "content": case.input}]
    values = dict(case.vars)
    if templated:
        last = own[-1]
        unfilled = templates.variables(last["content"]) - values.keys() if last["role"] == "user" else set()
        if len(unfilled) == 1 and case.input is not None:
            # The prompt's own user turn, such as "{{question}}", is where the input goes.
            values[min(unfilled)], turns = case.input, []
        elif unfilled and (case.messages or case.turns) and not _assembled(prompts).passages[-1].instructs:
            own = own[:-1]
        partials = _assembled(prompts).partials
        own = [message | {"content": templates.render(message["content"], values, partials)} for message in own]
    if not (turns or case.turns) and own[-1]["role"] != "user":
        raise Fault("no-input", "there is no user turn. Give it input or messages")
    visible = turns or [message for message in own[-1:] if message["role"] == "user"]
    if turns and turns[0]["role"] == own[-1]["role"] == "system":
        own[-1]["content"] += f"\n\n{turns[0]['content']}"
        turns = turns[1:]
    return own + turns, [turn for turn in visible if turn["role"] not in ("system", "developer")]
