"""List roles and workers, and report models' statistics and spend."""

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
from modelyard.operations.context import RoutingContext, StatusContext
from modelyard.routing.suggestions import Suggestion, suggestions
lazy from modelyard.routing.stats import quality_of

_PREVIEW_CHARS = 160


class RolesRequest(Strict):
    """Asks for all the roles, or for one by name."""

    name: str | None = Field(None, description="Only this role, with its whole prompt.")


class RoleEntry(BaseModel):
    """A role that a model can be given, and the tasks that it suits."""

    name: str
    purpose: str
    prompt: str = Field(description="Its start, unless the role was asked for by name.")
    preferred_model: str | None
    task_types: tuple[TaskType, ...]
    complexity_range: tuple[int, int]


class RoleList(BaseModel):
    """The roles that were asked for."""

    roles: list[RoleEntry]


async def list_roles(context: RoutingContext, caller: Caller, request: RolesRequest) -> RoleList:
    router = context.router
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
    """A worker and what it serves, as far as the caller may see."""

    name: str
    alive: bool = Field(description="False for one that has lately gone silent.")
    only_for: str | None = Field(description="The user whose steps alone it takes.")
    providers: list[str]
    local_models: list[str]
    repos: list[str]


class WorkerList(BaseModel):
    """The workers that would take the caller's steps; for an admin, all of them."""

    workers: list[WorkerView]


async def list_workers(context: RoutingContext, caller: Caller, request: NoArguments) -> WorkerList:
    alive = {worker.name for worker in await context.registry.alive()}
    return WorkerList(
        workers=[
            _view(worker, caller, alive=worker.name in alive)
            for worker in sorted(context.registry.workers(), key=lambda worker: worker.name)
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
    """Asks for statistics, of one model or task type if either is given."""

    model: ModelName | None = None
    task_type: TaskType | None = None
    days: int = Field(31, ge=1, le=3660, description="How far back spend goes.")


class Stats(BaseModel):
    """Breakers, recent quality and spend, with suggested changes to routing."""

    health: dict[str, BreakerState]
    quality: dict[str, ModelQuality]
    suggestions: list[Suggestion]
    spend: SpendReport
    effortLevels: dict[Effort, EffortLevel]
    agentTemplates: list[str]


async def router_stats(context: StatusContext, caller: Caller, request: StatsRequest) -> Stats:
    samples = await context.monitor.samples(caller.owner_filter)
    known = context.monitor.model_stats.known
    quality = quality_of(samples, known)
    advice = suggestions(context.catalog, quality)
    suggested = [each for each in advice if request.task_type in (None, each.task_type)]

    rungs = None
    if request.model:
        rungs = _rungs_meant(context, request.model, [model for model, _ in samples])
        quality = quality_of({key: of for key, of in samples.items() if key[0] in rungs}, known)
        suggested = [each for each in suggested if rungs & {each.current, each.suggested}]
    if wanted := request.task_type:
        quality = {
            name: ModelQuality(overall=stats.overall, byTaskType={wanted: stats.byTaskType[wanted]})
            for name, stats in quality.items()
            if wanted in stats.byTaskType
        }

    since = (datetime.now(UTC) - timedelta(days=request.days - 1)).strftime("%F")
    return Stats(
        health=await context.monitor.breakers(caller),
        quality=quality,
        suggestions=suggested,
        spend=await context.monitor.spending(caller.owner_filter, since, rungs),
        effortLevels=context.catalog.effort,
        agentTemplates=list(context.router.roles),
    )


def _rungs_meant(context: RoutingContext, model: str, seen: list[str]) -> set[str]:
    """The rungs that a model's or a provider's name stands for: statistics are kept by rung."""
    if model in seen:
        return {model}
    if model in context.catalog.providers and model not in context.catalog.models:
        return {name for name in seen if name.startswith(f"{model}:")}
    return set(map(str, resolve(context.catalog, model)))
