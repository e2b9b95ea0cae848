"""The proxies that the user's environment names. The relay goes through the same one as the suite would."""

import os
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_VARIABLES = ("https_proxy", "http_proxy", "all_proxy")


def usable_proxies() -> dict[str, str]:
    """The URL of each HTTP proxy by its `host:port`, as a hook reports it. The relay cannot use SOCKS proxies."""
    urls = (_with_scheme(value) for name, value in os.environ.items() if name.lower() in _VARIABLES)
    return {_host_and_port(url): url for url in urls if _is_http(url)}


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies_environment()
    if parts.hostname in LOOPBACK or proxy_bypass_environment(parts.netloc, proxies):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return _with_scheme(proxy) if proxy else None


def can_reach(url: str) -> bool:
    """Whether the relay can reach the URL, through the same proxy as the suite would."""
    return _is_http(url) and _is_http(proxy_for(url) or url)


def _with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_http(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _host_and_port(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
