"""Totals of every attempt ever made, which only grow and are quick to read.

Steps' attempts are added in batches, off the path of a step: before a scrape, and before pruning.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self, cast

from sqlalchemy import Connection, bindparam, delete, select, tuple_, update

from modelyard.accounting.usage import UsageTotals, totals_by
from modelyard.catalog.known_models import MOST_UNKNOWN_NAMED, KnownModels
from modelyard.domain.calls import Attempt
from modelyard.domain.stats import LATENCY_BOUNDS_MS
from modelyard.storage.database import Database
from modelyard.storage.dialects import upsert
from modelyard.storage.tables import attempt_totals, attempts, labelled_models

# Whole numbers add up alike in any order. Fractions could make a counter dip between scrapes.
_NANOS_PER_USD = 1e9
_BATCH = 2000

_COUNTS = ("attempts", "unpriced_attempts", "latency_ms", "input_tokens", "output_tokens")

_NEXT_BATCH = (
    select(attempts)
    .where(attempts.c.totalled.is_(None))
    .limit(_BATCH)
    .with_for_update(skip_locked=True)
)
_MARK_BATCH = update(attempts).where(attempts.c.id.in_(bindparam("batch"))).values(totalled=True)
_LABEL = upsert(labelled_models, lambda new: new.on_conflict_do_nothing())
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


class TotalsKey(NamedTuple):
    """What the totals are kept by. `slower_than_ms` is the highest latency bound passed, or 0."""

    model: str
    outcome: str
    slower_than_ms: int

    @classmethod
    def of(cls, attempt: Attempt) -> Self:
        bounds_passed = bisect_left(LATENCY_BOUNDS_MS, attempt.latency_ms)
        slower_than_ms = LATENCY_BOUNDS_MS[bounds_passed - 1] if bounds_passed else 0
        return cls(attempt.model, attempt.outcome, slower_than_ms)


async def catch_up_totals(database: Database) -> None:
    """Add the stored attempts that are not yet in the totals, so that they may be pruned."""
    while await database.write(_add_batch, "bulk"):
        pass


def _add_batch(sql: Connection) -> bool:
    """Add one batch. True means that more may remain."""
    if batch := sql.execute(_NEXT_BATCH).all():
        sql.execute(_MARK_BATCH, {"batch": [attempt.id for attempt in batch]})
        # A row has an attempt's fields, and validating each would double the cost of a batch.
        add_to_totals(sql, cast("Sequence[Attempt]", batch))
    return len(batch) == _BATCH


def add_to_totals(sql: Connection, attempts: Sequence[Attempt]) -> None:
    """Add attempts to the totals. The caller must see to it that no batch adds them again."""
    # In one order for everybody, or two transactions could each hold the row the other wants.
    for key, usage in sorted(totals_by(attempts, TotalsKey.of).items()):
        amounts = {name: getattr(usage, name) for name in _COUNTS}
        amounts["cost_nanos"] = round(usage.cost_usd * _NANOS_PER_USD)
        sql.execute(_ADD[sql.dialect.name], key._asdict() | amounts)


async def totals_by_label(database: Database, known: KnownModels) -> dict[TotalsKey, UsageTotals]:
    """The totals, with the models that are not known by name under their provider's `other`.

    The first few of those to answer keep their own label, and for good, so that no counter dips.
    """
    stored, labelled = await database.read(lambda sql: (read_totals(sql), _labelled(sql)))
    answers: Counter[str] = Counter()
    for key, usage in stored.items():
        if key.model not in labelled and known.label(key.model) != key.model:
            answers[key.model] += usage.attempts if key.outcome == "ok" else 0
    if answers:
        labelled = await database.write(lambda sql: _label_or_merge(sql, answers, known), "bulk")

    totals: dict[TotalsKey, UsageTotals] = defaultdict(UsageTotals)
    for key, usage in stored.items():
        label = key.model if key.model in labelled else known.label(key.model)
        totals[key._replace(model=label)] += usage
    return totals


def _labelled(sql: Connection) -> set[str]:
    return set(sql.scalars(select(labelled_models.c.model)))


def _label_or_merge(sql: Connection, answers: Counter[str], known: KnownModels) -> set[str]:
    """Give new models the labels that are left, merge the rest, and return all that have one."""
    labelled = _labelled(sql)
    for model, count in answers.most_common():
        if count and len(labelled) < MOST_UNKNOWN_NAMED:
            sql.execute(_LABEL[sql.dialect.name], {"model": model})
            labelled.add(model)
    _merge(sql, list(answers.keys() - labelled)[:_BATCH], known)
    return labelled


def _merge(sql: Connection, models: Sequence[str], known: KnownModels) -> None:
    """Move some models' rows to their labels, so that the table stays small."""
    # A locked row is being added to; waiting for it could deadlock.
    free = select(*attempt_totals.primary_key).where(attempt_totals.c.model.in_(models))
    is_free = tuple_(*attempt_totals.primary_key).in_(
        free.with_for_update(skip_locked=True).correlate(None)
    )
    merged: dict[TotalsKey, Counter[str]] = defaultdict(Counter)
    for row in sql.execute(delete(attempt_totals).where(is_free).returning(attempt_totals)):
        key = TotalsKey(known.label(row.model), row.outcome, row.slower_than_ms)
        merged[key].update({name: getattr(row, name) for name in (*_COUNTS, "cost_nanos")})
    for key, amounts in sorted(merged.items()):
        sql.execute(_ADD[sql.dialect.name], key._asdict() | amounts)


def read_totals(sql: Connection) -> dict[TotalsKey, UsageTotals]:
    """The totals, in a fixed order, so that their costs add up alike at each scrape."""
    rows = sql.execute(select(attempt_totals).order_by(*attempt_totals.primary_key))
    return {
        TotalsKey(row.model, row.outcome, row.slower_than_ms): UsageTotals(
            **{name: getattr(row, name) for name in _COUNTS},
            cost_usd=row.cost_nanos / _NANOS_PER_USD,
        )
        for row in rows
    }
