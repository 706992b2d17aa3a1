"""Totals of every attempt ever made, which only grow and are quick to read.

Steps' attempts are added in batches, off the path of a step: before a scrape, and before pruning.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select, update

from modelyard.domain.calls import Attempt
from modelyard.storage.database import AnyRow
from modelyard.storage.dialects import upsert
from modelyard.storage.tables import attempt_totals, attempts

LATENCY_BOUNDS_MS = (250, 500, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 320_000)
# Whole numbers add up alike in any order. Fractions could make a counter dip between scrapes.
NANOS_PER_USD = 1e9
_BATCH = 2000

_NEXT_BATCH = (
    select(attempts)
    .where(attempts.c.totalled.is_(None))
    .limit(_BATCH)
    .with_for_update(skip_locked=True)
)
_MARK_BATCH = update(attempts).where(attempts.c.id.in_(bindparam("batch"))).values(totalled=True)
_ADD = upsert(
    attempt_totals,
    lambda new: new.on_conflict_do_update(
        index_elements=list(attempt_totals.primary_key),
        set_={
            amount: amount + new.excluded[amount.name]
            for amount in attempt_totals.c
            if not amount.primary_key
        },
    ),
)


@dataclass(frozen=True)
class AttemptTotal:
    """`slower_than_ms` is the highest of the bounds that these attempts passed, or 0."""

    model: str
    outcome: str
    slower_than_ms: int
    attempts: int
    unpriced_attempts: int
    latency_ms: int
    input_tokens: int
    output_tokens: int
    cost_nanos: float


def add_batch(sql: Connection) -> bool:
    """Add some stored attempts to the totals, so that they may be pruned. True if more remain."""
    if batch := sql.execute(_NEXT_BATCH).all():
        sql.execute(_MARK_BATCH, {"batch": [attempt.id for attempt in batch]})
        add_directly(sql, batch)
    return len(batch) == _BATCH


def add_directly(sql: Connection, attempts: Sequence[Attempt | AnyRow]) -> None:
    """Whoever calls this must see to it that no batch adds the same attempts again."""
    groups, floors = defaultdict(list), (0, *LATENCY_BOUNDS_MS)
    for each in attempts:
        floor = floors[bisect_left(LATENCY_BOUNDS_MS, each.latency_ms)]
        groups[each.model, each.outcome, floor].append(each)
    # In one order for everybody, or two transactions could each hold the row the other wants.
    for key, alike in sorted(groups.items()):
        total = AttemptTotal(
            *key,
            attempts=len(alike),
            unpriced_attempts=sum(each.cost_usd is None for each in alike),
            latency_ms=sum(each.latency_ms for each in alike),
            input_tokens=sum(each.input_tokens for each in alike),
            output_tokens=sum(each.output_tokens for each in alike),
            cost_nanos=round(sum(each.cost_usd or 0.0 for each in alike) * NANOS_PER_USD),
        )
        sql.execute(_ADD[sql.dialect.name], vars(total))


def read_totals(sql: Connection) -> list[AttemptTotal]:
    return [AttemptTotal(*row) for row in sql.execute(select(attempt_totals))]
