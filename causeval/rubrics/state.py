"""Build what a judge is shown of a case, cut down to the judge's input limit. TypeSafe's API calls this the state.

Labels and metadata are never part of it.
"""

from typing import Any

from causeval.model.rubric_cases import RubricCase
from causeval.model.rubric_settings import DigestSettings
from causeval.text import compact_json

JudgedState = dict[str, Any]

_MIN_CONVERSATION = 2000
_WORTH_CUTTING = 500
_MIN_KEPT = 200
_MARKER_ROOM = 80
_MAX_CUTS = 20
_CUT_ORDER = ("reference_material", "assistant_response", "user_input", "policy", "tool_events", "conversation")


def judged_state(case: RubricCase, limit: DigestSettings | None) -> tuple[JudgedState, dict[str, Any] | None]:
    """The state, and a record of what was left out of it, if anything was."""
    data = case.model_dump(exclude={"metadata", "expected"}, exclude_none=True)
    # The fields that cases share come first, for servers that cache a prefix.
    fields = {
        "policy": data.get("policy") or None,
        "reference_material": data.get("context") or None,
        "conversation": data.get("messages") or None,
        "tool_events": data.get("toolEvents"),
        "user_input": case.input,
        "assistant_response": case.output,
    }
    state = {key: value for key, value in fields.items() if value is not None}
    if limit is None or (size := len(compact_json(state))) <= limit.max_chars:
        return state, None
    omitted, truncated = _drop_middle_turns(state, limit), _cut_long_texts(state, limit.max_chars)
    sizes = {"originalChars": size, "finalChars": len(compact_json(state))}
    return state, {"applied": True, **sizes, "omittedMessageIds": omitted, "truncated": truncated}


def _drop_middle_turns(state: JudgedState, limit: DigestSettings) -> list[str]:
    turns = state.get("conversation", [])
    marker = {"id": "jeval-digest", "role": "system", "content": "[{} messages are left out here]"}
    room = max(_MIN_CONVERSATION, limit.max_chars - len(compact_json(state | {"conversation": [marker]})))
    sizes = [len(compact_json(turn)) + 1 for turn in turns]
    if len(turns) <= 2 or sum(sizes) <= room:
        return []
    head = _how_many_fit(sizes, room * limit.head_share)
    tail = len(turns) - _how_many_fit(sizes[head:][::-1], room - sum(sizes[:head]))
    marker["content"] = marker["content"].format(tail - head)
    state["conversation"] = [*turns[:head], marker, *turns[tail:]]
    return [turn["id"] for turn in turns[head:tail]]


def _how_many_fit(sizes: list[int], room: float) -> int:
    for count, size in enumerate(sizes):
        room -= size
        if room < 0:
            return count
    return len(sizes)


def _cut_long_texts(state: JudgedState, max_chars: int) -> list[dict[str, Any]]:
    texts = [
        place
        for field in _CUT_ORDER
        if field in state
        for place in sorted(_long_texts(state, field, field), key=lambda place: -len(place[0][place[1]]))
    ]
    cuts = []
    for holder, key, path in texts[:_MAX_CUTS]:
        excess = len(compact_json(state)) - max_chars
        if excess <= 0:
            break
        text = holder[key]
        kept = max(_MIN_KEPT, len(text) - excess - _MARKER_ROOM)
        holder[key] = f"{text[:kept]} [{len(text) - kept} characters are left out here]"
        cuts.append({"field": path, "removedChars": len(text) - kept})
    return cuts


def _long_texts(holder: Any, key: Any, path: str) -> list[tuple[Any, Any, str]]:
    value = holder[key]
    if isinstance(value, str):
        return [(holder, key, path)] if len(value) > _WORTH_CUTTING else []
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for inner in keys for place in _long_texts(value, inner, f"{path}.{inner}")]
