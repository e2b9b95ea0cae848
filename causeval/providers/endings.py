"""What a reply's stop reason means. Gateways pass on other providers' reasons, so one list serves every API."""

from causeval.providers.error_text import is_provider_error

PAUSED = "paused"
"""The fault code of a turn that the provider paused. It is harmless if the application continues the turn."""

# Providers keep adding reasons, so a reason in none of these lists never counts as a whole answer.
_WHOLE = (
    *("stop", "stop_sequence", "stop_criteria_met", "end_turn", "end", "eos", "eos_token", "endoftext"),
    *("complete", "completed", "finish", "finished"),
    *("tool_call", "tool_calls", "tool_use", "function_call", "requires_action"),
)
_CUT_OFF = ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_HANDED_BACK = ("pause_turn", "compaction", "continuation", "steered")
_QUEUED = ("queued", "in_progress")


def is_cut_off(reason: object) -> bool:
    return _word(reason) in (*_CUT_OFF, *_HANDED_BACK)


def is_paused(reason: object) -> bool:
    """Whether the provider has handed the turn back, for the application to have it continued."""
    return _word(reason) in _HANDED_BACK


def is_queued(reason: object) -> bool:
    return _word(reason) in _QUEUED


def why_withheld(field: str, reason: object, text: str) -> str | None:
    """Why this is not the model's own, whole answer. `field` is the provider's name for the reason."""
    if not reason:
        return f"no {field}, so the reply may have been broken off"
    if _word(reason) not in _WHOLE and not is_cut_off(reason):
        return f"{field} {str(reason).lower()}"
    return f"an error came in its place: {text}" if is_provider_error(text) else None


def _word(reason: object) -> str:
    return str(reason).lower().replace("-", "_")
