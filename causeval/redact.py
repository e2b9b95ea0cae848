"""Keep known keys and secret-shaped text out of everything that is stored or printed."""

import base64
import json
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from causeval.text import map_texts

MASK = "[REDACTED]"

# Masking a shorter value, such as the dummy key "ollama", would blank out ordinary words. So a shorter one is masked
# only if it mixes letters and digits.
_MIN_KNOWN_LENGTH = 8
_SHORT_SECRET = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{6,}")
# A value shorter than this could be part of a longer word, so it is masked only where it stands alone.
_MIN_LENGTH_INSIDE_WORDS = 12
# Names are matched in snake_case.
_SECRET_NAME = re.compile(
    r"""(?:^|_) (?: (?:api|access|secret|private)?key | token | secret | [a-z]*passw(?:or)?d | pass(?:phrase)?
        | (?<=_)pwd | pat | credentials? | auth(?:orization)? | cookie | sig(?:nature)? | salt )
    (?:_(?:\d+|base|value|prod|live|dev|test))? $""",
    re.VERBOSE,
)
_ORDINARY_NAME = re.compile(
    r"""(?:^|_) (?: (?:cache|sort|partition|primary|prompt|routing|idempotency|websocket)_key
        | model | deployment | engine | version | region | host | name | path | dir | file | type
        | agent | accept | beta | referer | origin | title
        | trace(?:parent|state)? | baggage | (?:request|trace|span|correlation|invocation)_id )$
    | ^x_stainless_ | ^x_goog_api_client$""",
    re.VERBOSE,
)
# Text that looks random. A model's name, such as Llama-3.1-8B or gpt4all, is too short to match.
_RANDOM = re.compile(
    r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{12}|(?=[A-Za-z\d]{8})(?:[A-Za-z]+\d+){2}|[A-Za-z]{24}", re.ASCII
)
# A header with more distinct values than this is a request id. Remembering them all would slow masking down.
_MOST_VALUES_OF_A_HEADER = 100
# pytest and others shorten a long value by leaving out its middle.
_BESIDE_AN_ELLIPSIS = re.compile(r"(?<![\w+/-])[\w+/-]{8,}(?=\.\.\.|…)|(?:(?<=\.\.\.)|(?<=…))[\w+/-]{8,}")
_PRIVATE_KEY = re.compile(r"-----BEGIN[A-Z\ ]*PRIVATE\ KEY-----(?s:.*?)(?:-----END[A-Z\ ]*PRIVATE\ KEY-----|\Z)")
_SECRET_SHAPE = re.compile(
    _PRIVATE_KEY.pattern
    + r"""
    | \b(?:sk|pk|rk|gsk|xai|pplx)[-_](?=[A-Za-z_-]*\d|[\w-]{32})[A-Za-z0-9_-]{16,}
    | \b(?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|xox[abeprs]-)(?=[\w-]*[A-Z\d])[A-Za-z0-9_-]{20,}
    | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b
    | \bAIza[A-Za-z0-9_-]{30,}
    | \beyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}
    | (?<=[Bb]earer\ )(?=[\w.~+/-]*\d)[A-Za-z0-9_.~+/-]{16,}=*
    | (?<=://)[^\s/@:]{1,200}:[^\s/@]{1,200}(?=@)
    """,
    re.VERBOSE,
)
_ASSIGNED_SECRET = re.compile(
    r"""((?:api[_-]?key|secret|token|password)["']?\s{0,3}[:=]\s{0,3}["']?)(?=[\w+/-]*\d)[\w+/-]{12,}""", re.IGNORECASE
)

_known: frozenset[str] = frozenset()
_values_of_header: Counter[str] = Counter()
_lock = threading.Lock()


def remember(*secrets: str) -> None:
    """Mask these values from now on, whatever their shape, and also as URLs, JSON and Python write them."""
    global _known  # noqa: PLW0603 - a secret must be masked throughout the process
    with _lock:
        for secret in map(str.strip, secrets):
            if secret not in _known and (len(secret) >= _MIN_KNOWN_LENGTH or _SHORT_SECRET.fullmatch(secret)):
                _known |= {
                    secret,
                    quote(secret, safe="", errors="replace"),
                    json.dumps(secret)[1:-1],
                    repr(secret)[1:-1],
                }


def remember_key_lines(text: str) -> None:
    """Mask each line of any private key in the text, since a diff or a quote can show lines without the header."""
    remember(*(line for block in _PRIVATE_KEY.findall(text) for line in re.findall(r"[A-Za-z0-9+/=]{16,}", block)))


