"""TODO."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection, update

from modelyard.domain.calls import Attempt, AttemptVerdict
from modelyard.engine.unit_of_work import UnitOfWork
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


def insert_attempts(sql: Connection, rows: Sequence[dict[str, object]]) -> Sequence[str]:
    """Store attempts, and return the ids of those that were not there yet."""
    return sql.scalars(_INSERT_ATTEMPTS[sql.dialect.name], rows).all() if rows else ()


def add_to_spend(sql: Connection, owner: str, attempts: Sequence[Attempt]) -> None:
    by_row = defaultdict(list)
    for attempt in attempts:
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


def record_verdict(unit: UnitOfWork, verdict: AttemptVerdict | None) -> None:
    if verdict:
        judged = update(attempts).where(attempts.c.id == verdict.attempt_id)
        unit.sql.execute(judged.values(passed=verdict.passed))
