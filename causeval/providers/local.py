"""The embedded model: llama.cpp inside this process."""

import logging
import secrets
import threading
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import xllamacpp

from causeval.errors import Fault, UsageError
from causeval.model.config import ProviderConfig
from causeval.providers.apis.chat import CHAT
from causeval.providers.apis.reading import read_body
from causeval.providers.base import Reply, Request
from causeval.providers.chat_format import request_body
from causeval.providers.local_weights import chat_template, gguf_file
from causeval.providers.text_tools import in_text, signatures, with_calls
from causeval.redact import excerpt

log = logging.getLogger("causeval")

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_DEFAULTS: dict[str, Any] = {"temperature": 0, "max_tokens": 512}
# Reasoning would use up the tokens before the answer starts.
_NO_THINKING: dict[str, Any] = {"enable_thinking": False}
_CONTEXT_TOKENS = 8192
# One request at a time: on a CPU, batching gains nothing and makes greedy answers vary.
_engine_lock = threading.Lock()


class LocalProvider:
    def __init__(self, settings: ProviderConfig, root: Path) -> None:
        self.model = settings.model or DEFAULT_MODEL
        self._settings = settings
        self._root = root

    def send(self, request: Request) -> Reply:
        with _engine_lock:
            engine = _load(self.model, self._root)
            if isinstance(engine, UsageError):
                raise engine
            template = _template(self.model, self._root) if request.tools else ""
            # llama.cpp learns how a model writes calls from how its template writes earlier ones.
            as_text = bool(request.tools) and "tool_calls" not in template
            # SmolLM3 often denies having tools unless its own chat template lists them.
            offered = {"xml_tools": signatures(request)} if as_text and "xml_tools" in template else {}
            body = _DEFAULTS | {"chat_template_kwargs": _NO_THINKING | offered}
            body |= request_body(self._settings, in_text(request, offer=not offered) if as_text else request)
            try:
                answer = engine.handle_chat_completions(body)
            except RuntimeError as error:
                answer = {"error": error}
        if "choices" not in answer:
            raise Fault("local-error", f"the embedded model failed: {excerpt(str(answer.get('error', answer)))}")
        return with_calls(read_body(CHAT, answer)) if as_text else read_body(CHAT, answer)


@cache
def _template(model: str, root: Path) -> str:
    return chat_template(gguf_file(model, root))


@cache
def _load(model: str, root: Path) -> Any:
    """The engine, or the error of loading it. Errors are returned so that they are cached, and no thread retries."""
    params = xllamacpp.CommonParams()
    try:
        params.model.path = str(gguf_file(model, root))
    except UsageError as error:
        return error
    log.info("Loading %s", model)
    params.n_ctx = _CONTEXT_TOKENS
    params.n_parallel = 1
    params.verbosity = 0
    threads = max(psutil.cpu_count(logical=False) or 1, min(psutil.cpu_count() or 1, 4))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    # The engine always opens a loopback port. We call the engine directly, so a random key locks that port.
    params.api_keys = [secrets.token_hex()]
    try:
        return xllamacpp.Server(params)
    except RuntimeError as error:
        return UsageError(f"llama.cpp cannot load {params.model.path}: {error}. Delete or replace the file.")
