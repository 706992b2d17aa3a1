"""The one sum over attempts, from which every total of tokens and cost is made."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from operator import add
from typing import Self

from modelyard.domain.calls import Attempt


@dataclass(frozen=True, slots=True)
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
    def of(cls, attempts: Sequence[Attempt]) -> Self:
        priced = [(each.cost_usd, each) for each in attempts if each.cost_usd is not None]
        return cls(
            attempts=len(attempts),
            succeeded=sum(each.outcome == "ok" for each in attempts),
            unpriced_attempts=len(attempts) - len(priced),
            latency_ms=sum(each.latency_ms for each in attempts),
            input_tokens=sum(each.input_tokens for each in attempts),
            output_tokens=sum(each.output_tokens for each in attempts),
            cached_tokens=sum(each.cached_tokens for each in attempts),
            cost_usd=sum((usd for usd, _ in priced), 0.0),
            estimated_usd=sum((usd for usd, each in priced if not each.cost_reported), 0.0),
        )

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
