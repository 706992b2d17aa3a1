"""What an attempt costs. An unknown price is None, never zero."""

import time
from functools import lru_cache
from typing import NamedTuple

lazy import genai_prices  # slow to load, and many processes never price anything

from modelyard.catalog.schema import Catalog, Price
from modelyard.domain.messages import TokenUsage
from modelyard.domain.rungs import Rung

BYTES_PER_TOKEN = 4
# Room for the tokens that a chat template wraps around the messages.
TEMPLATE_TOKENS = 64
# Under this many tokens, no listed price depends on the length of the prompt.
_LOWEST_TIER = 30_000
# Above it, a bound is rounded up to this many tokens, so that its price can be looked up once.
_BOUND_STEP = 1000


def cost_of(catalog: Catalog, rung: Rung, usage: TokenUsage) -> float | None:
    """The provider's own figure first, then the config's price, then the public price list."""
    if usage.cost_usd is not None:
        return usage.cost_usd
    if price := catalog.prices.get(str(rung)):
        return _cost_at(_configured_rates(price), usage)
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


def highest_cost(catalog: Catalog, rung: Rung, usage: TokenUsage) -> float | None:
    """What `usage` costs at worst. Some providers charge more for input that they cache."""
    read, written = usage.input_tokens, usage.output_tokens
    if read >= _LOWEST_TIER:
        read += -read % _BOUND_STEP
    if not (plain := cost_of(catalog, rung, TokenUsage(read, written))):
        return plain
    caching = cost_of(catalog, rung, TokenUsage(read, written, cache_write_tokens=read))
    return max(plain, caching or 0.0)


def largest_cost(catalog: Catalog, rung: Rung, prompt_bytes: int, max_tokens: int) -> float | None:
    """The most that an attempt could cost, which is what a budget reserves for it."""
    return highest_cost(catalog, rung, TokenUsage(prompt_bytes + TEMPLATE_TOKENS, max_tokens))


def is_free(catalog: Catalog, rung: Rung) -> bool:
    return largest_cost(catalog, rung, 1, 1) == 0


class _Rates(NamedTuple):
    """A price in USD: for each call, and for a million of each kind of token."""

    fee: float
    input: float
    output: float
    cached_input: float
    cache_write: float


def _cost_at(rates: _Rates, usage: TokenUsage) -> float:
    fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
    millionths = (
        fresh * rates.input
        + usage.cached_tokens * rates.cached_input
        + usage.cache_write_tokens * rates.cache_write
        + usage.output_tokens * rates.output
    )
    return round(rates.fee + millionths / 1e6, 12)


def _configured_rates(price: Price) -> _Rates:
    cached_input = price.input if price.cached_input is None else price.cached_input
    cache_write = price.input if price.cache_write is None else price.cache_write
    return _Rates(0.0, price.input, price.output, cached_input, cache_write)


def _listed_cost(price_list: str, model: str, usage: TokenUsage) -> float | None:
    # A look-up is slow, so it is cached, but only for a minute: some prices go by the time of day.
    minute = int(time.time() // 60)
    if usage.input_tokens >= _LOWEST_TIER:
        return _look_up(price_list, model, usage, minute)
    rates = _listed_rates(price_list, model, minute)
    return rates and _cost_at(rates, usage)


@lru_cache(maxsize=1024)
def _listed_rates(price_list: str, model: str, minute: int) -> _Rates | None:
    """A model's rates for a prompt that is under the lowest tier."""
    if (fee := _look_up(price_list, model, TokenUsage(0, 0), minute)) is None:
        return None
    probes = (
        TokenUsage(1000, 0),
        TokenUsage(0, 1000),
        TokenUsage(1000, 0, cached_tokens=1000),
        TokenUsage(1000, 0, cache_write_tokens=1000),
    )
    costs = (_look_up(price_list, model, each, minute) or 0.0 for each in probes)
    return _Rates(fee, *((cost - fee) * 1000 for cost in costs))


@lru_cache(maxsize=1024)
def _look_up(price_list: str, model: str, usage: TokenUsage, minute: int) -> float | None:
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=price_list).total_price)
    except LookupError:
        return None
