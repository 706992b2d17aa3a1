"""What an attempt costs. An unknown price is None, never zero."""

from modelyard.catalog.schema import Catalog, Rung
from modelyard.providers.messages import Usage

BYTES_PER_TOKEN = 4
# Room for the tokens that a chat template wraps around the messages.
_TEMPLATE_TOKENS = 64


def cost_of(catalog: Catalog, rung: Rung, usage: Usage) -> float | None:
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
        twin = catalog.providers[provider.priced_like]
        alias = next((name for name, id in provider.aliases.items() if id == rung.model), "")
        if twin.price_list:
            return _listed_cost(twin.price_list, twin.aliases.get(alias, rung.model), usage)
    return None


def largest_cost(catalog: Catalog, rung: Rung, prompt_bytes: int, max_tokens: int) -> float | None:
    # No tokenizer makes more than one token of a byte.
    return cost_of(catalog, rung, Usage(prompt_bytes + _TEMPLATE_TOKENS, max_tokens))


def _listed_cost(price_list: str, model: str, usage: Usage) -> float | None:
    import genai_prices  # slow to load, and many processes never price anything

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=price_list).total_price)
    except LookupError:
        return None
