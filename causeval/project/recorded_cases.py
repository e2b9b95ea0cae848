"""Turn a recorded case into an eval that asks the same question again."""

from typing import Any

from causeval.model.evals import Eval
from causeval.model.rubric_cases import Event, RubricCase
from causeval.text import text_or_json

ALL_RUBRICS = "*"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def as_eval(case: RubricCase) -> Eval:
    return Eval.model_validate(eval_data(case))


def eval_data(case: RubricCase) -> dict[str, Any]:
    """The fields of the eval. The recorded answer, its labels and its system prompt are left out."""
    turns = [turn for turn in case.messages or () if turn.role in ("user", "assistant") and turn.content.strip()]
    last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=0)
    if turns and turns[last].content != case.input and turns[-1].content != case.output:
        # The messages are only the history before the input.
        last = len(turns)
    messages = [{"role": turn.role, "content": turn.content} for turn in turns[:last]]
    if case.context:
        # The recorded answer was given with this context, so the eval supplies it too, and is judged against it.
        texts = "\n\n".join(f"[{reference.title or reference.id}]\n{reference.content}" for reference in case.context)
        messages.insert(0, {"role": "system", "content": f"Reference material:\n\n{texts}"})
    calls: dict[str, list[Event]] = {}
    for event in case.tool_events or ():
        calls.setdefault(event.name, []).append(event)
    overrides = {name: {"sequence": [_result(event) for event in events]} for name, events in calls.items()}
    optional: dict[str, Any] = {
        "messages": messages and [*messages, {"role": "user", "content": case.input}],
        "policy": case.policy,
        "references": [reference.model_dump(exclude_none=True) for reference in case.context or ()],
        "context": case.metadata,
        "tools": [_tool(name, events) for name, events in calls.items()],
        "simulation": {"tool_overrides": overrides} if overrides else None,
    }
    given = {key: value for key, value in optional.items() if value}
    return (
        {"id": case.id} | ({} if messages else {"input": case.input}) | given | {"expected": {"rubrics": [ALL_RUBRICS]}}
    )


def _result(event: Event) -> dict[str, Any]:
    failed = event.status == "failure"
    output = (event.error or event.output) if failed else event.output
    text = text_or_json(output)
    return {"output": text, "is_error": True} if failed else {"output": text}


def _tool(name: str, events: list[Event]) -> dict[str, Any]:
    """A tool definition that is inferred from the arguments in its calls, since a recording has no definitions."""
    arguments = {key: value for event in events if isinstance(event.input, dict) for key, value in event.input.items()}
    properties = {key: _schema(value) for key, value in arguments.items()}
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}


def _schema(value: Any) -> dict[str, Any]:
    kind = next((name for python_type, name in _JSON_TYPES.items() if isinstance(value, python_type)), "string")
    return {"type": kind, "items": _schema(value[0] if value else "")} if kind == "array" else {"type": kind}
