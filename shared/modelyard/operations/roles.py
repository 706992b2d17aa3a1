"""The roles that a model can be given."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from modelyard.callers import Caller
from modelyard.routing.vocabulary import TaskType
from modelyard.text import one_line
from modelyard.validation import Strict

if TYPE_CHECKING:
    from modelyard.service import Service

_PREVIEW_CHARS = 160


class RolesRequest(Strict):
    name: str | None = Field(None, description="Only this role, with its whole prompt.")


class RoleEntry(BaseModel):
    name: str
    purpose: str
    prompt: str = Field(description="Its start, unless the role was asked for by name.")
    preferred_model: str | None
    task_types: tuple[TaskType, ...]
    complexity_range: tuple[int, int]


class RoleList(BaseModel):
    roles: list[RoleEntry]


async def list_roles(service: Service, caller: Caller, request: RolesRequest) -> RoleList:
    router = service.router
    chosen = [router.role(request.name)] if request.name else router.roles.values()
    return RoleList(
        roles=[
            RoleEntry(
                name=role.name,
                purpose=role.purpose,
                prompt=role.prompt if request.name else one_line(role.prompt, _PREVIEW_CHARS),
                preferred_model=role.prefers,
                task_types=role.task_types,
                complexity_range=(role.min_complexity, role.max_complexity),
            )
            for role in chosen
        ]
    )
