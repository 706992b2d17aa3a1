"""A chat request that only a worker can serve, as a one-step run."""

from typing import override

from modelyard.domain.calls import Call
from modelyard.domain.runs import Empty, RunSpec, StepSpec
from modelyard.engine.workflow import RunHistory, RunOutcome, Workflow
from modelyard.workflows.consult import STEP
from modelyard.workflows.results import Answer, no_answer_error

CHAT_KIND = "chat"


def chat_spec(call: Call) -> RunSpec:
    return RunSpec(CHAT_KIND, f"A chat with {call.model}", [StepSpec(STEP, call)], interactive=True)


class ChatWorkflow(Workflow[Empty, Empty, Answer]):
    """Ends as its one step does. The reply itself is in the step's details."""

    input_type = state_type = Empty
    result_types = (Answer,)

    @classmethod
    @override
    def takes_texts(cls, step_id: str) -> bool:
        return False

    @override
    def advance(self, run: RunHistory[Empty]) -> RunOutcome[Answer]:
        (step,) = run.steps
        if step.status != "succeeded":
            return RunOutcome("failed", None, no_answer_error(step))
        return RunOutcome("succeeded", Answer(model=step.result.model, output=step.result.output))
