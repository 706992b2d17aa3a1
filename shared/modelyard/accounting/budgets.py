"""Fit calls' costs into their run's cap and their owner's monthly budget."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Protocol, Self

from sqlalchemy import Connection, bindparam, func, select

from modelyard.accounting.quotes import Quote
from modelyard.accounting.reservations import reserved_by, reserved_for
from modelyard.base.text import dollars
from modelyard.domain.calls import Deferred, OverBudget
from modelyard.storage.tables import spend, users

_RESERVATION_WAIT_S = 0.25
_LOCK_BUDGET = (
    select(users.c.monthly_budget_usd).where(users.c.name == bindparam("owner")).with_for_update()
)
_SPENT_SINCE = select(func.sum(spend.c.cost_usd)).where(
    spend.c.owner == bindparam("owner"), spend.c.day >= bindparam("day")
)

# The quote with which an attempt may go ahead, or else why it may not.
type Grant = Quote | OverBudget | Deferred


class RunBudget(Protocol):
    """What a budget check needs to know of a run."""

    id: str
    owner: str
    cost_usd: float
    max_cost_usd: float | None


class Budget(NamedTuple):
    """A cap on spend, and how much of it is spent and reserved."""

    name: str
    remedy: str
    usd: float
    spent_usd: float
    reserved_usd: float = 0.0
    # What is set aside for a run's later steps.
    kept_usd: float = 0.0

    @classmethod
    def monthly(cls, sql: Connection, owner: str, usd: float) -> Self:
        # Reservations are read first. One that is spent between the two reads is then counted
        # twice, which only delays a call; in the other order it would be missed.
        reserved = reserved_by(sql, owner)
        spent = spent_this_month(sql, owner)
        return cls(f"{owner}'s monthly budget", "ask an admin to raise it", usd, spent, reserved)

    @property
    def left_usd(self) -> float:
        return self.usd - self.spent_usd - self.kept_usd

    @property
    def free_usd(self) -> float:
        return self.left_usd - self.reserved_usd

    def keeping(self, share: float, run: RunBudget) -> Self:
        """This budget, with a share of all that it has had for `run` set aside."""
        return self._replace(kept_usd=share * max(0.0, self.left_usd + run.cost_usd))

    def refusal(self, usd: float) -> OverBudget | None:
        """The reason why this budget does not cover `usd` more, or None if it does."""
        if usd == 0 or usd <= self.left_usd:
            return None
        kept = f", {dollars(self.kept_usd)} is kept for the last step," if self.kept_usd else ""
        return OverBudget(
            f"{self.name} of {dollars(self.usd)} does not cover this call: "
            f"{dollars(self.spent_usd)} is spent{kept} and the call could cost {dollars(usd)} or "
            f"more; {self.remedy}"
        )


def lock_budget(sql: Connection, owner: str) -> float | None:
    """The owner's monthly budget, locked so that their reservations are made one at a time."""
    monthly_budget_usd: float | None = sql.scalar(_LOCK_BUDGET, {"owner": owner})
    return monthly_budget_usd


def budgets_of(sql: Connection, run: RunBudget, monthly_budget: float | None) -> list[Budget]:
    """The budgets that a locked run is held to."""
    budgets = []
    if run.max_cost_usd is not None:
        remedy = "resume with a higher max_cost_usd"
        reserved = reserved_for(sql, run.id)
        budgets.append(
            Budget("this run's max_cost_usd", remedy, run.max_cost_usd, run.cost_usd, reserved)
        )
    if monthly_budget is not None:
        budgets.append(Budget.monthly(sql, run.owner, monthly_budget))
    return budgets


def grant(budgets: Sequence[Budget], quotes: Sequence[Quote], side_by_side: int) -> list[Grant]:
    """Fit each quote in turn into the budgets, and into one of `side_by_side` equal shares."""
    share_usd = min((budget.left_usd for budget in budgets), default=math.inf) / side_by_side
    free_usd = min((budget.free_usd for budget in budgets), default=math.inf)
    grants: list[Grant] = []
    for quote in quotes:
        refusals = (budget.refusal(quote.least_usd) for budget in budgets)
        if refusal := next(filter(None, refusals), None):
            grants.append(refusal)
        elif granted := quote.within(share_usd, free_usd) if quote.usd else quote:
            free_usd -= granted.usd
            grants.append(granted)
        else:
            grants.append(Deferred(_RESERVATION_WAIT_S))
    return grants


def spent_this_month(sql: Connection, owner: str) -> float:
    first_day = datetime.now(UTC).strftime("%Y-%m-01")
    return float(sql.scalar(_SPENT_SINCE, {"owner": owner, "day": first_day}) or 0.0)
