"""The one way to ask a model for structured output."""

import json
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from causeval.cache import Cache
from causeval.errors import Fault
from causeval.files import digest
from causeval.providers.base import Meter, Request
from causeval.providers.client import Client
from causeval.redact import excerpt

_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)


class Answer(BaseModel):
    """A shape to ask for. Give no field a default: providers' strict modes require them all."""

    model_config = ConfigDict(json_schema_extra={"additionalProperties": False}, defer_build=True)


A = TypeVar("A", bound=Answer)
Example = tuple[object, Answer]
"""A sample input and its answer. They are sent as earlier turns, which guide a small model better than a description.
"""


class Asker:
    """Questions to one model, with answers cached by the whole request."""

    def __init__(self, client: Client, cache: Cache, role: str) -> None:
        self.client = client
        self._cache = cache
        self._role = role
        self._takes_schema = True

    def ask(
        self, shape: type[A], instructions: str, material: object, meter: Meter, examples: Sequence[Example] = ()
    ) -> A:
        """Ask for an answer in the given shape. `material` is sent as JSON, to keep it apart from our instructions."""
        schema = shape.model_json_schema()
        # Some servers ignore the schema in the request, so the prompt states it too.
        system = f"{instructions}\n\nReply with one JSON object that fits this schema:\n{json.dumps(schema)}"
        messages = [{"role": "system", "content": system}]
        for asked, answer in examples:
            messages += [_asking(asked), {"role": "assistant", "content": json.dumps(answer.model_dump())}]
        messages.append(_asking(material))

        def fresh() -> Any:
            return self._ask(shape, messages, schema, meter).model_dump(mode="json")

        # A recording has to hold every request, so it cannot rest on an earlier run's cache.
        key = digest(self.client.identity, messages, id(self) if self.client.recorder else None)
        try:
            return shape.model_validate(self._cache.get_or_compute(key, fresh))
        except ValidationError:
            return shape.model_validate(fresh())
        except Fault as fault:
            raise Fault(fault.code, f"{self._role}: {fault}", fault.fatal) from None

    def _ask(self, shape: type[A], messages: list[dict[str, Any]], schema: dict[str, Any], meter: Meter) -> A:
        with_schema = self._takes_schema
        try:
            reply = self.client.complete(Request(messages, schema=schema if with_schema else None), meter)
        except Fault as fault:
            if not (with_schema and fault.code == "schema-refused"):
                raise
            self._takes_schema = False
            return self._ask(shape, messages, schema, meter)
        if reply.truncated:
            raise Fault("truncated", "its reply was cut off by the token limit. Raise its maxTokens.")
        return parse_answer(shape, reply.text)


def _asking(material: object) -> dict[str, str]:
    return {"role": "user", "content": json.dumps(material, ensure_ascii=False, indent=1)}


def parse_answer(shape: type[A], text: str) -> A:
    """Parse the reply as it is, or else without a code fence or words around it. The JSON itself is never repaired."""
    fences = _FENCED.findall(text)
    for candidate in (text, fences[0] if len(fences) == 1 else "", text[text.find("{") : text.rfind("}") + 1]):
        try:
            return shape.model_validate_json(candidate, strict=True)
        except ValidationError:
            continue
    raise Fault("unparseable", f"its reply is unparseable, not the JSON that was asked for: {excerpt(text)}")
