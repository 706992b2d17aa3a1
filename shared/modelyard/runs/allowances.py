"""Book calls that belong to no run, and set aside the budget that the next ones may use."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import delete, insert

from modelyard.gateway.calls import Attempt
from modelyard.runs import accounting, tally
from modelyard.runs.change import Change
from modelyard.storage.dialects import NOW
from modelyard.storage.tables import allowances

# So that one process leaves most of a budget to the others, and to the user's runs.
_SHARE_OF_WHAT_IS_LEFT = 0.1
# The totals count every call. Rows are kept only for the quality figures, and a few will do.
_ROWS_PER_MODEL = 10


class Claim(NamedTuple):
    """What a process has of a user's budget, and the size of a call that it has no room for."""

    holder: str
    owner: str
    held_usd: float
    free_usd: float
    wanted_usd: float
    wants_more: bool


class Grant(NamedTuple):
    usd: float
    refusal: str | None = None


def settle(change: Change, claim: Claim, batches: Sequence[Sequence[Attempt]]) -> Grant:
    """The grant replaces the holder's last one, and lapses with a lease if it is not renewed."""
    sql, owner = change.sql, claim.owner
    budget = accounting.lock_budget(change, owner)
    # A batch whose samples are there already was booked by a commit that went unconfirmed.
    made = [each for batch in batches if accounting.book(sql, _samples(batch)) for each in batch]
    accounting.add_to_spend(sql, owner, made)
    tally.add_directly(sql, made)
    mine = (allowances.c.owner == owner) & (allowances.c.holder == claim.holder)
    sql.execute(delete(allowances).where(mine | (allowances.c.due_at < NOW - 3600)))
    if budget is None:  # it was lifted, and the caller's token will soon say so
        return Grant(claim.held_usd + claim.wanted_usd)
    reserved = accounting.reserved_by(sql, owner)
    spent = accounting.spent_this_month(sql, owner)
    room = max(0.0, budget - spent - reserved - claim.held_usd)
    spare = max(claim.free_usd, room * _SHARE_OF_WHAT_IS_LEFT) if claim.wants_more else 0.0
    if usd := claim.held_usd + min(room, claim.wanted_usd + spare):
        granted = {"holder": claim.holder, "owner": owner, "usd": usd}
        sql.execute(insert(allowances).values(**granted, due_at=NOW + change.limits.lease_s))
    return Grant(usd, accounting.monthly_refusal(owner, budget, spent, claim.wanted_usd))


def _samples(made: Sequence[Attempt]) -> list[dict[str, object]]:
    by_model = defaultdict(list)
    for attempt in made:
        by_model[attempt.model, attempt.task_type].append(attempt)
    # Evenly spread, so that the share of failures is kept.
    spread = (each[:: -(-len(each) // _ROWS_PER_MODEL)] for each in by_model.values())
    # Without the error, in which a provider may quote the prompt.
    fixed = {"tallied": True, "error": None}
    return [attempt.model_dump() | fixed for each in spread for attempt in each]
