"""Attempts, what they cost, and the budgets that they are held to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, func, select, update

from modelyard.gateway.calls import Attempt, Deferred, OverBudget, Verdict
from modelyard.runs.change import STEPS_OF_THE_RUN, Change, Run
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import allowances, attempts, spend, steps, users
from modelyard.text import dollars

_RESERVATION_WAIT_S = 0.25

_DAY_S = 86400

_AMOUNTS = [column.name for column in spend.c if not column.primary_key]
_BOOK = upsert(attempts, lambda new: new.on_conflict_do_nothing().returning(attempts.c.id))
_ADD_TO_SPEND = upsert(
    spend,
    lambda new: new.on_conflict_do_update(
        index_elements=["owner", "day", "model"],
        set_={name: spend.c[name] + new.excluded[name] for name in _AMOUNTS},
    ),
)
_LOCK_BUDGET = (
    select(users.c.monthly_budget_usd).where(users.c.name == bindparam("owner")).with_for_update()
)
_RESERVED = select(func.coalesce(func.sum(steps.c.reserved_usd), 0.0)).where(steps.c.due_at > 0)
_RESERVED_BY_RUN = _RESERVED.where(STEPS_OF_THE_RUN)
_ALLOWED = select(func.coalesce(func.sum(allowances.c.usd), 0.0)).where(
    allowances.c.owner == bindparam("owner"), allowances.c.due_at > NOW
)
_RESERVED_BY_OWNER = select(
    _RESERVED.where(steps.c.owner == bindparam("owner")).scalar_subquery()
    + _ALLOWED.scalar_subquery()
)
_SPENT_SINCE = select(func.sum(spend.c.cost_usd)).where(
    spend.c.owner == bindparam("owner"), spend.c.day >= bindparam("day")
)


def record_attempts(
    change: Change, run: Run, by_step: Iterable[tuple[str, Sequence[Attempt]]]
) -> None:
    """It can be repeated, and needs no lease: a fenced worker's calls were paid for too."""
    sql, made = change.sql, {each.id: (id, each) for id, attempts in by_step for each in attempts}
    rows = [each.model_dump() | {"run_id": run.id, "step_id": id} for id, each in made.values()]
    new = [made[id][1] for id in book(sql, rows)]
    run.cost_usd += sum(attempt.cost_usd or 0.0 for attempt in new)
    run.unpriced_attempts += sum(attempt.cost_usd is None for attempt in new)
    add_to_spend(sql, run.owner, new)


def book(sql: Connection, rows: Sequence[dict[str, object]]) -> Sequence[str]:
    """Store attempts, and return the ids of those that were not there yet."""
    return sql.scalars(_BOOK[sql.dialect.name], rows).all() if rows else ()


def add_to_spend(sql: Connection, owner: str, made: Sequence[Attempt]) -> None:
    by_row = defaultdict(list)
    for attempt in made:
        ended_at = attempt.started_at + attempt.latency_ms / 1000
        by_row[ended_at // _DAY_S, attempt.model].append(attempt)
    # In one order for everybody, or two transactions could each hold the row the other wants.
    for (day, model), alike in sorted(by_row.items()):
        row = {
            "owner": owner,
            "day": datetime.fromtimestamp(day * _DAY_S, UTC).strftime("%F"),
            "model": model,
            "attempts": len(alike),
            "succeeded": sum(each.outcome == "ok" for each in alike),
            "unpriced_attempts": sum(each.cost_usd is None for each in alike),
            "input_tokens": sum(each.input_tokens for each in alike),
            "output_tokens": sum(each.output_tokens for each in alike),
            "cost_usd": sum(each.cost_usd or 0.0 for each in alike),
        }
        sql.execute(_ADD_TO_SPEND[sql.dialect.name], row)


def record_verdict(change: Change, verdict: Verdict | None) -> None:
    if verdict:
        judged = update(attempts).where(attempts.c.id == verdict.attempt_id)
        change.sql.execute(judged.values(passed=verdict.passed))


def lock_budget(change: Change, owner: str) -> float | None:
    """The owner's monthly budget, locked so that their reservations are made one at a time."""
    monthly_budget_usd: float | None = change.sql.scalar(_LOCK_BUDGET, {"owner": owner})
    return monthly_budget_usd


def check_budgets(
    change: Change, run: Run, monthly_budget: float | None, usd: float
) -> OverBudget | Deferred | None:
    """Whether `usd` more fits under both caps, counting what calls in flight have reserved."""
    if usd == 0:
        return None
    crowded = False
    if run.max_cost_usd is not None:
        if run.cost_usd + usd > run.max_cost_usd:
            limit = f"this run's max_cost_usd of {dollars(run.max_cost_usd)}"
            return OverBudget(
                _refusal(limit, run.cost_usd, usd, "resume with a higher max_cost_usd")
            )
        reserved = change.sql.execute(_RESERVED_BY_RUN, {"run": run.id}).scalar_one()
        crowded = run.cost_usd + reserved + usd > run.max_cost_usd
    if monthly_budget is not None:
        # Reservations first: one that is settled between the two reads is then counted twice,
        # which only delays this call, and never not at all.
        reserved = reserved_by(change.sql, run.owner)
        spent = spent_this_month(change.sql, run.owner)
        if refusal := monthly_refusal(run.owner, monthly_budget, spent, usd):
            return OverBudget(refusal)
        crowded = crowded or spent + reserved + usd > monthly_budget
    # Calls in flight mostly cost far less than they reserved, so there may be room after them.
    return Deferred(_RESERVATION_WAIT_S) if crowded else None


def reserved_by(sql: Connection, owner: str) -> float:
    return float(sql.execute(_RESERVED_BY_OWNER, {"owner": owner}).scalar_one())


def spent_this_month(sql: Connection, owner: str) -> float:
    first_day = datetime.now(UTC).strftime("%Y-%m-01")
    return float(sql.scalar(_SPENT_SINCE, {"owner": owner, "day": first_day}) or 0.0)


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
