"""Answer a call in whichever API it came, fully enough for the providers' own SDKs."""

import json
import re

from causeval.providers.apis.reading import APIS
from tests.support.model_server import Raw

_USAGE = {"input_tokens": 20, "output_tokens": 5, "total_tokens": 25}
_DETAILS = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}


def texts_of(call, *kinds):
    api = next(api for api in APIS if re.search(api.path, call.path.partition("?")[0]))
    return "\n".join(text.text for text in api.texts(call.body) if text.kind in kinds)


def in_its_api(call, text):
    head = {"id": "one", "model": call.body.get("model", "scripted")}
    if "/responses" in call.path:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": [part]}
        state = {"object": "response", "created_at": 1, "status": "completed"}
        return Raw(body=head | state | {"output": [item], "usage": _USAGE | _DETAILS})
    if "/messages" in call.path:
        message = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]}
        return Raw(body=head | message | {"stop_reason": "end_turn", "usage": _USAGE})
    if "enerateContent" in call.path:
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
        return Raw(
            body={"candidates": [candidate], "usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 5}}
        )
    head |= {"created": 1, "usage": {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}}
    message, choice = {"role": "assistant", "content": text}, {"index": 0, "finish_reason": "stop"}
    if not call.body.get("stream"):
        return Raw(body=head | {"object": "chat.completion", "choices": [choice | {"message": message}]})
    chunk = head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return Raw(body=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", headers={"content-type": "text/event-stream"})
