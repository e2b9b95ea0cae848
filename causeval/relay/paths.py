"""Which paths are model calls. The hooks get these patterns too, so they must also be valid in JavaScript."""

import re
from urllib.parse import urlsplit

from causeval.providers.apis.reading import APIS

READABLE = f"(?:{'|'.join(api.path for api in APIS)})/?$"
# Cohere's API, plain completions and live audio.
UNREADABLE = "(?:/invoke-with-bidirectional-stream|BidiGenerateContent|/v[12][a-z]*/(?:chat|completions?|realtime))/?$"
# Any other path could be an application's own, and counts only when the body names a model.
CERTAIN = "/chat/completions|enerateContent|awPredict|/model/.+/(?:converse|invoke)|/v1/responses"

# Endpoints that are certainly a model's, which the fence lets any run call. It is matched against host:port/path.
SURELY_A_MODEL = (
    f"{CERTAIN}|anthropic[^/]*/v1/messages$|googleapis.com:443/.*/interactions$|:11434/api/(?:chat|generate|embed)$"
    "|/v1[a-z]*/(?:.+/)?(?:embeddings|moderations|count_tokens)$|/deployments/[^/]+/embeddings$"
    "|:(?:countTokens|embedContent|batchEmbedContents)$"
)


def is_model_path(url: str) -> bool:
    return bool(re.search(f"{READABLE}|{UNREADABLE}", urlsplit(url).path))


def is_model_call(url: str, body: bytes) -> bool:
    return is_model_path(url) and (b'"model"' in body or bool(re.search(CERTAIN, urlsplit(url).path)))
