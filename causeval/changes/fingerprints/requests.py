"""Hash what a test sent to a model. This shows changes that are in no file, such as a model named by a variable."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import PurePath

from causeval.files import short_digest
from causeval.model.rules import Rule, normalise
from causeval.model.snapshot import Fingerprint
from causeval.providers.apis.base import ModelRequest
from causeval.redact import redact
from causeval.relay.calls import Call

_NO_MODEL = "none"
# These keys are not hashed as settings. Some hold the conversation, which depends on the model's replies. The model is
# hashed separately, and the rest do not affect its answers.
_NOT_SETTINGS = frozenset(
    """messages input contents system instructions systemInstruction system_instruction previous_response_id
    conversation cachedContent container user metadata store stream stream_options prompt_cache_key safety_identifier
    model""".split()
)


def portable_model(name: str) -> str:
    """The model's name without this machine's folders: a model that is a file is named by the file's name alone."""
    path = PurePath(name)
    return redact(path.name if path.is_absolute() else name)


def models_in(calls: Sequence[Call]) -> frozenset[str]:
    return frozenset(portable_model(call.request.model) for call in calls)


def calls_another_model(
    known: Collection[str], called: Collection[str], before: Mapping[str, Fingerprint], after: Mapping[str, Fingerprint]
) -> bool:
    """Whether the suite has switched to another model.

    A different set of models is not enough: a new or edited test may bring its own, and a judge may be called only now
    and then.
    """
    pairs = ((then, after[eval_id]) for eval_id, then in before.items() if eval_id in after)
    has_moved = [
        then.requests.partition("-")[0] != now.requests.partition("-")[0]
        for then, now in pairs
        if then.requests and now.requests and then.definition == now.definition
        if not (then.requests.startswith(_NO_MODEL) or now.requests.startswith(_NO_MODEL))
    ]
    is_one_replaced = bool(set(known).difference(called) and set(called).difference(known))
    # When most tests have changed their model, the suite has moved to one that it already called, such as its judge.
    return is_one_replaced or 2 * sum(has_moved) > len(has_moved)


def without_opening(requests: str | None) -> str | None:
    """The hashes of the model and the settings only, since the opening messages may hold the time of day."""
    return requests and requests.rpartition("-")[0]


class RequestHasher:
    def __init__(self, rules: Sequence[Rule], shared: Sequence[Call], untracked: Mapping[str, str]) -> None:
        """Any test may depend on the `shared` calls, and on the files whose hashes are in `untracked`."""
        self._quotes = {normalise(rule.quote) for rule in rules} - {""}
        self._holds_rule = cache(self._has_a_quote)
        self._shared = {self._settings(call.request) for call in shared}
        self._untracked = untracked

    def hash(self, calls: Sequence[Call]) -> str:
        """Hash a test's calls.

        Only the first request's messages count, since later ones depend on the model's replies.
        """
        model = short_digest(portable_model(calls[0].request.model)) if calls else _NO_MODEL
        settings = short_digest(sorted(self._shared.union(self._settings(call.request) for call in calls)))
        opening = calls[0].request.of_kind("user", "assistant", "tool-result") if calls else []
        texts = [self._without_prompts(text.text) for text in opening]
        return f"{model}-{settings}-{short_digest(texts, self._untracked)}"

    def _settings(self, request: ModelRequest) -> str:
        body = {key: value for key, value in request.body.items() if key not in _NOT_SETTINGS}
        return short_digest(portable_model(request.model), self._without_prompts(body))

    def _without_prompts(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self._without_prompts(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self._without_prompts, value))
        return "" if isinstance(value, str) and self._holds_rule(value) else value

    def _has_a_quote(self, text: str) -> bool:
        words = normalise(text)
        return any(quote in words for quote in self._quotes)
