"""A consult: one question, one step."""

from collections.abc import Sequence

from modelyard.gateway.calls import Attempt, Call
from modelyard.runs.model import Blueprint, Json, RunError, SettledStep, StepSpec
from modelyard.runs.workflow import Conclusion, Ending, Turn, Workflow
from modelyard.text import one_line
from modelyard.workflows.hand_back import answer, unanswered
from modelyard.workflows.router import Route
from modelyard.workflows.self_report import obstacle, with_status

KIND = "consult"
STEP = "answer"


def blueprint(prompt: str, route: Route, call: Call, *, local_only: bool) -> Blueprint:
    return Blueprint(
        kind=KIND,
        title=one_line(prompt, 80),
        steps=[StepSpec(STEP, call)],
        urgent=True,
        input={"route": route.decision(), "local_only": local_only},
    )


class Consult(Workflow):
    def judge(self, turn: Turn, ending: Ending, attempt: Attempt | None) -> Ending:
        return Ending(ending.status, with_status(turn.call, ending.result))

    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> Conclusion:
        (step,) = steps
        if step.status != "succeeded":
            return unanswered(step)
        result, status = answer(step.result) | {"route": input["route"]}, step.result.agent_status
        if status and status.status == "BLOCKED":
            blocked = RunError(code="blocked", message=str(obstacle(status, step.result.model)))
            return Conclusion("failed", result, blocked)
        return Conclusion("succeeded", result)
