"""A verified consult: one step, which takes as many turns as the loop needs."""

from collections.abc import Sequence

from modelyard.gateway.calls import Call
from modelyard.runs.model import Blueprint, Json, RunError, SettledStep, StepSpec
from modelyard.runs.workflow import Conclusion
from modelyard.text import one_line
from modelyard.workflows.consult import STEP
from modelyard.workflows.hand_back import answer, unanswered
from modelyard.workflows.router import Conditions, Route
from modelyard.workflows.verification.loop import Supervised
from modelyard.workflows.verification.state import Checks, Progress

KIND = "verified_consult"


def blueprint(
    route: Route, call: Call, context: str, checks: Checks, conditions: Conditions
) -> Blueprint:
    return Blueprint(
        kind=KIND,
        title=one_line(call.text, 80),
        steps=[StepSpec(STEP, call, state=Progress(checks=checks).stored())],
        urgent=True,
        context=context,
        input={"route": route.decision(), "conditions": conditions.model_dump()},
    )


class VerifiedConsult(Supervised):
    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> Conclusion:
        (step,) = steps
        found = step.result.model_copy(update={"details": dict(step.result.details)})
        # The caller's own output, given on resuming, has been checked by nobody.
        report = found.details.pop("verification", None) or Progress().report()
        result = answer(found) | report | {"route": input["route"], "totalMs": round(age_s * 1000)}
        if step.status == "succeeded":
            return Conclusion("succeeded", result)
        if step.status == "needs_context":
            return Conclusion("waiting", result)
        if found.prompt or step.status == "over_budget":
            ended = unanswered(step)
            return Conclusion(ended.status, result | (ended.result or {}), ended.error)
        return Conclusion("failed", result, RunError(code="not_verified", message=str(found.error)))
