"""The steps as a judge or an agent reads them: redacted, shortened, and the same for the same behaviour."""

from collections.abc import Mapping, Sequence
from typing import Any

from causeval.redact import redact, redact_data
from causeval.scenarios.results import StepResult

MAX_STREAM_CHARACTERS = 20_000


def clipped(text: str) -> str:
    """Redact first: a secret that is cut in two is no longer recognised."""
    text, half = redact(text), MAX_STREAM_CHARACTERS // 2
    if len(text) <= MAX_STREAM_CHARACTERS:
        return text
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def observed(step: StepResult) -> dict[str, Any]:
    streams = {"body" if step.http else "stdout": clipped(step.stdout), "stderr": clipped(step.stderr)}
    seen = {"exitCode": step.exit_code, "status": step.status, **streams, "error": step.error}
    return {key: value for key, value in seen.items() if value not in (None, "")}


def transcript(steps: Sequence[StepResult], places: Mapping[str, str]) -> list[dict[str, Any]]:
    """The steps without times or temporary paths, so that the same outputs get their verdict from the cache."""

    def with_placeholders(text: str) -> str:
        for name in ("promptPath", "workdir", "target"):
            text = text.replace(places[name], f"${{{name}}}") if name in places else text
        return text

    entries = []
    for step in steps:
        action = {"http": step.http} if step.http else {"run": with_placeholders(step.run or "")}
        steady = step.model_copy(
            update={"stdout": with_placeholders(step.stdout), "stderr": with_placeholders(step.stderr)}
        )
        entries.append(redact_data({"step": step.name, **action, "result": observed(steady)}))
    return entries


def as_text(steps: Sequence[StepResult], places: Mapping[str, str]) -> str:
    lines = []
    for step, entry in zip(steps, transcript(steps, places), strict=True):
        result = entry["result"]
        lines.append(redact(step.action) if step.http else f"$ {entry['run'].strip()}")
        lines += [result[key].rstrip("\n") for key in ("stdout", "body", "stderr", "error") if key in result]
        if step.exit_code or step.status:
            lines.append(f"[status {step.status}]" if step.http else f"[exit code {step.exit_code}]")
    return "\n".join(lines)
