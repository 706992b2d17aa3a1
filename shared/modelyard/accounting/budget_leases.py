"""Store chats' attempts, and lease a front-end the share of a budget that its next chats may use.

A chat belongs to no run, and reserves its cost in memory. The lease is what keeps several
front-ends, and the user's runs, within one budget.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert

from modelyard.accounting.budgets import lock_budget, monthly_refusal, reserved_by, spent_this_month
from modelyard.accounting.store import add_to_spend, insert_attempts
from modelyard.accounting.totals import add_to_totals
from modelyard.domain.calls import Attempt
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import budget_leases

# So that one process leaves most of a budget to the others, and to the user's runs.
_SHARE_OF_WHAT_IS_LEFT = 0.1
# The totals count every call. Rows are kept only for model statistics, and a few will do.
_ROWS_PER_MODEL = 10
_LAPSED_LEASES_KEPT_S = 3600


class BudgetRequest(NamedTuple):
    """A front-end's request to renew its share of a user's budget."""

    holder: str
    owner: str
    # Of its present share: what calls in flight may yet cost, and the rest.
    reserved_usd: float
    free_usd: float
    # The largest cost of a call that the present share has no room for.
    wanted_usd: float
    wants_more: bool
    lease_s: float


class BudgetGrant(NamedTuple):
    """The front-end's new share, and why the wanted call is refused, if it is."""

    usd: float
    refusal: str | None = None


def renew_budget_lease(
    sql: Connection, request: BudgetRequest, batches: Sequence[Sequence[Attempt]]
) -> BudgetGrant:
    """Store the batches, and replace the holder's lease. A lease lapses if it is not renewed."""
    owner = request.owner
    budget = lock_budget(sql, owner)
    # A batch whose samples are there already was stored by a commit that went unconfirmed.
    attempts = [*batch for batch in batches if insert_attempts(sql, _samples(batch))]
    add_to_spend(sql, owner, attempts)
    add_to_totals(sql, attempts)

    is_mine = (budget_leases.c.owner == owner) & (budget_leases.c.holder == request.holder)
    is_old = budget_leases.c.due_at < NOW - _LAPSED_LEASES_KEPT_S
    sql.execute(delete(budget_leases).where(is_mine | is_old))
    if budget is None:  # it was lifted, and the caller's token will soon say so
        return BudgetGrant(request.reserved_usd + request.wanted_usd)

    reserved = reserved_by(sql, owner)
    spent = spent_this_month(sql, owner)
    room = max(0.0, budget - spent - reserved - request.reserved_usd)
    spare = max(request.free_usd, room * _SHARE_OF_WHAT_IS_LEFT) if request.wants_more else 0.0
    if usd := request.reserved_usd + min(room, request.wanted_usd + spare):
        granted = {"holder": request.holder, "owner": owner, "usd": usd}
        sql.execute(insert(budget_leases).values(**granted, due_at=NOW + request.lease_s))
    return BudgetGrant(usd, monthly_refusal(owner, budget, spent, request.wanted_usd))


def _samples(attempts: Sequence[Attempt]) -> list[dict[str, object]]:
    """Rows for a few of each model's attempts, evenly spread to keep the share of failures."""
    by_model = defaultdict(list)
    for attempt in attempts:
        by_model[attempt.model, attempt.task_type].append(attempt)
    samples = []
    for group in by_model.values():
        stride = math.ceil(len(group) / _ROWS_PER_MODEL)
        samples += group[::stride]
    # Without the error, in which a provider may quote the prompt.
    return [attempt.model_dump() | {"totalled": True, "error": None} for attempt in samples]
