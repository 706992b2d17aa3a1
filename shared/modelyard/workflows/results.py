"""The typed result that tells the caller to do a piece of work itself."""

from modelyard.base.validation import Json
from modelyard.domain.runs import RunError, SettledStep, StepResult
from modelyard.engine.workflow import RunOutcome


def hand_back(result: StepResult, then: str = "") -> Json:
    how = f"with the {result.use_model} model" if result.use_model else "yourself"
    cause = "No model could answer." if result.error else "Routing leaves this task to you."
    fields = {
        "delegateTo": "claude",
        "prompt": result.prompt,
        "failureReason": result.error,
        "instruction": f"{cause} Do what the prompt asks {how}{then}.",
    }
    return fields | {"useModel": result.use_model} if result.use_model else fields


def unanswered(step: SettledStep, then: str = "") -> RunOutcome:
    """How a run ends when the one step that it rests on has no answer."""
    result = step.result
    if result.error is None:
        return RunOutcome("succeeded", hand_back(result, then))
    code = "budget_exceeded" if step.status == "over_budget" else "no_answer"
    handed = hand_back(result, then) if result.prompt else None
    return RunOutcome("failed", handed, RunError(code=code, message=result.error))


def answer(result: StepResult) -> Json:
    shown = {"model", "output", "cut_short", "notes", "concerns"}
    fields = result.model_dump(include=shown, exclude_defaults=True) | result.details
    if result.agent_status:
        fields["agentStatus"] = result.agent_status.model_dump(exclude_defaults=True)
    return fields
