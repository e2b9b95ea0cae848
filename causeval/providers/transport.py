"""Send a request through OpenAI's or Anthropic's SDK, or to any other server without one."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

import httpx2

from causeval.errors import UsageError
from causeval.model.config import ProviderConfig
from causeval.providers import faults

T = TypeVar("T")
# An SDK demands a key, and would otherwise send the one in the environment to any server.
_NO_KEY = "unused"


class SdkTransport:
    def __init__(
        self,
        sdk: ModuleType,
        client_class: type,
        settings: ProviderConfig,
        api_key: str | None,
        headers: Mapping[str, str],
    ) -> None:
        self._sdk = sdk
        self._timeout_ms = settings.timeout_ms
        address, _, self._query = (settings.base_url or "").partition("?")
        self._client = client_class(
            api_key=api_key or _NO_KEY,
            base_url=address or None,
            timeout=settings.timeout_ms / 1000,
            # An SDK would retry a spent quota, and obey a Retry-After of any length.
            max_retries=0,
            default_headers=headers,
            http_client=_http_client(sdk.DefaultHttpxClient, settings),
        )

    def post(self, path: str, body: dict[str, Any]) -> str:
        """The text of the response. Raises Fault when there is none."""
        try:
            return str(self._client.post(f"{path}?{self._query}" if self._query else path, body=body, cast_to=str))
        except self._sdk.APIStatusError as error:
            raise faults.http_fault(error.status_code, error.response.headers, error.response.text) from None
        except (self._sdk.APIConnectionError, TimeoutError) as error:
            if isinstance(error, self._sdk.APITimeoutError | TimeoutError) or isinstance(error.__cause__, TimeoutError):
                raise faults.timeout_fault(self._timeout_ms) from None
            raise faults.connection_fault(self._client.base_url, error.__cause__) from None


class PlainTransport:
    """A transport for other servers with OpenAI's formats.

    The SDK would send them the headers in OPENAI_* variables.
    """

    def __init__(self, settings: ProviderConfig, api_key: str | None) -> None:
        self._timeout_ms = settings.timeout_ms
        address, _, self._query = (settings.base_url or "").partition("?")
        # Some servers demand the header even though they check no key.
        headers = httpx2.Headers({"Accept": "application/json", "Authorization": f"Bearer {api_key or _NO_KEY}"})
        headers.update(settings.headers)
        # The pool needs no limit, since --jobs limits the connections.
        limits = httpx2.Limits(max_connections=None)
        make = partial(httpx2.Client, base_url=address, headers=headers, timeout=self._timeout_ms / 1000, limits=limits)
        self._client = _http_client(make, settings)

    def post(self, path: str, body: dict[str, Any]) -> str:
        """The text of the response. Raises Fault when there is none."""
        try:
            response = self._client.post(f"{path}?{self._query}" if self._query else path, json=body)
        except (httpx2.TimeoutException, TimeoutError):
            raise faults.timeout_fault(self._timeout_ms) from None
        except httpx2.HTTPError as error:
            raise faults.connection_fault(self._client.base_url, error) from None
        if not response.is_success:
            raise faults.http_fault(response.status_code, response.headers, response.text)
        return response.text


def _http_client(make: Callable[..., T], settings: ProviderConfig) -> T:
    """Build an HTTP client with our event hooks. They work with httpx and httpx2, as an SDK may bring either."""
    has_own_key = any(word in name.lower() for name in settings.headers for word in ("key", "authorization"))

    def prepare(request: httpx2.Request) -> None:
        request.extensions.setdefault("causeval_deadline", time.monotonic() + settings.timeout_ms / 1000)
        # Remove the placeholder key when a real one is in another header. Azure and gateways would check both.
        for name in ("authorization", "x-api-key"):
            if has_own_key and request.headers.get(name, "").removeprefix("Bearer ") == _NO_KEY:
                del request.headers[name]

    try:
        # Follow no redirect if there are custom headers. They may hold a key, and only Authorization is dropped when a
        # redirect leads to another host.
        return make(
            event_hooks={"request": [prepare], "response": [_limit_time]}, follow_redirects=not settings.headers
        )
    except (ValueError, httpx2.InvalidURL) as error:
        raise UsageError(
            f"A proxy setting cannot be used: {error}. Check HTTPS_PROXY, ALL_PROXY and NO_PROXY."
        ) from None


def _limit_time(response: Any) -> None:
    """Limit a whole reply's time. The clients limit each read, so a server that sends filler would never time out."""
    read_pieces, deadline = response.iter_raw, response.request.extensions["causeval_deadline"]

    def read_until_deadline() -> Iterator[bytes]:
        for piece in read_pieces():
            if time.monotonic() > deadline:
                raise TimeoutError
            yield piece

    response.iter_raw = read_until_deadline
