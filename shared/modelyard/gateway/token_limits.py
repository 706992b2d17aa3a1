"""A call's limit on output tokens: what it may cost, and when it is raised or lowered."""

from modelyard.accounting.prices import largest_cost
from modelyard.accounting.quotes import Quote
from modelyard.catalog.schema import Catalog
from modelyard.domain.calls import DEFAULT_MAX_TOKENS, LEAST_MAX_TOKENS, MOST_MAX_TOKENS
from modelyard.gateway.context import AttemptRequest, CallContext

_GROWTH = 4
# After a reply has run out, only a clearly higher limit is worth paying for it again.
_WORTHWHILE_GROWTH = 1.5


def quote_for(catalog: Catalog, context: CallContext, request: AttemptRequest) -> Quote | None:
    """The most that the next attempt can cost, or None if its model has no known price."""
    rung, copies = request.rung, request.copies
    input_tokens = request.most_input_tokens()
    limit = request.wanted_tokens or DEFAULT_MAX_TOKENS
    if (usd := largest_cost(catalog, rung, input_tokens, limit)) is None:
        return None

    least, least_usd = limit, usd
    if usd and context.ledger.capped:
        least = min(limit, max(context.call.least_tokens, _least_useful(context)))
        least_usd = largest_cost(catalog, rung, input_tokens, least) or 0.0
    kept_share = context.call.kept_share
    return Quote(
        str(rung), input_tokens, limit, usd * copies, least, least_usd * copies, kept_share
    )


def wanted_limit(context: CallContext) -> int:
    """The limit to ask a rung for: the call's own, more if a reply ran out, less if refused."""
    call, cursor = context.call, context.cursor
    limit = call.max_tokens
    if not call.limit_is_fixed:
        limit = max(limit, min(MOST_MAX_TOKENS, cursor.ran_out_at * _GROWTH))
    if ceiling := cursor.adjustments.ceiling:
        return min(limit or ceiling, ceiling)
    return limit


def raise_limit(context: CallContext, request: AttemptRequest) -> bool:
    """After a reply that ran out of tokens, ask for more, if more can be had."""
    if not request.max_tokens or request.max_tokens <= context.cursor.ran_out_at:
        return False
    context.cursor.ran_out_at = request.max_tokens
    return wanted_limit(context) >= request.max_tokens * _WORTHWHILE_GROWTH


def lower_limit(context: CallContext, request: AttemptRequest, allowed: int | None) -> bool:
    """After a provider refuses a limit, ask for what it says that it allows, or else for half."""
    refused = request.max_tokens or MOST_MAX_TOKENS
    lower = refused // 2 if allowed is None else allowed
    if not _least_useful(context) <= lower < refused:
        return False
    context.cursor.adjustments.ceiling = lower
    return True


def _least_useful(context: CallContext) -> int:
    return max(LEAST_MAX_TOKENS, round(context.cursor.ran_out_at * _WORTHWHILE_GROWTH))
