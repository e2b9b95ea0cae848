"""Build the provider that some settings describe. SDKs load here, and only when chosen."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from causeval import redact
from causeval.errors import UsageError, missing_extra
from causeval.model.config import ProviderConfig
from causeval.project.dot_env import how_to_pass
from causeval.providers.base import Provider
from causeval.providers.client import Client
from causeval.providers.recordings import FixtureProvider, Recorder

OPENAI_URL = "https://api.openai.com/v1"
OLLAMA_URL = "http://127.0.0.1:11434/v1"
_KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}


def open_client(settings: ProviderConfig, root: Path, record: Path | None = None) -> Client:
    provider = connect(settings, root)
    return Client(provider, settings, recorder=Recorder(record, settings.type, provider.model) if record else None)


def connect(settings: ProviderConfig, root: Path) -> Provider:
    if settings.type == "fixture":
        return FixtureProvider(root / settings.recordings)
    if settings.type == "local":
        try:
            from causeval.providers.local import LocalProvider
        except ModuleNotFoundError:
            raise missing_extra("local", "The embedded model") from None
        return LocalProvider(settings, root)

    if not settings.model:
        raise UsageError(
            f"The {settings.type} provider needs a model. Pass --model or set CAUSEVAL_MODEL.", code="no-setting"
        )
    names_responses = urlsplit(_valid(settings.base_url or OLLAMA_URL)).path.rstrip("/").endswith("/responses")
    api = settings.api or ("responses" if names_responses else None)
    model, settings = settings.model, _with_auth_token(settings)
    address, key = _base_url(settings), _api_key(settings)
    settings = settings.model_copy(update={"base_url": address, "api": api})
    _check_headers(settings)
    if settings.type == "anthropic":
        try:
            from causeval.providers.anthropic_api import AnthropicProvider
        except ModuleNotFoundError:
            raise missing_extra("anthropic", "The anthropic provider") from None
        return AnthropicProvider(settings, model, key)
    from causeval.providers.openai_api import OpenAIProvider

    return OpenAIProvider(settings, model, key)


def _base_url(settings: ProviderConfig) -> str | None:
    if not settings.base_url:
        if settings.type == "compatible":
            raise UsageError(
                "The compatible provider needs --base-url, such as http://127.0.0.1:8080/v1.", code="no-setting"
            )
        if settings.type == "openai":
            return _valid(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
        return OLLAMA_URL if settings.type == "ollama" else None
    address, mark, query = settings.base_url.partition("?")
    address = address.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    if settings.type == "anthropic":
        return address.removesuffix("/v1")
    return (f"{address}/v1" if settings.type == "ollama" and not urlsplit(address).path else address) + mark + query


def _valid(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError(f'The base URL "{url}" is not valid. Write it like http://127.0.0.1:8080/v1.')
    return url


def _check_headers(settings: ProviderConfig) -> None:
    redact.remember(*settings.secrets)
    for name, value in settings.headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not re.fullmatch(
            r"[!-~](?:[ -~]*[!-~])?", value
        ):
            raise UsageError(
                f'The header "{name}" is empty, or has characters that a header cannot carry. Check `headers`.'
            )


def _with_auth_token(settings: ProviderConfig) -> ProviderConfig:
    """Gateways in front of Anthropic take a bearer token in place of a key."""
    token = os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
    if settings.type != "anthropic" or not token or settings.api_key or settings.api_key_env:
        return settings
    return settings.model_copy(update={"headers": {"authorization": f"Bearer {token}"} | settings.headers})


def _api_key(settings: ProviderConfig) -> str | None:
    variable = settings.api_key_env or _KEY_VARIABLES.get(settings.type, "CAUSEVAL_API_KEY")
    key = (settings.api_key or os.environ.get(variable, "")).strip()
    has_token = "authorization" in map(str.lower, settings.headers)
    if not key and (settings.api_key_env or (settings.type in _KEY_VARIABLES and not (settings.base_url or has_token))):
        raise UsageError(
            f"The {settings.type} provider needs an API key. Set {variable}.{how_to_pass(variable)}", code="no-key"
        )
    redact.remember(key)
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"The API key in {variable} has characters that no key has. Copy it again.")
    return key or None
