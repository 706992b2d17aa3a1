"""Users and authentication. A personal token is shown once, and only its hash is stored."""

import asyncio
import hashlib
import hmac
import time
from typing import Any

from sqlalchemy import Connection, Executable, select, update

from modelyard.accounting.budgets import Budget, spent_this_month
from modelyard.base.errors import BudgetExceeded, Conflict, NotFound, Unauthorized
from modelyard.base.settings import new_token
from modelyard.domain.callers import ADMIN, Caller, UserRole, UserView
from modelyard.storage.database import Database
from modelyard.storage.dialects import NOW, upsert
from modelyard.storage.tables import users

# How long a replica may go on honouring a token that has been revoked.
_TRUSTED_S = 2.0
_ADD = upsert(
    users, lambda new: new.values(created_at=NOW).on_conflict_do_nothing().returning(users.c.name)
)


class UserStore:
    """Adds, changes and authenticates users. A token that was found valid is cached briefly."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._trusted: dict[str, tuple[Caller, float]] = {}
        self._lookups: dict[str, asyncio.Task[Caller]] = {}

    async def authenticate(self, token: str, admin_token: str) -> Caller:
        if hmac.compare_digest(token.encode(), admin_token.encode()):
            return ADMIN
        digest = _digest(token)
        caller, until = self._trusted.get(digest, (None, 0.0))
        if caller and time.monotonic() < until:
            return caller
        if digest not in self._lookups:  # concurrent requests share one query
            self._lookups[digest] = asyncio.create_task(self._look_up(digest))
            self._lookups[digest].add_done_callback(lambda _: self._lookups.pop(digest))
        return await asyncio.shield(self._lookups[digest])

    async def _look_up(self, digest: str) -> Caller:
        until = time.monotonic() + _TRUSTED_S
        holder = select(users).where(users.c.token_hash == digest)
        if (user := await self._database.read(lambda sql: sql.execute(holder).first())) is None:
            self._trusted.pop(digest, None)
            raise Unauthorized("this token is unknown or revoked; ask an admin for a new one")
        caller = Caller(user.name, user.role == "admin", user.monthly_budget_usd)
        self._trusted[digest] = (caller, until)
        return caller

    async def add(self, name: str, role: UserRole, monthly_budget_usd: float | None) -> str:
        """Add a user, and return their token."""
        token = new_token()
        row = {"name": name, "role": role, "monthly_budget_usd": monthly_budget_usd}

        def insert(sql: Connection) -> bool:
            return bool(sql.scalar(_ADD[sql.dialect.name], row | {"token_hash": _digest(token)}))

        if name == ADMIN.name or not await self._database.write(insert):
            raise Conflict(f"the name {name!r} is taken; choose another, or renew its token")
        return token

    async def renew_token(self, name: str) -> str:
        token = new_token()
        await self.update(name, token_hash=_digest(token))
        return token

    async def update(self, name: str, **columns: Any) -> UserView:
        changing = update(users).where(users.c.name == name).values(columns).returning(users)
        changed = await self._database.write(lambda sql: _views(sql, changing))
        if not changed:
            raise NotFound(f"there is no user {name!r}; list the users to see their names")
        self._trusted.clear()
        return changed[0]

    async def views(self) -> list[UserView]:
        everyone = select(users).order_by(users.c.name)
        return await self._database.read(lambda sql: _views(sql, everyone))

    async def check_can_spend(self, caller: Caller, usd: float) -> None:
        """Refuse early a call that the caller's monthly budget does not cover.

        The binding check is the reservation before each attempt.
        """
        if usd and (monthly := caller.monthly_budget_usd) is not None:
            budget = await self._database.read(
                lambda sql: Budget.monthly(sql, caller.name, monthly)
            )
            if refusal := budget.refusal(usd):
                raise BudgetExceeded(refusal.reason)


def _views(sql: Connection, statement: Executable) -> list[UserView]:
    return [
        UserView(
            name=user.name,
            role=user.role,
            revoked=user.token_hash is None,
            monthly_budget_usd=user.monthly_budget_usd,
            spent_this_month_usd=spent_this_month(sql, user.name),
        )
        for user in sql.execute(statement).all()
    ]


def _digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()
