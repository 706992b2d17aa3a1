"""A quote: the most that an attempt can cost, which is reserved before the attempt is made."""

from typing import NamedTuple


class Quote(NamedTuple):
    """An attempt's largest cost at its token limit, and at the lowest limit that is of use."""

    model: str
    input_tokens: int
    max_tokens: int
    usd: float
    least_tokens: int
    least_usd: float
    # The share of its run's budget that the attempt must leave to later steps.
    kept_share: float = 0.0

    @classmethod
    def free(cls, model: str, max_tokens: int) -> Quote:
        """A quote that reserves nothing."""
        return cls(model, 0, max_tokens, 0.0, max_tokens, 0.0)

    def lowered_to(self, usd: float) -> Quote:
        """This quote with the highest limit that `usd` pays for. `usd` must cover the lowest."""
        if usd >= self.usd:
            return self
        share = (usd - self.least_usd) / (self.usd - self.least_usd)
        max_tokens = self.least_tokens + int(share * (self.max_tokens - self.least_tokens))
        return self._replace(max_tokens=max_tokens, usd=usd)

    def within(self, left_usd: float, free_usd: float) -> Quote | None:
        """What may go now, with `left_usd` unspent and `free_usd` of that unreserved.

        None says to wait for calls in flight, which mostly cost far less than they reserved. That
        is better than a limit much lower than the budget will soon allow.
        """
        wanted_usd = min(self.usd, max(self.least_usd, left_usd))
        if free_usd < max(self.least_usd, wanted_usd / 4):
            return None
        return self.lowered_to(min(wanted_usd, free_usd))
