"""Estimate the usage of an attempt whose provider did not report it."""

import math

from modelyard.accounting.prices import BYTES_PER_TOKEN, TEMPLATE_TOKENS
from modelyard.domain.calls import DEFAULT_MAX_TOKENS, MOST_MAX_TOKENS
from modelyard.domain.messages import TokenUsage
from modelyard.gateway.context import AttemptRequest

# A provider goes on generating until it notices that its connection has closed.
_TIME_TO_STOP_S = 0.5


def usual_usage(request: AttemptRequest, generated: str) -> TokenUsage:
    """A likely usage, for an attempt that costs nothing or has no price."""
    return TokenUsage(
        math.ceil(request.most_input_tokens() / BYTES_PER_TOKEN),
        math.ceil(len(generated.encode()) / BYTES_PER_TOKEN),
    )


def highest_usage(
    request: AttemptRequest, generated: str, took_s: float, tokens_per_s: int, *, has_stopped: bool
) -> TokenUsage:
    """The most that the provider can have billed, reasoning that it did not show included.

    `has_stopped` says that the provider is known to have stopped before the end of its reply.
    """
    so_far = len(generated.encode()) + math.ceil((took_s + _TIME_TO_STOP_S) * tokens_per_s)
    limit = request.max_tokens or max(DEFAULT_MAX_TOKENS, min(so_far, MOST_MAX_TOKENS))
    written = min(limit, so_far) if has_stopped else limit
    read = request.most_input_tokens() + TEMPLATE_TOKENS
    return TokenUsage(read * request.copies, written * request.copies)