def remember_environment(variables: Mapping[str, str] = os.environ) -> None:
    """Mask the variables with secret names. Looking random is not enough: an environment has many harmless hashes."""
    for name, value in variables.items():
        if _is_secret_name(name):
            remember_secret(value)
        _remember_in_url(value)


def remember_setting(name: str, value: str) -> None:
    """Mask a value from a .env file if its name or its look says that it could be a secret."""
    remember_key_lines(value)
    if _is_secret_name(name):
        remember_secret(value)
    elif "://" in value:
        _remember_in_url(value, is_webhook=bool(re.search("hook|dsn", name, re.IGNORECASE)))
    elif not _ORDINARY_NAME.search(_snake_case(name)):
        remember(*filter(_RANDOM.search, re.split(r"""[\s,;"']+""", value)))


def remember_headers(headers: Iterable[tuple[str, str]], url: str = "") -> None:
    """Mask the credentials in a request's headers and URL. A provider's error or a failed test may print them."""
    _remember_in_url(url)
    for name, value in headers:
        scheme, _, credential = value.rpartition(" ")
        if name.lower() in ("cookie", "set-cookie"):
            # What follows the first cookie in Set-Cookie is its attributes.
            for cookie in value.split(";")[: 1 if name.lower() == "set-cookie" else None]:
                _remember_in_header(name, cookie.partition("=")[2].strip('" '))
        elif _is_secret_name(name):
            remember_secret(credential)
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    remember_secret(base64.b64decode(credential).decode().partition(":")[2])
        elif not _ORDINARY_NAME.search(_snake_case(name)) and _could_be_a_credential(credential):
            _remember_in_header(name, credential)


def remember_secret(value: str) -> None:
    """Mask the value unless it is a plain word: DB_PASSWORD=password must not blank that word out of every rule."""
    if not re.fullmatch("[a-z]{,10}", value):
        remember(value)


def _remember_in_header(name: str, value: str) -> None:
    if value not in _known and _values_of_header[name] < _MOST_VALUES_OF_A_HEADER:
        remember_secret(value)
        _values_of_header[name] += value in _known


def _remember_in_url(url: str, is_webhook: bool = False) -> None:
    """Mask the credentials in a URL. With `is_webhook`, random-looking parts of the path are masked too."""
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else "")
        remember_secret(unquote(parts.password or ""))
        remember(*filter(_RANDOM.search, [parts.username or "", *parts.path.split("/") * is_webhook]))
        if parts.query:
            remember_headers(parse_qsl(parts.query))


def _could_be_a_credential(value: str) -> bool:
    """Whether a header's value may be a secret. Headers hold few ordinary words, so the test is wider than for .env."""
    # URLs, and the test ids that tracing tools send, are not secrets.
    if "://" in value or "::" in value or value.startswith("test_"):
        return False
    return bool((len(value) >= _MIN_LENGTH_INSIDE_WORDS and _SHORT_SECRET.fullmatch(value)) or _RANDOM.search(value))


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(_snake_case(name))) and not _ORDINARY_NAME.search(_snake_case(name))


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()


def redact(text: str) -> str:
    # JSON can carry half of a surrogate pair, which no file or terminal can.
    text = text.encode(errors="replace").decode()
    for secret in _longest_first(_known):
        if secret not in text:
            continue
        if len(secret) >= _MIN_LENGTH_INSIDE_WORDS or _RANDOM.search(secret):
            text = text.replace(secret, MASK)
        else:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    if _known and ("..." in text or "…" in text):
        text = _BESIDE_AN_ELLIPSIS.sub(_mask_if_part_of_a_secret, text)
    return _ASSIGNED_SECRET.sub(rf"\1{MASK}", _SECRET_SHAPE.sub(MASK, text))


@lru_cache(maxsize=1)
def _longest_first(secrets: frozenset[str]) -> list[str]:
    return sorted(secrets, key=len, reverse=True)


def _mask_if_part_of_a_secret(found: re.Match[str]) -> str:
    return MASK if any(secret.startswith(found[0]) or secret.endswith(found[0]) for secret in _known) else found[0]


def redact_data(value: Any) -> Any:
    """Redact every string in a JSON value."""
    # Most strings in a report are repeats.
    return map_texts(value, lru_cache(maxsize=None)(redact))


def excerpt(text: str, limit: int = 200) -> str:
    """Redact first: a secret that is cut in two is no longer recognised."""
    text = redact(text.strip())
    return text if len(text) <= limit else text[:limit] + " [...]"
