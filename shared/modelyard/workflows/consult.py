"""A consult: one question, one step."""

from collections.abc import Sequence

from modelyard.gateway.calls import Call
from modelyard.runs.model import Blueprint, Json, SettledStep, StepSpec
from modelyard.runs.workflow import Conclusion, Workflow
from modelyard.text import one_line
from modelyard.workflows.hand_back import answer, unanswered
from modelyard.workflows.router import Route

KIND = "consult"
STEP = "answer"


def blueprint(prompt: str, route: Route, call: Call, *, local_only: bool) -> Blueprint:
    decision = route.model_dump(include={"task_type", "complexity", "agent", "model", "reason"})
    return Blueprint(
        kind=KIND,
        title=one_line(prompt, 80),
        steps=[StepSpec(STEP, call)],
        urgent=True,
        input={"route": decision, "local_only": local_only},
    )


class Consult(Workflow):
    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> Conclusion:
        (step,) = steps
        if step.status != "succeeded":
            return unanswered(step)
        return Conclusion("succeeded", answer(step.result) | {"route": input["route"]})
