"""What an attempt costs. An unknown price is None, never zero."""

import time
from functools import lru_cache

lazy import genai_prices  # slow to load, and many processes never price anything

from modelyard.catalog.schema import Catalog
from modelyard.domain.messages import TokenUsage
from modelyard.domain.rungs import Rung

BYTES_PER_TOKEN = 4
# Room for the tokens that a chat template wraps around the messages.
_TEMPLATE_TOKENS = 64
# Under this many tokens, no listed price depends on the length of the prompt.
_LOWEST_TIER = 30_000


def cost_of(catalog: Catalog, rung: Rung, usage: TokenUsage) -> float | None:
    """The provider's own figure first, then the config's price, then the public price list."""
    if usage.cost_usd is not None:
        return usage.cost_usd
    if price := catalog.prices.get(str(rung)):
        return (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6
    provider = catalog.providers[rung.provider]
    if provider.self_hosted or provider.flat_rate:
        return 0.0
    if provider.price_list:
        return _listed_cost(provider.price_list, rung.model, usage)
    if provider.priced_like:
        reference = catalog.providers[provider.priced_like]
        alias = next((name for name, model in provider.aliases.items() if model == rung.model), "")
        if reference.price_list:
            return _listed_cost(
                reference.price_list, reference.aliases.get(alias, rung.model), usage
            )
    return None


def largest_cost(catalog: Catalog, rung: Rung, prompt_bytes: int, max_tokens: int) -> float | None:
    """The most that an attempt could cost, which is what a budget reserves for it."""
    # No tokenizer makes more than one token of a byte.
    return cost_of(catalog, rung, TokenUsage(prompt_bytes + _TEMPLATE_TOKENS, max_tokens))


def _listed_cost(price_list: str, model: str, usage: TokenUsage) -> float | None:
    if usage.input_tokens >= _LOWEST_TIER:
        return _look_up(price_list, model, usage)
    if (rates := _rates(price_list, model, int(time.time() // 60))) is None:
        return None
    fee, per_input, per_output, per_cached = rates
    cached = usage.cached_tokens
    fresh = usage.input_tokens - cached
    return round(
        fee + fresh * per_input + cached * per_cached + usage.output_tokens * per_output, 12
    )


@lru_cache(maxsize=1024)
def _rates(price_list: str, model: str, minute: int) -> tuple[float, ...] | None:
    """A model's fee per request, and its price per input, output and cached token.

    They are cached because a look-up is slow, but only for a minute, because some prices go by the
    time of day.
    """
    if (fee := _look_up(price_list, model, TokenUsage(0, 0))) is None:
        return None
    probes = (TokenUsage(1000, 0), TokenUsage(0, 1000), TokenUsage(1000, 0, cached_tokens=1000))
    return fee, *(((_look_up(price_list, model, each) or 0.0) - fee) / 1000 for each in probes)


def _look_up(price_list: str, model: str, usage: TokenUsage) -> float | None:
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=price_list).total_price)
    except LookupError:
        return None
