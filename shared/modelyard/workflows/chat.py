"""A chat request that only a worker can serve, as a one-step run."""

from collections.abc import Sequence

from modelyard.base.validation import Json
from modelyard.domain.calls import Call
from modelyard.domain.runs import RunError, RunSpec, SettledStep, StepSpec
from modelyard.engine.workflow import RunOutcome, Workflow
from modelyard.workflows.consult import STEP

CHAT_KIND = "chat"


def chat_spec(call: Call) -> RunSpec:
    return RunSpec(CHAT_KIND, f"A chat with {call.model}", [StepSpec(STEP, call)], interactive=True)


class ChatWorkflow(Workflow):
    def advance(self, input: Json, steps: Sequence[SettledStep], age_s: float) -> RunOutcome:
        (step,) = steps
        if step.status == "succeeded":
            return RunOutcome(
                "succeeded", {"model": step.result.model, "output": step.result.output}
            )
        code = "budget_exceeded" if step.status == "over_budget" else "no_answer"
        return RunOutcome("failed", None, RunError(code=code, message=str(step.result.error)))
