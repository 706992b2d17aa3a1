"""A consult: one question, one step."""

from typing import override

from pydantic import BaseModel

from modelyard.base.text import one_line
from modelyard.domain.calls import Attempt, Call
from modelyard.domain.runs import Empty, RunError, RunSpec, StepSpec
from modelyard.engine.workflow import ClaimedCall, RunHistory, RunOutcome, StepOutcome, Workflow
from modelyard.roles.status import blocked_reason, with_status
from modelyard.routing.router import Route, RouteDecision
from modelyard.workflows.results import Answer, HandBack, unanswered

CONSULT_KIND = "consult"
STEP = "answer"


class ConsultInput(BaseModel):
    """How a consult was routed, and whether it must be kept from hosted providers."""

    route: RouteDecision
    local_only: bool


class ConsultAnswer(Answer):
    """An answer, with the routing decision that led to its model."""

    route: RouteDecision


def consult_spec(prompt: str, route: Route, call: Call, *, local_only: bool) -> RunSpec:
    return RunSpec(
        kind=CONSULT_KIND,
        title=one_line(prompt, 80),
        steps=[StepSpec(STEP, call)],
        interactive=True,
        input=ConsultInput(route=route.decision(), local_only=local_only),
    )


class ConsultWorkflow(Workflow[ConsultInput, Empty, ConsultAnswer | HandBack]):
    """Returns one model's answer, and fails if the model says that it is blocked."""

    input_type = ConsultInput
    state_type = Empty
    result_types = (HandBack, ConsultAnswer)

    @override
    def on_result(
        self,
        claimed: ClaimedCall[ConsultInput, Empty],
        outcome: StepOutcome,
        attempt: Attempt | None,
    ) -> StepOutcome:
        return StepOutcome(outcome.status, with_status(claimed.call, outcome.result))

    @override
    def advance(self, run: RunHistory[ConsultInput]) -> RunOutcome[ConsultAnswer | HandBack]:
        (step,) = run.steps
        if step.status != "succeeded":
            return unanswered(step)
        answer = ConsultAnswer.of(step.result, route=run.input.route)
        status = answer.agentStatus
        if status and status.status == "BLOCKED":
            why = str(blocked_reason(status, answer.model))
            return RunOutcome("failed", answer, RunError(code="blocked", message=why))
        return RunOutcome("succeeded", answer)
