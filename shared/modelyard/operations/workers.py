"""The workers, as they advertise themselves. A member sees those that would take their steps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from modelyard.callers import Caller
from modelyard.gateway.reports import Advert
from modelyard.operations.operation import NoArguments

if TYPE_CHECKING:
    from modelyard.service import Service


class WorkerView(BaseModel):
    name: str
    alive: bool = Field(description="False for one that has lately gone silent.")
    only_for: str | None = Field(description="The user whose steps alone it takes.")
    providers: list[str]
    local_models: list[str]
    repos: list[str]


class WorkerList(BaseModel):
    workers: list[WorkerView]


async def list_workers(service: Service, caller: Caller, request: NoArguments) -> WorkerList:
    alive = {worker.name for worker in await service.workers(alive=True)}
    return WorkerList(
        workers=[
            _view(worker, caller, alive=worker.name in alive)
            for worker in sorted(service.roster.workers(), key=lambda worker: worker.name)
            if caller.is_admin or worker.takes_steps_of(caller.name)
        ]
    )


def _view(worker: Advert, caller: Caller, *, alive: bool) -> WorkerView:
    # An embedded server takes a member's steps, but its CLIs and repositories are the admin's.
    sees_its_host = caller.is_admin or worker.is_open_to(caller.name)
    return WorkerView(
        name=worker.name,
        alive=alive,
        only_for=None if worker.embedded else worker.owner,
        providers=[*worker.providers, *(worker.clis if sees_its_host else ())],
        local_models=[model.id for model in worker.local.models] if worker.local else [],
        repos=worker.repos if sees_its_host else [],
    )
