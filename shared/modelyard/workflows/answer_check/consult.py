"""A verified consult: one step, which takes as many turns as the loop needs."""

from typing import override

from modelyard.base.text import one_line
from modelyard.domain.calls import Call
from modelyard.domain.runs import RunError, RunSpec, StepResult, StepSpec
from modelyard.engine.workflow import RunHistory, RunOutcome
from modelyard.routing.router import Route, RouteDecision, RoutingConditions
from modelyard.workflows.answer_check.loop import CheckedInput, CheckedWorkflow
from modelyard.workflows.answer_check.state import (
    VERIFICATION_KEY,
    CheckOptions,
    LoopState,
    VerificationReport,
    verification_in,
)
from modelyard.workflows.consult import STEP, ConsultAnswer
from modelyard.workflows.results import HandBack, unanswered

VERIFIED_CONSULT_KIND = "verified_consult"


class VerifiedInput(CheckedInput):
    """A verified consult's routing conditions, and its first route."""

    route: RouteDecision


class VerifiedAnswer(VerificationReport, ConsultAnswer):
    """The last answer that was given, with the report of its answer check."""

    totalMs: int


class VerifiedHandBack(HandBack, VerifiedAnswer):
    """A hand-back, with any answer that was rejected on the way."""


def verified_consult_spec(
    route: Route, call: Call, context: str, checks: CheckOptions, conditions: RoutingConditions
) -> RunSpec:
    return RunSpec(
        kind=VERIFIED_CONSULT_KIND,
        title=one_line(call.text, 80),
        steps=[StepSpec(STEP, call, state=LoopState(checks=checks))],
        interactive=True,
        context=context,
        input=VerifiedInput(route=route.decision(), conditions=conditions),
    )


class VerifiedConsultWorkflow(CheckedWorkflow[VerifiedInput, VerifiedAnswer]):
    """Returns the answer that the loop ended with, and whether it was verified."""

    input_type = VerifiedInput
    result_types = (VerifiedHandBack, VerifiedAnswer)

    @override
    def advance(self, run: RunHistory[VerifiedInput]) -> RunOutcome[VerifiedAnswer]:
        (step,) = run.steps
        answer = _answer(step.result, run)
        if step.status == "succeeded":
            return RunOutcome("succeeded", answer)
        if step.status == "needs_context":
            return RunOutcome("waiting", answer)
        if step.result.prompt or step.status == "over_budget":
            ended = unanswered(step)
            if ended.result:
                answer = VerifiedHandBack(**dict(answer), **dict(ended.result))
            return RunOutcome(ended.status, answer, ended.error)
        error = RunError(code="not_verified", message=str(step.result.error))
        return RunOutcome("failed", answer, error)


def _answer(result: StepResult, run: RunHistory[VerifiedInput]) -> VerifiedAnswer:
    # The caller's own output, given on resuming, has not been checked.
    report = verification_in(result.details) or LoopState().report()
    details = {key: value for key, value in result.details.items() if key != VERIFICATION_KEY}
    return VerifiedAnswer.of(
        result.model_copy(update={"details": details}),
        route=run.input.route,
        totalMs=round(run.age_s * 1000),
        **dict(report),
    )
