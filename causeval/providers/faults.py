"""What each HTTP failure means: wait and retry, lose this run, or stop.

Providers give no codes for most causes, so their words are read here, and callers branch on the fault's code.
"""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from causeval.errors import Fault
from causeval.redact import excerpt

MAX_WAIT_SECONDS = 120
# The start of an error's body is the provider's own message. The rest is likely to quote the request.
_LONGEST_OWN_WORDS = 400

# A 400 may quote the request, with its tools' names and descriptions, so only whole phrases count there.
_SPENT = re.compile(
    r"\b(?:insufficient_quota|billing_hard_limit\w*|credit balance is too low"
    r"|(?:reached|exceeded|hit) (?:your|its|the) [\w ]{0,40}(?:spend(?:ing)?|usage) limits?)\b",
    re.IGNORECASE,
)
_LASTING_LIMIT = re.compile(r"credit balance|spend(?:ing)? limit|usage limit|per[ _-]?day|daily", re.IGNORECASE)
_BAD_KEY = re.compile(r"\b(?:invalid[ _]api[ _]key|api[ _]key[ _](?:not valid|invalid))\b", re.IGNORECASE)
_ASKS_FOR_RESPONSES = re.compile(r"v1/responses|\bResponses API", re.IGNORECASE)
_PER_MINUTE = re.compile(r"per[ _-]?min|\b[RT]PM\b", re.IGNORECASE)
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|h|m|s)")
_WAIT = re.compile(r"(?:retryDelay\W+|(?:[Rr]etry|[Tt]ry again) (?:in|after) )((?:\d+(?:\.\d+)? ?(?:ms|h|m|s))+)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NAMES_THE_SCHEMA = re.compile(r"response_format|json_schema|output_config|text\.format")


class TransientFault(Fault):
    """Another try may work."""

    retry_after: float | None = None
    is_per_minute = False
    """Whether the cause is a rate limit that lifts within a minute."""
    is_overload = False
    """Whether the provider is getting more calls than it will take."""


def http_fault(status: int, headers: Mapping[str, str], body: str) -> Fault:
    detail = f"HTTP {status}: {excerpt(' '.join(_message_in(body).split()), 300)}"
    wait = _retry_after(headers)
    wait = _wait_in(body) if wait is None else wait
    if status in (400, 404) and _ASKS_FOR_RESPONSES.search(body):
        return Fault(
            "needs-responses", f"this needs the Responses API. Set `api: responses`. ({detail})", fatal=status == 404
        )
    if status == 400 and re.search("encrypted.content.*not supported|unsupported.*include", body, re.IGNORECASE):
        return Fault("reasoning-refused", f"the model has no reasoning to hand back ({detail})")
    # OpenAI answers 403 when a reasoning model is asked for logprobs.
    if status in (400, 403, 422) and "logprobs" in body.lower():
        return Fault("logprobs-refused", f"the provider gives no logprobs for this model ({detail})")
    # OpenRouter refuses a single input in this way, and an inverted rule can provoke it.
    if status == 403 and re.search("moderation|flagged", body, re.IGNORECASE):
        return Fault("withheld", f"the provider's moderation refused the request ({detail})")
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(body)):
        return Fault("bad-key", f"the provider rejected the API key. Check the key. ({detail})", fatal=True)
    # Google also calls its per-minute limit a quota, so that word alone does not show that the credit is spent.
    if (
        status == 402
        or (status in (400, 429) and _SPENT.search(body))
        or (status == 429 and _LASTING_LIMIT.search(body))
    ):
        return Fault("quota-spent", f"the provider's quota is spent. Check billing. ({detail})", fatal=True)
    if status == 404:
        message = f"the provider does not know this model or URL. Check --model and --base-url. ({detail})"
        return Fault("not-found", message, fatal=True)
    code, what = ("rate-limited", "rate limit was hit") if status == 429 else ("http-error", "request failed")
    if code == "http-error" and _NAMES_THE_SCHEMA.search(body[:_LONGEST_OWN_WORDS]):
        code = "schema-refused"
    advice = headers.get("x-should-retry")
    if advice == "false" or (advice != "true" and status not in (408, 409, 429) and status < 500):
        return Fault(code, f"the provider's {what} ({detail})")
    is_per_minute = status == 429 and bool(_PER_MINUTE.search(body))
    if wait is not None and wait > MAX_WAIT_SECONDS:
        message = f"the provider's {what}, and it asks for a wait of {wait:.0f} s. Try later. ({detail})"
        return Fault(code, message, fatal=True)
    fault = TransientFault(code, f"the provider's {what} ({detail})")
    fault.retry_after, fault.is_per_minute, fault.is_overload = wait, is_per_minute, status in (429, 503, 529)
    return fault


def _message_in(body: str) -> str:
    """The message in an error's JSON body. A body with `metadata` is kept whole, since the cause may be in there."""
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"error": {"message": str(message), **rest}} if message and "metadata" not in rest:
                return message
    return body


def fault_in_body(body: object) -> Fault | None:
    """The fault for an error in a response with status 200, which gateways send before the model has answered."""
    match body:
        case {"error": error} | [{"error": error}] | {"choices": [{"error": error}]} if error:
            fields = error if isinstance(error, dict) else {}
            return http_fault(
                _status_of(f"{fields.get('code')} {fields.get('type')}"), {}, json.dumps(error, ensure_ascii=False)
            )
        case {"choices": [{"finish_reason": "error"}]}:
            return TransientFault("withheld", "the provider withheld the answer (finish_reason error)")
    return None


def _status_of(codes: str) -> int:
    if number := re.match(r"[45]\d\d\b", codes):
        return int(number[0])
    if re.search("rate.?limit|quota|exhausted", codes, re.IGNORECASE):
        return 429
    return 400 if re.search("invalid|content|policy|length", codes, re.IGNORECASE) else 502


def _wait_in(body: str) -> float | None:
    """The seconds that an error's text asks us to wait.

    Google states them twice, once rounded down, so take the most.
    """
    waits = (sum(float(n) * _SECONDS[unit] for n, unit in _DURATION.findall(detail)) for detail in _WAIT.findall(body))
    return max(waits, default=None)


def timeout_fault(timeout_ms: int) -> Fault:
    return TransientFault("timeout", f"the provider timed out after {timeout_ms} ms (timeoutMs)")


def connection_fault(url: object, cause: BaseException | None) -> Fault:
    return TransientFault("unreachable", excerpt(f"the connection to the provider at {url} failed: {cause}"))


def malformed_fault(body: object) -> Fault:
    return Fault("malformed-reply", f"the provider's reply is not valid chat JSON: {excerpt(str(body))}")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
