"""What tokens cost, from the price table that ships with genai-prices."""

from contextlib import suppress

from causeval.model.config import ProviderConfig


def cost_usd(settings: ProviderConfig, model: str, tokens_in: int | None, tokens_out: int | None) -> float | None:
    """None when the price or the token counts are unknown. Cached input is priced as if it were not."""
    if settings.type in ("local", "fixture", "ollama"):
        return 0.0
    if tokens_in is None or tokens_out is None:
        return None
    import genai_prices

    usage = genai_prices.Usage(input_tokens=tokens_in, output_tokens=tokens_out)
    if settings.base_url:
        with suppress(LookupError):
            return float(genai_prices.calc_price(usage, model, provider_api_url=settings.base_url).total_price)
    with suppress(LookupError):
        return float(genai_prices.calc_price(usage, model).total_price)
    return None
