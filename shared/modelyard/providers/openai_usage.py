"""Read the usage that a chat completion reports."""

import math
from typing import Any

from modelyard.domain.messages import TokenUsage


def read_usage(usage: Any) -> TokenUsage | None:
    """A reply's usage, or None if it is unreadable: the answer is kept, and its usage estimated."""
    try:
        read = int(usage["prompt_tokens"])
        written = _written(usage, read)
        details = usage.get("prompt_tokens_details") or {}
        cached = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
        stored = int(details.get("cache_write_tokens") or details.get("caching_tokens") or 0)
        stored = stored or int(usage.get("cache_creation_input_tokens") or 0)
        cost = _reported_cost(usage)
    except AttributeError, LookupError, OverflowError, TypeError, ValueError:
        return None
    if min(read, written, cached, stored) < 0 or max(read, written) >= 2**31:
        return None
    if cost is not None and not 0 <= cost < math.inf:
        return None
    # Some servers fill the object with zeros in place of counting. No prompt has no tokens.
    if not (read or written or cost):
        return None
    cached = min(cached, read)
    return TokenUsage(read, written, cached, cost, min(stored, read - cached))


def _written(usage: Any, read: int) -> int:
    """The output tokens. Gemini and xAI bill reasoning, but leave it out of `completion_tokens`."""
    total = int(usage.get("total_tokens") or 0)
    written = int((usage.get("completion_tokens") or 0) if total else usage["completion_tokens"])
    reasoning = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
    if reasoning > written:
        written += reasoning
    return max(written, total - read)


def _reported_cost(usage: Any) -> float | None:
    """The whole cost in USD, if the provider states it.

    When OpenRouter calls a vendor with the user's own key, `cost` is only its fee. Otherwise
    `cost` includes the vendor's charge, which it lists as well.
    """
    if (cost := usage.get("cost")) is None:
        return None
    if isinstance(cost, dict):  # Perplexity itemises it
        return float(cost["total_cost"]) if "total_cost" in cost else None
    if not usage.get("is_byok"):
        return float(cost)
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
    return float(cost) + float(upstream) if upstream else None
