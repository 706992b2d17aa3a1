"""Totals of every attempt ever made, which only grow and are quick to read.

Attempts are added to the totals in batches, off the path of a step. A reader adds in those that no
batch has reached yet, so its figures are exact at any moment.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Executable, bindparam, case, func, select, update

from modelyard.gateway.calls import Attempt
from modelyard.storage.dialects import Upsert, upsert
from modelyard.storage.tables import attempt_totals, attempts

LATENCY_BOUNDS_MS = (250, 500, 1000, 2500, 5000, 10_000, 20_000, 40_000, 80_000, 160_000, 320_000)
NANOS_PER_USD = 1e9
_BATCH = 2000


@dataclass(frozen=True)
class Total:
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


_KEY = (
    attempts.c.model,
    attempts.c.outcome,
    case(*((attempts.c.latency_ms > ms, ms) for ms in reversed(LATENCY_BOUNDS_MS)), else_=0),
)
_SUMS = select(
    *_KEY,
    func.count(),
    func.count() - func.count(attempts.c.cost_usd),
    *map(func.sum, attempts.c["latency_ms", "input_tokens", "output_tokens"]),
    # Whole numbers add up alike in any order. Fractions could make a total dip as it is regrouped.
    func.sum(func.round(func.coalesce(attempts.c.cost_usd, 0.0) * NANOS_PER_USD)),
).group_by(*_KEY)

_IS_NEW = attempts.c.tallied.is_(None)
_IN_BATCH = attempts.c.id.in_(bindparam("batch"))
_NEXT_BATCH = select(attempts.c.id).where(_IS_NEW).limit(_BATCH).with_for_update(skip_locked=True)
_MARK_BATCH = update(attempts).where(_IN_BATCH).values(tallied=True)
_AMOUNTS = [column for column in attempt_totals.c if not column.primary_key]


def _adding(new: Upsert) -> Executable:
    sums = {amount: amount + new.excluded[amount.name] for amount in _AMOUNTS}
    return new.on_conflict_do_update(index_elements=list(attempt_totals.primary_key), set_=sums)


# In one order for everybody, or two batches could each hold the row that the other wants.
_BATCH_SUMS = _SUMS.where(_IN_BATCH).order_by(*_KEY)
_ADD_BATCH = upsert(
    attempt_totals, lambda new: _adding(new.from_select(attempt_totals.c.keys(), _BATCH_SUMS))
)
_ADD_TOTAL = upsert(attempt_totals, _adding)
# One statement, so that a batch which commits meanwhile is counted exactly once.
_TOTALS: Executable = select(attempt_totals).union_all(_SUMS.where(_IS_NEW))


def add_batch(sql: Connection) -> bool:
    """Add some new attempts to the totals, after which they may be pruned. True if more remain."""
    if batch := sql.scalars(_NEXT_BATCH).all():
        sql.execute(_ADD_BATCH[sql.dialect.name], {"batch": batch})
        sql.execute(_MARK_BATCH, {"batch": batch})
    return len(batch) == _BATCH


def add_directly(sql: Connection, made: Sequence[Attempt]) -> None:
    """For attempts that do not each get a row."""
    groups, floors = defaultdict(list), (0, *LATENCY_BOUNDS_MS)
    for each in made:
        floor = floors[bisect_left(LATENCY_BOUNDS_MS, each.latency_ms)]
        groups[each.model, each.outcome, floor].append(each)
    for key, alike in sorted(groups.items()):
        total = Total(
            *key,
            attempts=len(alike),
            unpriced_attempts=sum(each.cost_usd is None for each in alike),
            latency_ms=sum(each.latency_ms for each in alike),
            input_tokens=sum(each.input_tokens for each in alike),
            output_tokens=sum(each.output_tokens for each in alike),
            cost_nanos=round(sum(each.cost_usd or 0.0 for each in alike) * NANOS_PER_USD),
        )
        sql.execute(_ADD_TOTAL[sql.dialect.name], vars(total))


def totals(sql: Connection) -> list[Total]:
    """A model, outcome and latency can come twice: once tallied, and once not yet."""
    return [Total(*row) for row in sql.execute(_TOTALS)]
