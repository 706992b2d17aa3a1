"""Ask a council a question, and submit any kind of council."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, get_args

from pydantic import Field, field_validator

from modelyard.base.errors import InvalidRequest
from modelyard.base.settings import Settings
from modelyard.base.text import one_line
from modelyard.base.validation import AnyCase, Text, check_size, short_repr, suggest
from modelyard.catalog.council import TierName
from modelyard.domain.callers import Caller
from modelyard.domain.messages import Prompt
from modelyard.domain.runs import RunSpec, StepSpec, SubmitOptions, new_run_id
from modelyard.domain.views import RunRef
from modelyard.operations.base import RunOptions
from modelyard.operations.context import SubmitContext
from modelyard.operations.local_inputs import WithFiles
from modelyard.workflows.council import jury
from modelyard.workflows.council.consult import (
    COUNCIL_KIND,
    CouncilQuestion,
    OnPartial,
    VerdictType,
)
from modelyard.workflows.council.evidence import Evidence, select_evidence, with_evidence
from modelyard.workflows.council.panel import PanelSelector
from modelyard.workflows.council.spec import CouncilSpec, TimeBudget

_TIERS: tuple[TierName, ...] = get_args(TierName)
# The council keeps to its own deadline. The engine's is for when no worker is there to do so.
_GRACE_S = 5.0


def ignored_settings(settings: Settings) -> list[str]:
    """A note that names the council's variables which are set and have no effect, if any are."""
    if not (names := settings.ignored_council_variables):
        return []
    return [f"Modelyard has no such setting, so these had no effect: {', '.join(names)}."]


def tier_or_high(typed: str) -> tuple[TierName, list[str]]:
    """The tier that was typed or, if it is unknown, "high" with a note that says so."""
    for tier in _TIERS:
        if tier == typed.strip().lower():
            return tier, []
    return "high", [
        f"The tier {short_repr(typed)} is unknown, so high was used; {suggest(typed, _TIERS)}"
    ]


async def submit_council(
    context: SubmitContext,
    kind: str,
    title: str,
    spec: CouncilSpec,
    steps: Sequence[StepSpec],
    submit_options: SubmitOptions,
) -> RunRef:
    spec.panel.notes += ignored_settings(context.settings)
    run = RunSpec(kind, title, steps, interactive=True, input=spec, id=spec.id)
    submit_options = replace(submit_options, deadline_s=spec.time_budget.deadline_s + _GRACE_S)
    return RunRef(id=await context.engine.submit(run, submit_options))


class InvalidOnPartial(InvalidRequest):
    """A request's `on_partial` is not one of the allowed values."""

    code = "invalid_on_partial"


class CouncilRequest(RunOptions, WithFiles):
    """A question for a council, with its tier and what to include in the answer."""

    query: Text
    confidence: str | None = Field(
        None, description="Tier: quick, balanced, high (default) or reasoning."
    )
    verdict_type: Annotated[VerdictType, AnyCase] = "synthesis"
    include_details: bool = False
    include_dissent: bool = False
    evidence: Evidence = ()
    on_partial: OnPartial = "synthesise"

    @field_validator("on_partial", mode="before")
    @classmethod
    def _is_allowed(cls, value: Any) -> Any:
        if value not in (allowed := get_args(OnPartial)):
            hint = suggest(str(value), allowed)
            message = f"on_partial cannot be {short_repr(value)}; {hint}"
            raise InvalidOnPartial(message, allowed=list(allowed), hint=hint)
        return value


async def consult_council(
    context: SubmitContext, caller: Caller, request: CouncilRequest
) -> RunRef:
    name, notes = tier_or_high(request.confidence or context.settings.council_default_tier)
    tier = context.catalog.council.tiers[name]
    query = Prompt(request.query, context=request.context_text).user_text()
    check_size(len(query), "the query with its context")

    conditions = await context.registry.routing_conditions(
        caller.name, local_only=request.local_only
    )
    panel = PanelSelector(context.catalog, conditions).panel(name)
    panel.notes += notes

    evidence = select_evidence(request.evidence, tier.evidence_chars, may_block=False)
    question = CouncilQuestion(
        id=new_run_id(),
        panel=panel,
        time_budget=TimeBudget.of(
            tier, context.settings.council_timeout_multiplier, request.deadline_s
        ),
        max_tokens=tier.max_tokens,
        evidence=evidence,
        system="" if request.verdict_type == "synthesis" else jury.JUROR_INSTRUCTIONS,
        prompt=with_evidence(query, evidence),
        verdict_type=request.verdict_type,
        on_partial=request.on_partial,
        include_details=request.include_details,
        include_dissent=request.include_dissent,
        downgraded_evidence=any(item.strength == "blocking" for item in request.evidence),
    )
    title = one_line(request.query, 80)
    submit_options = request.submit_options(caller, COUNCIL_KIND)
    return await submit_council(
        context, COUNCIL_KIND, title, question, question.member_steps(), submit_options
    )
