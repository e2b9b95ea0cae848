"""Turn recorded calls into a `simulation` block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from causeval.model.simulation import SHELLS
from causeval.project.yaml_output import dump_yaml
from causeval.redact import MASK, excerpt, redact, redact_data
from causeval.simulation.javascript import stringify
from causeval.text import escaped
from causeval.traces.conversation import Conversation, TraceToolCall
from causeval.traces.loose_json import json_or_text, mapping, mappings

_Results = list[dict[str, Any]]


@dataclass
class ToolRecorder:
    servers: Sequence[str] = ()
    all_tools: bool = False
    sequences: bool = False
    warnings: list[str] = field(default_factory=list)

    def block(self, conversations: Sequence[Conversation]) -> str:
        runs: dict[tuple[str, str], list[_Results]] = {}
        for conversation in conversations:
            self.warnings += _unpaired(conversation)
            own: dict[tuple[str, str], _Results] = {}
            for call, result in self._kept(conversation):
                tool = "shell" if call.name in SHELLS else call.name
                own.setdefault((tool, redact(_arguments(call))), []).append(redact_data(result))
            for key, results in own.items():
                runs.setdefault(key, []).append(results)
        overrides: dict[str, Any] = {}
        for (tool, arguments), recorded in runs.items():
            # A secret among the arguments is masked, and the mask matches any text.
            pattern = "^" + escaped(arguments).replace(escaped(MASK), ".+") + "$"
            entry = {"pattern": pattern} | self._response(f"{tool} with {excerpt(arguments, 80)}", recorded)
            overrides.setdefault(redact(tool), {"patterns": []})["patterns"].append(entry)
        if not overrides:
            self.warnings.append("No call was recorded, so there are no overrides.")
        text = dump_yaml({"simulation": {"tool_overrides": overrides}}, uses_blocks=True)
        if MASK in text or any(MASK in arguments for _, arguments in runs):
            self.warnings.append("Text that looks like a secret was masked.")
        self.warnings = list(dict.fromkeys(self.warnings))
        return text

    def _kept(self, conversation: Conversation) -> Iterator[tuple[TraceToolCall, dict[str, Any]]]:
        prefixes = tuple(f"{server}-" for server in (*(conversation.mcp_servers or ()), *self.servers))
        for call in conversation.answered:
            is_wanted = self.all_tools or conversation.mcp_servers is None or call.name.startswith(prefixes)
            if not (is_wanted or call.is_failure or call.name in SHELLS):
                self.warnings.append(
                    f"Successful calls to {call.name} were omitted: it is no shell, and no tool of a known "
                    "MCP server. Add --all-tools, or name its server with --mcp-server."
                )
                continue
            result: dict[str, Any] = {"output": _output(call)}
            if is_wanted and isinstance(structured := mapping(call.raw_output).get("structuredContent"), dict):
                result["structured_output"] = structured
            yield call, result | ({"is_error": True} if call.is_failure else {})

    def _response(self, call: str, runs: list[_Results]) -> dict[str, Any]:
        kept = max(runs, key=len).copy() if self.sequences else runs[0][:1]
        while len(kept) > 1 and kept[-1] == kept[-2]:
            kept.pop()
        if any(result != kept[min(place, len(kept) - 1)] for run in runs for place, result in enumerate(run)):
            advice = "The longest run was kept." if self.sequences else "The first was kept; --sequences keeps each."
            self.warnings.append(f"{call} returned different results. {advice}")
        return kept[0] if len(kept) == 1 else {"sequence": kept}


def _unpaired(conversation: Conversation) -> Iterator[str]:
    for turn in conversation.turns:
        if turn.role == "tool" and turn.call is None:
            yield f"A result of {turn.name or 'a tool'} follows no call, and was left out."
    for call in conversation.waiting:
        yield f"A call to {call.name} has no result, and was left out."


def _arguments(call: TraceToolCall) -> str:
    """The arguments in the form that patterns are matched against."""
    return stringify(mapping(json_or_text(call.raw_input)))


def _output(call: TraceToolCall) -> str:
    """The text of a result, taken as Vally takes it."""
    result = call.raw_output
    content = result.get("content") if isinstance(result, dict) else result
    if result is None or isinstance(content, str):
        return content or call.error or ""
    blocks = [block for block in mappings(content) if block.get("type") == "text"]
    texts = [block["text"] for block in blocks if isinstance(block.get("text"), str)]
    return "".join(texts) if texts else stringify(result)
