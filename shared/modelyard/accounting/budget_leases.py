"""Store chats' attempts, and lease a front-end the share of a budget that its next chats may use.

A chat belongs to no run, and reserves its cost in memory. The lease is one reservation in SQL for
all of a user's chats in one front-end. It keeps several front-ends, and the user's runs, within
one budget, and it is what gets booked if the front-end is lost.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from modelyard.accounting.budgets import Budget, lock_budget
from modelyard.accounting.quotes import Quote
from modelyard.accounting.reservations import Reservation, hold, release
from modelyard.accounting.store import add_to_spend, insert_attempts
from modelyard.accounting.totals import add_to_totals
from modelyard.domain.calls import Attempt, OverBudget

# So that one process leaves most of a budget to the others, and to the user's runs.
_SHARE_OF_WHAT_IS_FREE = 0.1
# The totals count every call. Rows are kept only for model statistics, and a few will do.
_ROWS_PER_MODEL = 10


class BudgetRequest(NamedTuple):
    """A front-end's request to renew its share of a user's budget."""

    holder: str
    owner: str
    # The model of the latest chat, under which the lease is booked if the front-end is lost.
    model: str
    # Of its present share: what calls in flight may yet cost, and the rest.
    reserved_usd: float
    free_usd: float
    # What it expects the next chats to need.
    spare_usd: float
    # A call that the present share has no room for.
    wanted: Quote | None
    lease_s: float


class BudgetGrant(NamedTuple):
    """The front-end's new share, and the answer for the wanted call: None says to wait."""

    usd: float
    answer: Quote | OverBudget | None


def renew_budget_lease(
    sql: Connection, request: BudgetRequest, batches: Sequence[Sequence[Attempt]]
) -> BudgetGrant:
    """Store the batches, and replace the holder's lease. A lease lapses if it is not renewed."""
    owner = request.owner
    lease_id = f"{request.holder}/{owner}"
    monthly_budget = lock_budget(sql, owner)
    release(sql, [lease_id])
    # A batch whose samples are there already was stored by a commit that went unconfirmed.
    attempts = [*batch for batch in batches if insert_attempts(sql, owner, _samples(batch))]
    add_to_spend(sql, owner, attempts)
    add_to_totals(sql, attempts)

    answer: Quote | OverBudget | None = request.wanted
    free_usd = math.inf
    if monthly_budget is not None:
        budget = Budget.monthly(sql, owner, monthly_budget)
        free_usd = max(0.0, budget.free_usd - request.reserved_usd)
        if wanted := request.wanted:
            answer = budget.refusal(wanted.least_usd) or wanted.within(budget.left_usd, free_usd)

    granted_usd = answer.usd if isinstance(answer, Quote) else 0.0
    spare_usd = min(request.spare_usd, max(request.free_usd, free_usd * _SHARE_OF_WHAT_IS_FREE))
    if usd := request.reserved_usd + min(free_usd, granted_usd + spare_usd):
        hold(sql, [Reservation(lease_id, owner, request.model, usd, request.lease_s)])
    return BudgetGrant(usd, answer)


def _samples(attempts: Sequence[Attempt]) -> list[dict[str, object]]:
    """Rows for a few of each model's attempts, evenly spread to keep the share of failures."""
    by_model = defaultdict(list)
    for attempt in attempts:
        by_model[attempt.model, attempt.task_type].append(attempt)
    samples = []
    for group in by_model.values():
        stride = math.ceil(len(group) / _ROWS_PER_MODEL)
        samples += group[::stride]
    # Without the error, in which a provider may quote the prompt.
    return [attempt.model_dump() | {"totalled": True, "error": None} for attempt in samples]
