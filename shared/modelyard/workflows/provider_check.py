"""A provider check: one worker asks each of its providers whether it is there."""

from typing import override

from modelyard.domain.runs import Empty, RunSpec, StepSpec
from modelyard.domain.workers import ProbeResults, ProviderProbe
from modelyard.engine.workflow import RunHistory, RunOutcome, Workflow
from modelyard.workflows.results import no_answer_error

PROVIDER_CHECK_KIND = "provider_check"


def provider_check_spec(worker: str) -> RunSpec:
    step = StepSpec("probe", ProviderProbe(worker=worker))
    return RunSpec(
        PROVIDER_CHECK_KIND, f"Check the providers of {worker}", [step], interactive=True
    )


class ProviderCheckWorkflow(Workflow[Empty, Empty, ProbeResults]):
    """Returns what its one probe found."""

    input_type = state_type = Empty
    result_types = (ProbeResults,)

    @override
    def advance(self, run: RunHistory[Empty]) -> RunOutcome[ProbeResults]:
        (step,) = run.steps
        if step.status != "succeeded":
            return RunOutcome("failed", None, no_answer_error(step))
        return RunOutcome("succeeded", ProbeResults.model_validate(step.result.details))
