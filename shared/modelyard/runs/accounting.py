"""Attempts, what they cost, and the budgets that they are held to."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select, update

from modelyard.gateway.calls import Attempt, Deferred, OverBudget
from modelyard.runs.change import AnyRow, Change
from modelyard.storage.dialects import upsert
from modelyard.storage.tables import attempts, runs, spend, steps, users
from modelyard.text import dollars

_RESERVATION_WAIT_S = 0.25


def record_attempts(change: Change, run: AnyRow, step_id: str, made: Sequence[Attempt]) -> float:
    """Book attempts against a locked run, and return what they added to its cost.

    It needs no lease, since a fenced worker's calls were paid for too; and it can be repeated.
    """
    new = upsert(change.sql, attempts).on_conflict_do_nothing().returning(attempts.c.id)
    step = {"run_id": run.id, "step_id": step_id}
    booked = [attempt for attempt in made if change.sql.scalar(new, attempt.model_dump() | step)]
    # In one order for everybody, or two transactions could each hold the row the other wants.
    for attempt in sorted(booked, key=lambda attempt: (_day(attempt), attempt.model)):
        _add_to_spend(change.sql, run.owner, attempt)
    cost_usd = sum(attempt.cost_usd or 0.0 for attempt in booked)
    unpriced = sum(attempt.cost_usd is None for attempt in booked)
    if cost_usd or unpriced:
        change.sql.execute(
            update(runs)
            .where(runs.c.id == run.id)
            .values(
                cost_usd=runs.c.cost_usd + cost_usd,
                unpriced_attempts=runs.c.unpriced_attempts + unpriced,
            )
        )
    return cost_usd


def lock_budget(change: Change, owner: str) -> float | None:
    """The owner's monthly budget, locked so that their reservations are made one at a time."""
    budget = select(users.c.monthly_budget_usd).where(users.c.name == owner).with_for_update()
    monthly_budget_usd: float | None = change.sql.scalar(budget)
    return monthly_budget_usd


def check_budgets(
    change: Change, run: AnyRow, run_spent: float, monthly_budget: float | None, usd: float
) -> OverBudget | Deferred | None:
    """Whether `usd` more fits under both caps, counting what calls in flight have reserved."""
    if usd == 0:
        return None
    in_flight = select(func.coalesce(func.sum(steps.c.reserved_usd), 0.0)).where(steps.c.due_at > 0)
    crowded = False
    if run.max_cost_usd is not None:
        if run_spent + usd > run.max_cost_usd:
            limit = f"this run's max_cost_usd of {dollars(run.max_cost_usd)}"
            return OverBudget(_refusal(limit, run_spent, usd, "resume with a higher max_cost_usd"))
        reserved = change.sql.execute(in_flight.where(steps.c.run_id == run.id)).scalar_one()
        crowded = run_spent + reserved + usd > run.max_cost_usd
    if monthly_budget is not None:
        # Reservations first: one that is settled between the two reads is then counted twice,
        # which only delays this call, and never not at all.
        reserved = change.sql.execute(in_flight.where(steps.c.owner == run.owner)).scalar_one()
        spent = spent_this_month(change.sql, run.owner)
        if refusal := monthly_refusal(run.owner, monthly_budget, spent, usd):
            return OverBudget(refusal)
        crowded = crowded or spent + reserved + usd > monthly_budget
    # Calls in flight mostly cost far less than they reserved, so there may be room after them.
    return Deferred(_RESERVATION_WAIT_S) if crowded else None


def spent_this_month(sql: Connection, owner: str) -> float:
    first_day = datetime.now(UTC).strftime("%Y-%m-01")
    total = select(func.sum(spend.c.cost_usd)).where(
        spend.c.owner == owner, spend.c.day >= first_day
    )
    return float(sql.scalar(total) or 0.0)


def monthly_refusal(owner: str, budget: float, spent: float, usd: float) -> str | None:
    if usd == 0 or spent + usd <= budget:
        return None
    limit = f"{owner}'s monthly budget of {dollars(budget)}"
    return _refusal(limit, spent, usd, "ask an admin to raise it")


def _refusal(limit: str, spent: float, usd: float, remedy: str) -> str:
    return (
        f"{limit} does not cover this call: {dollars(spent)} is spent and the call could cost "
        f"{dollars(usd)}; {remedy}"
    )


def _day(attempt: Attempt) -> str:
    return datetime.fromtimestamp(attempt.started_at + attempt.latency_ms / 1000, UTC).strftime(
        "%F"
    )


def _add_to_spend(sql: Connection, owner: str, attempt: Attempt) -> None:
    amounts = {
        "attempts": 1,
        "unpriced_attempts": int(attempt.cost_usd is None),
        "input_tokens": attempt.input_tokens,
        "output_tokens": attempt.output_tokens,
        "cost_usd": attempt.cost_usd or 0.0,
    }
    row = upsert(sql, spend)
    added = {name: spend.c[name] + row.excluded[name] for name in amounts}
    sql.execute(
        row.on_conflict_do_update(index_elements=["owner", "day", "model"], set_=added),
        {"owner": owner, "day": _day(attempt), "model": attempt.model, **amounts},
    )
