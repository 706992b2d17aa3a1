"""Users, and the caller of an operation."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

UserRole = Literal["member", "admin"]


@dataclass(frozen=True)
class Caller:
    """The authenticated user on whose behalf an operation runs."""

    name: str
    is_admin: bool = False
    monthly_budget_usd: float | None = None

    @property
    def owner_filter(self) -> str | None:
        """The owner whose runs this caller may see; None for everybody's."""
        return None if self.is_admin else self.name


# The holder of the admin token, and anyone who runs a command with the database's credentials.
ADMIN = Caller("admin", is_admin=True)


class UserView(BaseModel):
    """A user's role, budget and spending."""

    name: str
    role: UserRole
    revoked: bool
    monthly_budget_usd: float | None
    spent_this_month_usd: float
