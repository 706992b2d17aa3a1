"""A verified consult: one step, which takes as many turns as the loop needs."""

from collections.abc import Sequence

from modelyard.base.text import one_line
from modelyard.base.validation import Json
from modelyard.domain.calls import Call
from modelyard.domain.runs import RunError, RunSpec, SettledStep, StepSpec
from modelyard.engine.workflow import RunOutcome
from modelyard.routing.router import Route, RoutingConditions
from modelyard.workflows.answer_check.loop import CheckedWorkflow
from modelyard.workflows.answer_check.state import CheckOptions, LoopState
from modelyard.workflows.consult import STEP
from modelyard.workflows.results import answer, unanswered

VERIFIED_CONSULT_KIND = "verified_consult"


def verified_consult_spec(
    route: Route, call: Call, context: str, checks: CheckOptions, conditions: RoutingConditions
) -> RunSpec:
    return RunSpec(
        kind=VERIFIED_CONSULT_KIND,
        title=one_line(call.text, 80),
        steps=[StepSpec(STEP, call, state=LoopState(checks=checks).stored())],
        interactive=True,
        context=context,
        input={"route": route.decision(), "conditions": conditions.model_dump()},
    )


class VerifiedConsultWorkflow(CheckedWorkflow):
    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> RunOutcome:
        (step,) = steps
        found = step.result.model_copy(update={"details": dict(step.result.details)})
        # The caller's own output, given on resuming, has been checked by nobody.
        report = found.details.pop("verification", None) or LoopState().report()
        result = answer(found) | report | {"route": input["route"], "totalMs": round(age_s * 1000)}
        if step.status == "succeeded":
            return RunOutcome("succeeded", result)
        if step.status == "needs_context":
            return RunOutcome("waiting", result)
        if found.prompt or step.status == "over_budget":
            ended = unanswered(step)
            return RunOutcome(ended.status, result | (ended.result or {}), ended.error)
        return RunOutcome("failed", result, RunError(code="not_verified", message=str(found.error)))
