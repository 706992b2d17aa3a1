"""A consult: one question, one step."""

from collections.abc import Sequence

from modelyard.base.text import one_line
from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, Call
from modelyard.domain.runs import RunError, RunSpec, SettledStep, StepSpec
from modelyard.engine.workflow import ClaimedStep, RunOutcome, StepOutcome, Workflow
from modelyard.roles.status import blocked_reason, with_status
from modelyard.routing.router import Route
from modelyard.workflows.results import answer, unanswered

CONSULT_KIND = "consult"
STEP = "answer"


def consult_spec(prompt: str, route: Route, call: Call, *, local_only: bool) -> RunSpec:
    return RunSpec(
        kind=CONSULT_KIND,
        title=one_line(prompt, 80),
        steps=[StepSpec(STEP, call)],
        interactive=True,
        input={"route": route.decision(), "local_only": local_only},
    )


class ConsultWorkflow(Workflow):
    def on_result(
        self, claimed: ClaimedStep, outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome:
        return StepOutcome(outcome.status, with_status(claimed.call, outcome.result))

    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> RunOutcome:
        (step,) = steps
        if step.status != "succeeded":
            return unanswered(step)
        result, status = answer(step.result) | {"route": input["route"]}, step.result.agent_status
        if status and status.status == "BLOCKED":
            blocked = RunError(
                code="blocked", message=str(blocked_reason(status, step.result.model))
            )
            return RunOutcome("failed", result, blocked)
        return RunOutcome("succeeded", result)
