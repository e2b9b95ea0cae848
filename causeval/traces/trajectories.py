"""Agent trajectories: Vally's own, and ATIF. Both have a schema, so a wrong field is an error."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StrictBool

from causeval.model.base import FromYaml, Record
from causeval.project.validation import validate
from causeval.traces.conversation import Conversation, TraceToolCall, TraceTurn
from causeval.traces.entries import TraceEntry
from causeval.traces.loose_json import mapping, text_of

_ATIF_FAILURES = ("failure", "rejected", "denied", "timeout")

_Json = Annotated[Any, FromYaml]


class _CallData(Record):
    tool_name: str
    tool_call_id: str
    arguments: _Json = None


class _ResultData(Record):
    tool_name: str
    tool_call_id: str
    success: StrictBool
    result: _Json = None


class _Event(Record):
    agent_id: str | None = None
    tool_call: _CallData | None = Field(default=None, alias="tool_call")
    tool_result: _ResultData | None = Field(default=None, alias="tool_result")
    user_message: Any = Field(default=None, alias="user_message")
    assistant_message: Any = Field(default=None, alias="assistant_message")


def _data_by_type(event: Any) -> Any:
    return event | {str(event.get("type")): event.get("data") or {}} if isinstance(event, dict) else event


class _Environment(Record):
    mcp_servers: dict[str, Any] | None = None


class _Stimulus(Record):
    environment: _Environment | str | None = None


class _Trajectory(Record):
    id: Any = None
    stimulus: _Stimulus | None = None
    events: list[Annotated[_Event, BeforeValidator(_data_by_type)]]


def is_vally(data: Any) -> bool:
    return "events" in mapping(data)


def read_vally(entry: TraceEntry) -> Iterator[Conversation]:
    trajectory = validate(_Trajectory, entry.document, entry.raw, entry.at)
    environment = trajectory.stimulus and trajectory.stimulus.environment
    servers = list(environment.mcp_servers or ()) if isinstance(environment, _Environment) else []
    conversation = Conversation(source_id=trajectory.id, mcp_servers=servers)
    for event in trajectory.events:
        conversation.say("user", mapping(event.user_message).get("content"))
        conversation.say("assistant", mapping(event.assistant_message).get("content"))
        if call := event.tool_call:
            conversation.ask(
                TraceToolCall(call.tool_name, (event.agent_id, call.tool_name, call.tool_call_id), call.arguments)
            )
        if got := event.tool_result:
            key = event.agent_id, got.tool_name, got.tool_call_id
            conversation.answer(key, got.tool_name, got.result, not got.success)
    yield conversation


class _AtifCall(BaseModel):
    tool_call_id: str
    function_name: str
    arguments: _Json = None
    extra: dict[str, Any] | None = None

    @property
    def failed(self) -> bool:
        """ATIF has no status of its own, so Vally writes one under `extra`."""
        places = ((self.extra or {}).get("microsoft.vally"), self.extra)
        statuses = (place.get("tool_call_result") for place in places if isinstance(place, dict))
        return next(filter(None, statuses), None) in _ATIF_FAILURES


class _AtifResult(BaseModel):
    source_call_id: str | None = None
    content: _Json = None


class _Observation(BaseModel):
    results: list[_AtifResult] = Field(default_factory=list)


class _Step(BaseModel):
    source: Any = None
    message: Any = None
    tool_calls: list[_AtifCall] | None = None
    observation: _Observation | None = None


class _Atif(BaseModel):
    session_id: Any = None
    steps: list[_Step]
    subagent_trajectories: list["_Atif"] | None = None


def is_atif(data: Any) -> bool:
    return str(mapping(data).get("schema_version")).upper().startswith("ATIF") and data.get("type") != "meta"


def read_atif(entry: TraceEntry) -> Iterator[Conversation]:
    return _with_subagents(validate(_Atif, entry.document, entry.raw, entry.at))


def _with_subagents(trajectory: _Atif) -> Iterator[Conversation]:
    conversation = Conversation(source_id=trajectory.session_id, mcp_servers=[])
    for number, step in enumerate(trajectory.steps):
        conversation.say(step.source if step.source in ("system", "user") else "assistant", step.message)
        for call in step.tool_calls or ():
            asked = TraceToolCall(
                call.function_name, call.tool_call_id, call.arguments, failed=call.failed, asked_at=number
            )
            conversation.ask(asked)
        results = (step.observation or _Observation()).results
        named = {result.source_call_id for result in results}
        # A result that names no call answers the next of the step's calls that no result names.
        others = (call.tool_call_id for call in step.tool_calls or () if call.tool_call_id not in named)
        for result in results:
            if call_id := result.source_call_id or next(others, None):
                conversation.answer(call_id, None, result.content)
            elif text := text_of(result.content):
                conversation.turns.append(TraceTurn("tool", text))
    yield conversation
    for subagent in trajectory.subagent_trajectories or ():
        yield from _with_subagents(subagent)
