"""What calls cost, before and after they are made. Prices come from the table that ships with genai-prices."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from causeval.model.budget import Quote
from causeval.model.config import Config, ProviderConfig
from causeval.providers.base import Reply

# Token counts in estimates are guesses. English runs near 4 bytes a token, and code and other scripts nearer 3.
FEWEST_BYTES_PER_TOKEN = 3
MOST_BYTES_PER_TOKEN = 5
# The length assumed for an answer that no setting limits.
GUESSED_ANSWER_TOKENS = 1000
# While an answer with no limit is under way, the budget reserves the price of this many tokens and web searches.
_LONG_ANSWER_TOKENS = 16_384
_MANY_SEARCHES = 10
_TOKEN_LIMITS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
    "max_gen_len",
    "num_predict",
)
_ANSWER_COUNTS = ("n", "candidateCount", "candidate_count")
# These keys of a request choose a dearer or a cheaper price for the same model.
_PRICE_CHOICES = ("service_tier", "speed")
_SEARCH_TOOL = re.compile(r'"(?:web_search|google_?[sS]earch)')
# Providers bill an image by its pixels and not by its bytes, so only the first 10,000 characters of a file are priced.
_ENCODED_FILE = re.compile(r"([A-Za-z0-9+/]{10000})[A-Za-z0-9+/]+")


@dataclass(frozen=True)
class PlannedCalls:
    """Calls to one model that are yet to be made. The token counts are those of one call."""

    model: ProviderConfig | None
    """None stands for TypeSafe's Jev, which has no provider settings and no known price."""
    count: int
    tokens_in: int
    tokens_out: int

    def cost_usd(self) -> float | None:
        if self.model is None:
            return None
        price = cost_usd(self.model, self.model.model or "", self.tokens_in, self.tokens_out)
        return None if price is None else price * self.count


def total_cost_usd(planned: Iterable[PlannedCalls]) -> float | None:
    """None when any price is unknown."""
    costs = [calls.cost_usd() for calls in planned]
    return None if None in costs else sum(filter(None, costs))


def quote(settings: ProviderConfig, body: Mapping[str, Any]) -> Quote | None:
    """What a request in any of the APIs can cost. None when its price is unknown."""
    tokens_in = len(_ENCODED_FILE.sub(r"\1", json.dumps(body, ensure_ascii=False)).encode(errors="replace"))
    limit, may_search = token_limit(body), bool(_SEARCH_TOOL.search(json.dumps(body.get("tools"))))
    likely, most = (
        cost_usd(
            settings,
            settings.model or "",
            tokens_in // FEWEST_BYTES_PER_TOKEN,
            limit or tokens_out,
            Reply(web_searches=searches * may_search),
        )
        for tokens_out, searches in ((GUESSED_ANSWER_TOKENS, 1), (_LONG_ANSWER_TOKENS, _MANY_SEARCHES))
    )
    return None if likely is None or most is None else Quote(likely, most)


def token_limit(body: Mapping[str, Any]) -> int | None:
    """The most tokens that the request lets the model write, over all the answers that it asks for."""
    nested = next(
        filter(None, map(body.get, ("generationConfig", "generation_config", "inferenceConfig", "options"))), None
    )
    settings = {**body, **(nested if isinstance(nested, dict) else {})}
    limit, answers = (
        next((value for name in names if isinstance(value := settings.get(name), int) and value > 0), None)
        for names in (_TOKEN_LIMITS, _ANSWER_COUNTS)
    )
    return limit and limit * (answers or 1)


def cost_usd(
    settings: ProviderConfig, model: str, tokens_in: int | None, tokens_out: int | None, reply: Reply | None = None
) -> float | None:
    """The cost of one call, or None when the price or the token counts are unknown.

    `tokens_out` includes thinking. `reply` tells how many of `tokens_in` went through the provider's cache, how often
    the model searched the web, and which service tier really answered.
    """
    if settings.type == "fixture" or (settings.type in ("local", "ollama") and not settings.price):
        return 0.0
    if tokens_in is None or tokens_out is None:
        return None
    cached, written = (reply.cached_tokens, reply.cache_written_tokens) if reply else (0, 0)
    # Some gateways count cached tokens apart from the input.
    if cached + written > tokens_in:
        tokens_in += cached + written
    if price := settings.price:
        dollars = (
            (tokens_in - cached - written) * price.input
            + cached * (price.input if price.cached_input is None else price.cached_input)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + tokens_out * price.output
        )
        return dollars / 1e6
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(written, reply.hour_cache_written_tokens) if reply else 0,
        web_searches=reply.web_searches if reply else 0,
    )
    context = {key: str(settings.extra_body[key]) for key in _PRICE_CHOICES if key in settings.extra_body}
    if reply and reply.service_tier:
        context["service_tier"] = reply.service_tier
    # On Azure the request names a deployment, and only the reply names the model.
    for name in filter(None, (model, reply.model if reply else None)):
        for address in dict.fromkeys((_address(settings), None)):
            with suppress(LookupError):
                found = genai_prices.calc_price(usage, name, provider_api_url=address, price_context=context)
                return float(found.total_price)
    return None


def _address(settings: ProviderConfig) -> str | None:
    """Where a call goes. OpenAI's and Anthropic's SDKs take that from a variable too."""
    variable = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}.get(settings.type)
    return settings.base_url or (variable and os.environ.get(variable)) or None


def settings_to_price(
    config: Config, model: str, url: str | None = None, body: Mapping[str, Any] | None = None
) -> ProviderConfig:
    """What `cost_usd` needs for a call that a suite made by itself.

    It holds the config's price for the model of that name, or else the price in a section that names no model.
    """
    sections = (config.analysis, config.judge, config.provider)
    prices = {
        section.model: section.price for section in sections if isinstance(section, ProviderConfig) and section.price
    }
    choices = {key: body[key] for key in _PRICE_CHOICES if body and key in body}
    price = prices.get(model) or prices.get(None)
    return ProviderConfig(type="compatible", model=model, baseURL=url, price=price, extra_body=choices)
