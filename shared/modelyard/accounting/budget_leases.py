"""Book calls that belong to no run, and set aside the budget that the next ones may use."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import delete, insert

from modelyard.accounting.budgets import lock_budget, monthly_refusal, reserved_by, spent_this_month
from modelyard.accounting.store import add_to_spend, insert_attempts
from modelyard.accounting.totals import add_directly
from modelyard.domain.calls import Attempt
from modelyard.engine.unit_of_work import UnitOfWork
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import budget_leases

# So that one process leaves most of a budget to the others, and to the user's runs.
_SHARE_OF_WHAT_IS_LEFT = 0.1
# The totals count every call. Rows are kept only for the quality figures, and a few will do.
_ROWS_PER_MODEL = 10


class BudgetRequest(NamedTuple):
    """What a process has of a user's budget, and the size of a call that it has no room for."""

    holder: str
    owner: str
    reserved_usd: float
    free_usd: float
    wanted_usd: float
    wants_more: bool


class BudgetGrant(NamedTuple):
    usd: float
    refusal: str | None = None


def renew_budget_lease(
    unit: UnitOfWork, request: BudgetRequest, batches: Sequence[Sequence[Attempt]]
) -> BudgetGrant:
    """The grant replaces the holder's last one, and lapses with a lease if it is not renewed."""
    sql, owner = unit.sql, request.owner
    budget = lock_budget(unit, owner)
    # A batch whose samples are there already was booked by a commit that went unconfirmed.
    attempts = [
        each for batch in batches if insert_attempts(sql, _samples(batch)) for each in batch
    ]
    add_to_spend(sql, owner, attempts)
    add_directly(sql, attempts)
    mine = (budget_leases.c.owner == owner) & (budget_leases.c.holder == request.holder)
    sql.execute(delete(budget_leases).where(mine | (budget_leases.c.due_at < NOW - 3600)))
    if budget is None:  # it was lifted, and the caller's token will soon say so
        return BudgetGrant(request.reserved_usd + request.wanted_usd)
    reserved = reserved_by(sql, owner)
    spent = spent_this_month(sql, owner)
    room = max(0.0, budget - spent - reserved - request.reserved_usd)
    spare = max(request.free_usd, room * _SHARE_OF_WHAT_IS_LEFT) if request.wants_more else 0.0
    if usd := request.reserved_usd + min(room, request.wanted_usd + spare):
        granted = {"holder": request.holder, "owner": owner, "usd": usd}
        sql.execute(insert(budget_leases).values(**granted, due_at=NOW + unit.limits.lease_s))
    return BudgetGrant(usd, monthly_refusal(owner, budget, spent, request.wanted_usd))


def _samples(attempts: Sequence[Attempt]) -> list[dict[str, object]]:
    by_model = defaultdict(list)
    for attempt in attempts:
        by_model[attempt.model, attempt.task_type].append(attempt)
    # Evenly spread, so that the share of failures is kept.
    spread = (each[:: -(-len(each) // _ROWS_PER_MODEL)] for each in by_model.values())
    # Without the error, in which a provider may quote the prompt.
    fixed = {"totalled": True, "error": None}
    return [attempt.model_dump() | fixed for each in spread for attempt in each]
