"""What the operations that convene a council share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BeforeValidator

from modelyard.catalog.council import TierName
from modelyard.runs.model import Blueprint, StepSpec, Terms
from modelyard.runs.views import RunRef
from modelyard.validation import brief, suggest
from modelyard.workflows.council.sitting import Sitting

if TYPE_CHECKING:
    from modelyard.service import Service

_TIERS: tuple[TierName, ...] = get_args(TierName)
# The council keeps to its own deadline. The engine's is for when no worker is there to do so.
_GRACE_S = 5.0


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lowered)


def tier_or_high(typed: str) -> tuple[TierName, list[str]]:
    """With a note if it is not the tier that was typed."""
    for tier in _TIERS:
        if tier == _lowered(typed):
            return tier, []
    return "high", [
        f"The tier {brief(typed)} is unknown, so high was used; {suggest(typed, _TIERS)}"
    ]


async def convene(
    service: Service,
    kind: str,
    title: str,
    sitting: Sitting,
    steps: Sequence[StepSpec],
    terms: Terms,
) -> RunRef:
    input = sitting.model_dump(mode="json")
    blueprint = Blueprint(kind, title, steps, urgent=True, input=input, id=sitting.id)
    terms = replace(terms, deadline_s=sitting.clock.deadline_s + _GRACE_S)
    return RunRef(id=await service.engine.submit(blueprint, terms))
