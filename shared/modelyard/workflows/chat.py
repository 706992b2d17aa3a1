"""A chat request that only a worker can serve, as a one-step run."""

from collections.abc import Sequence

from modelyard.gateway.calls import Call
from modelyard.runs.model import Blueprint, Json, RunError, SettledStep, StepSpec
from modelyard.runs.workflow import Conclusion, Workflow
from modelyard.workflows.consult import STEP

KIND = "chat"


def blueprint(call: Call) -> Blueprint:
    return Blueprint(KIND, f"A chat with {call.model}", [StepSpec(STEP, call)], urgent=True)


class ChatRun(Workflow):
    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> Conclusion:
        (step,) = steps
        if step.status == "succeeded":
            return Conclusion(
                "succeeded", {"model": step.result.model, "output": step.result.output}
            )
        code = "budget_exceeded" if step.status == "over_budget" else "no_answer"
        return Conclusion("failed", None, RunError(code=code, message=str(step.result.error)))
