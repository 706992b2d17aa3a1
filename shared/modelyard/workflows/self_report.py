"""Move a model's own account of its work out of its answer and into fields."""

from modelyard.agents.status import STATUS_INSTRUCTION, AgentStatus, split_status
from modelyard.gateway.calls import Call
from modelyard.runs.model import StepResult


def with_status(call: Call, result: StepResult) -> StepResult:
    """An answer is left as it is unless it was asked for a status."""
    if result.output is None or not call.system.endswith(STATUS_INSTRUCTION):
        return result
    answer, status = split_status(result.output)
    if status is None:
        return result
    concerns = list(result.concerns)
    if status.concerns or status.status == "DONE_WITH_CONCERNS":
        concerns.append(status.concerns or status.summary or "The model has unstated concerns.")
    output = answer or status.summary or result.output
    return result.model_copy(
        update={"output": output, "agent_status": status, "concerns": concerns}
    )


def obstacle(status: AgentStatus | None, model: str) -> str | None:
    """Why the model did not do its task, if it says that it did not."""
    if status and status.status == "NEEDS_CONTEXT":
        return f"{model} needs more context: {status.needed or status.summary}"
    if status and status.status == "BLOCKED":
        advice = f"; it suggests: {status.suggestion}" if status.suggestion else ""
        return f"{model} is blocked: {status.blocked_by or status.summary}{advice}"
    return None
