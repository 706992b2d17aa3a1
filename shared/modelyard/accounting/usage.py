"""The one sum over attempts, from which every total of tokens and cost is made."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from operator import add
from typing import Self

from modelyard.domain.calls import Attempt


@dataclass(slots=True)
class UsageTotals:
    """What some attempts used. Totals add with `+`, and `UsageTotals()` is zero."""

    attempts: int = 0
    succeeded: int = 0
    unpriced_attempts: int = 0
    latency_ms: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    # Of the attempts that have a price; and the part of that which no provider stated itself.
    cost_usd: float = 0.0
    estimated_usd: float = 0.0

    @classmethod
    def of(cls, attempts: Iterable[Attempt]) -> Self:
        totals = cls()
        for attempt in attempts:
            totals.attempts += 1
            totals.succeeded += attempt.outcome == "ok"
            totals.latency_ms += attempt.latency_ms
            totals.input_tokens += attempt.input_tokens
            totals.output_tokens += attempt.output_tokens
            totals.cached_tokens += attempt.cached_tokens
            if attempt.cost_usd is None:
                totals.unpriced_attempts += 1
                continue
            totals.cost_usd += attempt.cost_usd
            if not attempt.cost_reported:
                totals.estimated_usd += attempt.cost_usd
        return totals

    def __add__(self, other: UsageTotals) -> UsageTotals:
        return UsageTotals(*map(add, astuple(self), astuple(other), strict=True))

    def known_cost_usd(self, digits: int = 10) -> float | None:
        """The cost, or None if all that was spent has no price: an unknown cost is not zero."""
        if self.unpriced_attempts and not self.cost_usd:
            return None
        return round(self.cost_usd, digits)


def totals_by[Key](
    attempts: Iterable[Attempt], key: Callable[[Attempt], Key]
) -> dict[Key, UsageTotals]:
    """The totals of each group of attempts that share a key."""
    groups = defaultdict(list)
    for attempt in attempts:
        groups[key(attempt)].append(attempt)
    return {shared: UsageTotals.of(group) for shared, group in groups.items()}
