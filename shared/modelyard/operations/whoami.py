"""Whose a token is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import BaseModel

from modelyard.callers import Caller
from modelyard.operations.operation import NoArguments

if TYPE_CHECKING:
    from modelyard.service import Service


class Identity(BaseModel):
    name: str
    is_admin: bool
    monthly_budget_usd: float | None


async def whoami(service: Service, caller: Caller, request: NoArguments) -> Identity:
    return Identity.model_validate(caller, from_attributes=True)
