"""Put a question to a council."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, get_args

from pydantic import Field, field_validator

from modelyard.callers import Caller
from modelyard.errors import InvalidRequest
from modelyard.operations.council.convening import AnyCase, convene, tier_or_high
from modelyard.operations.local_things import WithFiles
from modelyard.operations.operation import RunOptions
from modelyard.providers.messages import Prompt
from modelyard.runs.model import new_run_id
from modelyard.runs.views import RunRef
from modelyard.text import one_line
from modelyard.validation import Text, brief, check_size, suggest
from modelyard.workflows.council import jury
from modelyard.workflows.council.clock import Clock
from modelyard.workflows.council.consultation import KIND, OnPartial, Question, VerdictType
from modelyard.workflows.council.evidence import Evidence, admit, with_evidence
from modelyard.workflows.council.seating import Seating

if TYPE_CHECKING:
    from modelyard.service import Service


class InvalidOnPartial(InvalidRequest):
    code = "invalid_on_partial"


class CouncilRequest(RunOptions, WithFiles):
    query: Text
    confidence: str = Field("high", description="Tier: quick, balanced, high or reasoning.")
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
            message = f"on_partial cannot be {brief(value)}; {hint}"
            raise InvalidOnPartial(message, allowed=list(allowed), hint=hint)
        return value


async def consult_council(service: Service, caller: Caller, request: CouncilRequest) -> RunRef:
    name, notes = tier_or_high(request.confidence)
    tier = service.catalog.council.tiers[name]
    query = Prompt(request.query, context=request.material).user_text()
    check_size(len(query), "the query with its context")
    conditions = await service.conditions(request.local_only, caller=caller)
    panel = Seating(service.catalog, conditions).panel(name)
    panel.notes += notes
    evidence = admit(request.evidence, tier.evidence_chars, may_block=False)
    question = Question(
        id=new_run_id(),
        panel=panel,
        clock=Clock.of(tier, service.settings.council_timeout_multiplier, request.deadline_s),
        max_tokens=tier.max_tokens,
        evidence=evidence,
        system="" if request.verdict_type == "synthesis" else jury.MEMBERS_CHARGE,
        prompt=with_evidence(query, evidence),
        verdict_type=request.verdict_type,
        on_partial=request.on_partial,
        include_details=request.include_details,
        include_dissent=request.include_dissent,
        downgraded_evidence=any(item.strength == "blocking" for item in request.evidence),
    )
    title, terms = one_line(request.query, 80), request.terms(caller, KIND)
    return await convene(service, KIND, title, question, question.member_steps(), terms)
