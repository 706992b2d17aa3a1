"""Check a call's cost against its run's cap and its owner's monthly budget."""

from datetime import UTC, datetime
from typing import Protocol

from sqlalchemy import Connection, bindparam, func, select

from modelyard.base.text import dollars
from modelyard.domain.calls import Deferred, OverBudget
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import budget_leases, spend, steps, users

_RESERVATION_WAIT_S = 0.25
_LOCK_BUDGET = (
    select(users.c.monthly_budget_usd).where(users.c.name == bindparam("owner")).with_for_update()
)
_RESERVED = select(func.coalesce(func.sum(steps.c.reserved_usd), 0.0)).where(steps.c.due_at > 0)
_RESERVED_BY_RUN = _RESERVED.where(steps.c.run_id == bindparam("run"))
_LEASED_TO_CHATS = select(func.coalesce(func.sum(budget_leases.c.usd), 0.0)).where(
    budget_leases.c.owner == bindparam("owner"), budget_leases.c.due_at > NOW
)
_RESERVED_BY_OWNER = select(
    _RESERVED.where(steps.c.owner == bindparam("owner")).scalar_subquery()
    + _LEASED_TO_CHATS.scalar_subquery()
)
_SPENT_SINCE = select(func.sum(spend.c.cost_usd)).where(
    spend.c.owner == bindparam("owner"), spend.c.day >= bindparam("day")
)


class RunBudget(Protocol):
    """What a budget check needs to know of a run."""

    id: str
    owner: str
    cost_usd: float
    max_cost_usd: float | None


def lock_budget(sql: Connection, owner: str) -> float | None:
    """The owner's monthly budget, locked so that their reservations are made one at a time."""
    monthly_budget_usd: float | None = sql.scalar(_LOCK_BUDGET, {"owner": owner})
    return monthly_budget_usd


def check_budgets(
    sql: Connection, run: RunBudget, monthly_budget: float | None, usd: float
) -> OverBudget | Deferred | None:
    """Whether `usd` more fits under both caps, counting what calls in flight have reserved."""
    if usd == 0:
        return None
    is_reserved_by_others = False
    if run.max_cost_usd is not None:
        if run.cost_usd + usd > run.max_cost_usd:
            limit = f"this run's max_cost_usd of {dollars(run.max_cost_usd)}"
            return OverBudget(
                _refusal(limit, run.cost_usd, usd, "resume with a higher max_cost_usd")
            )
        reserved = sql.execute(_RESERVED_BY_RUN, {"run": run.id}).scalar_one()
        is_reserved_by_others = run.cost_usd + reserved + usd > run.max_cost_usd

    if monthly_budget is not None:
        # Reservations are read first. One that is spent between the two reads is then counted
        # twice, which only delays this call; in the other order it would be missed.
        reserved = reserved_by(sql, run.owner)
        spent = spent_this_month(sql, run.owner)
        if refusal := monthly_refusal(run.owner, monthly_budget, spent, usd):
            return OverBudget(refusal)
        is_reserved_by_others = is_reserved_by_others or spent + reserved + usd > monthly_budget

    # Calls in flight mostly cost far less than they reserved, so there may be room after them.
    return Deferred(_RESERVATION_WAIT_S) if is_reserved_by_others else None


def reserved_by(sql: Connection, owner: str) -> float:
    """What an owner's running steps and chat budget leases have reserved, in USD."""
    return float(sql.execute(_RESERVED_BY_OWNER, {"owner": owner}).scalar_one())


def spent_this_month(sql: Connection, owner: str) -> float:
    first_day = datetime.now(UTC).strftime("%Y-%m-01")
    return float(sql.scalar(_SPENT_SINCE, {"owner": owner, "day": first_day}) or 0.0)


def monthly_refusal(owner: str, budget: float, spent: float, usd: float) -> str | None:
    """The reason why a monthly budget does not cover `usd` more, or None if it does."""
    if usd == 0 or spent + usd <= budget:
        return None
    limit = f"{owner}'s monthly budget of {dollars(budget)}"
    return _refusal(limit, spent, usd, "ask an admin to raise it")


def _refusal(limit: str, spent: float, usd: float, remedy: str) -> str:
    return (
        f"{limit} does not cover this call: {dollars(spent)} is spent and the call could cost "
        f"{dollars(usd)}; {remedy}"
    )
