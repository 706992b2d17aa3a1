"""Store attempts and verdicts in SQL, and keep each user's daily spend."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, delete, func, select, true, update

from modelyard.accounting.usage import totals_by
from modelyard.domain.calls import Attempt, AttemptVerdict
from modelyard.domain.views import Spending, SpendReport
from modelyard.storage.dialects import upsert
from modelyard.storage.tables import attempts, spend

_DAY_S = 86400

_AMOUNTS = [column.name for column in spend.c if not column.primary_key]
_INSERT_ATTEMPTS = upsert(
    attempts, lambda new: new.on_conflict_do_nothing().returning(attempts.c.id)
)
_ADD_TO_SPEND = upsert(
    spend,
    lambda new: new.on_conflict_do_update(
        index_elements=["owner", "day", "model"],
        set_={name: spend.c[name] + new.excluded[name] for name in _AMOUNTS},
    ),
)


def insert_attempts(
    sql: Connection, owner: str, rows: Sequence[dict[str, object]]
) -> Sequence[str]:
    """Store an owner's attempts, and return the ids of those that were not there yet."""
    owned = [row | {"owner": owner} for row in rows]
    return sql.scalars(_INSERT_ATTEMPTS[sql.dialect.name], owned).all() if owned else ()


def add_to_spend(sql: Connection, owner: str, attempts: Sequence[Attempt]) -> None:
    """Add attempts to their owner's spend, by model and by the UTC day on which they ended."""
    _change_spend(sql, owner, attempts, sign=1)


def take_from_spend(sql: Connection, owner: str, attempt: Attempt) -> None:
    """Undo the adding of an attempt."""
    _change_spend(sql, owner, [attempt], sign=-1)
    sql.execute(delete(spend).where(spend.c.owner == owner, spend.c.attempts == 0))


def _change_spend(sql: Connection, owner: str, attempts: Sequence[Attempt], sign: int) -> None:
    by_row = totals_by(attempts, lambda attempt: (attempt.ended_at // _DAY_S, attempt.model))
    # In one order for everybody, or two transactions could each hold the row the other wants.
    for (day, model), usage in sorted(by_row.items()):
        date = datetime.fromtimestamp(day * _DAY_S, UTC).strftime("%F")
        amounts = {name: sign * getattr(usage, name) for name in _AMOUNTS}
        sql.execute(
            _ADD_TO_SPEND[sql.dialect.name], {"owner": owner, "day": date, "model": model} | amounts
        )


def record_verdict(sql: Connection, verdict: AttemptVerdict | None) -> None:
    if verdict:
        judged = update(attempts).where(attempts.c.id == verdict.attempt_id)
        sql.execute(judged.values(passed=verdict.passed))


def read_spend(
    sql: Connection, owner: str | None, since: str, models: Collection[str] | None
) -> SpendReport:
    """Spend from the day `since` on. An `owner` or `models` of None means all."""
    chosen = (spend.c.day >= since) & (spend.c.owner == owner if owner else true())
    if models is not None:
        chosen &= spend.c.model.in_(models)
    sums = [func.sum(spend.c[name]).label(name) for name in _AMOUNTS]

    def by(key: ColumnElement[str]) -> dict[str, Spending]:
        rows = sql.execute(select(key, *sums).where(chosen).group_by(key).order_by(key))
        return {row[0]: Spending.model_validate(row._asdict()) for row in rows}

    return SpendReport(
        since=since, by_user=by(spend.c.owner), by_model=by(spend.c.model), by_day=by(spend.c.day)
    )
