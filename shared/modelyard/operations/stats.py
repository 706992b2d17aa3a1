"""Health, quality and spend."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from modelyard.callers import Caller
from modelyard.catalog.chains import resolve
from modelyard.catalog.schema import Effort, EffortLevel
from modelyard.gateway.advice import Suggestion, suggestions
from modelyard.gateway.reports import BreakerState, ModelQuality
from modelyard.routing.vocabulary import TaskType
from modelyard.runs.views import SpendReport
from modelyard.validation import ModelName, Strict

if TYPE_CHECKING:
    from modelyard.service import Service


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
        health=await service.gate.breakers(),
        quality=quality,
        suggestions=suggested,
        spend=await service.engine.spending(caller.sees, since, rungs),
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
