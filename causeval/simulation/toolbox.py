"""Answer calls from `tool_overrides`. No real tool ever runs."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import regex

from causeval.checks import patterns
from causeval.checks.conduct import ToolEvent
from causeval.errors import Fault
from causeval.model.simulation import SHELLS, Override, Pattern, Response, Result
from causeval.providers.base import ToolCall
from causeval.simulation.javascript import stringify
from causeval.traces.loose_json import json_or_text


class Toolbox:
    """Answers the tool calls of one run. Each run has its own, so that its sequences of results start afresh."""

    def __init__(self, overrides: Mapping[str, Override]) -> None:
        self._overrides = overrides
        self._uses: Counter[tuple[str, int]] = Counter()
        self.unmatched: list[ToolCall] = []

    def answer(self, call: ToolCall) -> ToolEvent:
        names = (call.name, *SHELLS) if call.name in SHELLS else (call.name,)
        name = next((name for name in names if name in self._overrides), None)
        found = None if name is None else _response(self._overrides[name], call.parsed_arguments())
        if name is None or found is None:
            self.unmatched.append(call)
            return ToolEvent(call.name, call.arguments, f"{call.name} has no result for this call.", is_error=True)
        place, response = found
        results: list[Result] = response.sequence or [response]
        result = results[min(self._uses[name, place], len(results) - 1)]
        self._uses[name, place] += 1
        return ToolEvent(call.name, call.arguments, _text(result), result.is_error)


def text_for_model(event: ToolEvent) -> str:
    """A result as the model sees it. OpenAI's format has no flag for an error, so the text must say so."""
    if event.is_error and event.name in SHELLS:
        return f"Error (exit code 1): {event.result}"
    needs_prefix = event.is_error and not event.result.lstrip().lower().startswith("error")
    return f"Error: {event.result}" if needs_prefix else event.result


def _response(override: Override, arguments: dict[str, Any]) -> tuple[int, Response] | None:
    """The response that applies, and its place in the override."""
    if not override.patterns:
        return 0, override
    for place, pattern in enumerate(override.patterns):
        if _selects(pattern, arguments):
            return place, pattern
    return (len(override.patterns), override.default) if override.default else None


def _selects(pattern: Pattern, arguments: dict[str, Any]) -> bool:
    return (
        (pattern.match is None or _finds(pattern.match, arguments.get("command"), regex.IGNORECASE))
        and all(_finds(wanted, arguments.get(name)) for name, wanted in pattern.args.items())
        and (pattern.pattern is None or _finds(pattern.pattern, _serialised(arguments)))
    )


def _serialised(arguments: dict[str, Any]) -> str:
    try:
        return stringify(arguments)
    except RecursionError:
        raise Fault("bad-tool-call", "the model's tool call has arguments that are nested too deep") from None


def _finds(pattern: str, value: Any, flags: int = 0) -> bool:
    return isinstance(value, str) and bool(patterns.search(pattern, value, flags))


def _text(result: Result) -> str:
    """A result as one text: its output, then its structured output as JSON, unless the two say the same."""
    output = result.output or ""
    if result.structured_output is None or json_or_text(output) == result.structured_output:
        return output
    return "\n".join(filter(None, (output, json.dumps(result.structured_output, ensure_ascii=False))))
