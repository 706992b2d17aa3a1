"""List the models that can be asked, from what workers have registered."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from pydantic import BaseModel

from modelyard.catalog.chains import model_names, resolve
from modelyard.domain.callers import Caller
from modelyard.domain.rungs import CALLER, LOCAL, Rung
from modelyard.domain.stats import BreakerState
from modelyard.domain.workers import LocalServer, WorkerRequirements, pick_model
from modelyard.operations.base import NoArguments
from modelyard.operations.context import StatusContext
lazy from modelyard.gateway.breakers import BreakerNames

NO_PROVIDERS = (
    "No provider is set up, so all work is handed back. Set a key such as OPENROUTER_API_KEY, "
    "or start a local model server; `modelyard doctor` lists the choices."
)


class ModelEntry(BaseModel):
    """A model that can be asked for, and whether it can answer now.

    `name` is the rung that would answer now, or else the first in the chain.
    """

    id: str
    object: Literal["model"] = "model"
    created: int = 0
    name: str
    owned_by: str
    available: bool
    status: str
    tool: str
    best_for: str


class ModelList(BaseModel):
    """The models in the form of OpenAI's model list, with the state of the breakers."""

    object: Literal["list"] = "list"
    data: list[ModelEntry]
    breakers: dict[str, BreakerState]
    note: str | None


class WorkerLocalServer(LocalServer):
    """A local model server, and the worker that reaches it."""

    worker: str


class LocalModels(BaseModel):
    """The local model servers or, if there are none, a note that says why."""

    servers: list[WorkerLocalServer]
    note: str | None


async def list_models(context: StatusContext, caller: Caller, request: NoArguments) -> ModelList:
    conditions = await context.registry.routing_conditions(caller.name)
    breakers = await context.monitor.breakers(caller)
    local_names = [f"{LOCAL}:{model}" for model in conditions.local_models]
    names = [*model_names(context.catalog), *local_names]
    entries = [
        _entry(context, WorkerRequirements(caller.name), name, breakers, conditions.local_models)
        for name in dict.fromkeys(names)
    ]
    auto = ModelEntry(
        id="auto",
        name="auto",
        owned_by="modelyard",
        available=any(entry.available for entry in entries),
        status="routed for each task",
        tool="consult",
        best_for="letting the task decide",
    )
    return ModelList(
        data=[auto, *entries],
        breakers=breakers,
        note=None if conditions.providers else NO_PROVIDERS,
    )


async def list_local_models(
    context: StatusContext, caller: Caller, request: NoArguments
) -> LocalModels:
    if context.presence:
        await context.presence.look_for_local_server()
    registry = context.registry
    await registry.refresh()
    if not (found := registry.local_servers(caller.name)):
        why = registry.why_unserved(Rung(LOCAL, ""), WorkerRequirements(caller.name))
        return LocalModels(servers=[], note=str(why))
    servers = [WorkerLocalServer(worker=name, **dict(server)) for name, server in found.items()]
    return LocalModels(servers=servers, note=None)


def _entry(
    context: StatusContext,
    requirements: WorkerRequirements,
    name: str,
    breakers: dict[str, BreakerState],
    local_models: Sequence[str],
) -> ModelEntry:
    def why_unusable(rung: Rung) -> str | None:
        return _why_unusable(context, requirements, rung, breakers)

    def answerer(chain: list[Rung]) -> Rung | None:
        before_hand_back = takewhile(lambda rung: rung.provider != CALLER, chain)
        return next((rung for rung in before_hand_back if why_unusable(rung) is None), None)

    chain = resolve(context.catalog, name)
    answers = answerer(chain)
    # Few people have the CLI that leads a chain, so its absence is no fallback.
    first = next((r for r in chain if r == answers or not _is_optional(context, name, r)), chain[0])
    rung = _as_listed(answers or first, local_models)
    if answers is None:
        status = str(why_unusable(first))
    elif answers == first:
        status = "ready"
    elif answers.bare_model == first.bare_model:
        status = "ready, by fallback"
    else:
        status = f"{rung} answers instead: {why_unusable(first)}"
    stand_in = answerer(resolve(context.catalog, name, unattended=True))
    if stand_in and stand_in != answers:
        status += f"; in a chat or an unattended run, {_as_listed(stand_in, local_models)} answers"
    model = context.catalog.models.get(name)
    return ModelEntry(
        id=name,
        name=str(rung),
        owned_by=rung.provider,
        available=answers is not None,
        status=status,
        tool=model.tool if model else "consult",
        best_for=model.best_for if model else "",
    )


def _as_listed(rung: Rung, local_models: Sequence[str]) -> Rung:
    """The rung with the id of the local model that it stands for, if it stands for one."""
    listed = rung.provider == LOCAL and pick_model(local_models, rung.model)
    return Rung(LOCAL, listed) if listed else rung


def _is_optional(context: StatusContext, name: str, rung: Rung) -> bool:
    provider = context.catalog.providers.get(rung.provider)
    return name != rung.provider and provider is not None and provider.cli is not None


def _why_unusable(
    context: StatusContext,
    requirements: WorkerRequirements,
    rung: Rung,
    breakers: dict[str, BreakerState],
) -> str | None:
    if rung.provider == CALLER:
        return "handed back to the caller"
    if not (workers := context.registry.serving(rung, requirements)):
        return str(context.registry.why_unserved(rung, requirements))
    open_names = {
        name for name, each in breakers.items() if each.state == "open" and not each.openFor
    }
    owner = requirements.owner or ""
    guards = (BreakerNames.of(context.catalog, rung, worker, owner) for worker in workers)
    return None if any(map(open_names.isdisjoint, guards)) else "its breaker is open"
