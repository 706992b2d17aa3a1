"""The roles that a model can be given."""

from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, Field

from modelyard.base.text import one_line
from modelyard.base.validation import ModelName, Strict
from modelyard.catalog.chains import resolve
from modelyard.catalog.schema import EffortLevel
from modelyard.domain.callers import Caller
from modelyard.domain.rungs import Effort
from modelyard.domain.stats import BreakerState, ModelQuality
from modelyard.domain.tasks import TaskType
from modelyard.domain.views import SpendReport
from modelyard.domain.workers import WorkerInfo
from modelyard.operations.base import NoArguments
from modelyard.routing.suggestions import Suggestion, suggestions
lazy from modelyard.app.build import Service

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
            for worker in sorted(service.registry.workers(), key=lambda worker: worker.name)
            if caller.is_admin or worker.takes_steps_of(caller.name)
        ]
    )


def _view(worker: WorkerInfo, caller: Caller, *, alive: bool) -> WorkerView:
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


class StatsRequest(Strict):
    model: ModelName | None = None
    task_type: TaskType | None = None
    days: int = Field(31, ge=1, le=3660, description="How far back spend goes.")


class Stats(BaseModel):
    health: dict[str, BreakerState]
    quality: dict[str, ModelQuality]
    suggestions: list[Suggestion]
    spend: SpendReport
    effortLevels: dict[Effort, EffortLevel]
    agentTemplates: list[str]


async def router_stats(service: Service, caller: Caller, request: StatsRequest) -> Stats:
    quality = await service.quality_report()
    advice = suggestions(service.catalog, quality)
    suggested = [each for each in advice if request.task_type in (None, each.task_type)]
    rungs = None
    if request.model:
        rungs = _rungs_meant(service, request.model, list(quality))
        quality = {name: figures for name, figures in quality.items() if name in rungs}
        suggested = [each for each in suggested if rungs & {each.current, each.suggested}]
    if wanted := request.task_type:
        quality = {
            name: ModelQuality(overall=all.overall, byTaskType={wanted: all.byTaskType[wanted]})
            for name, all in quality.items()
            if wanted in all.byTaskType
        }
    since = (datetime.now(UTC) - timedelta(days=request.days - 1)).strftime("%F")
    return Stats(
        health=await service.admission.breakers(),
        quality=quality,
        suggestions=suggested,
        spend=await service.engine.spending(caller.owner_filter, since, rungs),
        effortLevels=service.catalog.effort,
        agentTemplates=list(service.router.roles),
    )


def _rungs_meant(service: Service, model: str, seen: list[str]) -> set[str]:
    """Figures are kept by rung, but people ask by the names that they call models by."""
    if model in seen:
        return {model}
    if model in service.catalog.providers and model not in service.catalog.models:
        return {name for name in seen if name.startswith(f"{model}:")}
    return set(map(str, resolve(service.catalog, model)))
