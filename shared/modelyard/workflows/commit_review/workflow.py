"""A verification: the council's three stages, after a reading and a screening if they are due."""

from collections.abc import Sequence

import structlog

from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt
from modelyard.domain.messages import Prompt
from modelyard.domain.repos import RepoLocation
from modelyard.domain.runs import SettledStep, StepSpec
from modelyard.domain.snapshots import Snapshot, SnapshotRequest
from modelyard.engine.workflow import ClaimedStep, PreparedCall, RunOutcome, StepOutcome
from modelyard.workflows.commit_review.input import build_review_input
from modelyard.workflows.commit_review.prompts import SCREENER_INSTRUCTIONS
from modelyard.workflows.commit_review.result_builder import ResultBuilder
from modelyard.workflows.commit_review.spec import ReviewSpec
from modelyard.workflows.council.responses import call_to
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.council.workflow import CouncilWorkflow, with_time_limit
from modelyard.workflows.plan.repo import chore_call

COMMIT_REVIEW_KIND = "verify"

_SNAPSHOT, _SCREEN = "snapshot", "screen"
_SCREENING_TOKENS = 2048
# Of what a draft may take, so that a slow screener leaves the council its time.
_SCREENING_SHARE = 0.25

log = structlog.get_logger()


def snapshot_step(order: SnapshotRequest, location: RepoLocation) -> StepSpec:
    """For a snapshot that did not come in the request, and is read on a worker."""
    return StepSpec(
        _SNAPSHOT, chore_call(_SNAPSHOT, location, order.model_dump_json()), "Read the commit"
    )


def review_steps(spec: ReviewSpec, council: CouncilState) -> list[StepSpec]:
    """What follows the snapshot. A refused case has no steps, but is a run so as to be audited."""
    screening = spec.screening(council)
    if spec.review_input.refusal or (screening and screening.is_final):
        return []
    after = tuple(step.id for step in council.steps if step.id == _SNAPSHOT)
    if spec.screener and not (spec.unscreenable or council.calls(_SCREEN)):
        call = call_to(spec.screener, _SCREENING_TOKENS)
        return [StepSpec(_SCREEN, call, spec.screener.name, after)]
    return spec.member_steps(after)


class CommitReviewWorkflow(CouncilWorkflow[ReviewSpec]):
    def spec(self, input: Json, steps: Sequence[SettledStep]) -> ReviewSpec:
        read = next((step.result.details for step in steps if step.id == _SNAPSHOT), {})
        return ReviewSpec.model_validate(input | read)

    def prepare(self, claimed: ClaimedStep) -> PreparedCall | StepOutcome:
        if claimed.step_id == _SNAPSHOT:
            return PreparedCall(claimed.call, Prompt(claimed.call.text))
        if claimed.step_id == _SCREEN:
            spec = self.spec(claimed.input, claimed.needed)
            limit_s = spec.limit_s("draft", claimed.age_s) * _SCREENING_SHARE
            return with_time_limit(claimed, Prompt(spec.prompt, SCREENER_INSTRUCTIONS), limit_s)
        return super().prepare(claimed)

    def on_result(
        self, claimed: ClaimedStep, outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome:
        if claimed.step_id == _SNAPSHOT:
            return _with_review_input(outcome, self.spec(claimed.input, ()))
        return super().on_result(claimed, outcome, attempt)

    def next_steps(self, spec: ReviewSpec, council: CouncilState, age_s: float) -> list[StepSpec]:
        if council.draft_calls:
            return super().next_steps(spec, council, age_s)
        return review_steps(spec, council)

    def conclude(
        self, spec: ReviewSpec, council: CouncilState, age_s: float, stopped: str | None
    ) -> RunOutcome:
        if screening := spec.screening(council):
            log.info("screening", run=spec.id, mode=screening.mode, decision=screening.decision)
        return ResultBuilder(spec, council, age_s, stopped).conclusion()


def _with_review_input(outcome: StepOutcome, spec: ReviewSpec) -> StepOutcome:
    """The reading's details become the fields of the case that a request would have filled."""
    read = outcome.result
    if read.output is None:
        snapshot = Snapshot(failure=read.error or "no worker read the commit")
    else:
        snapshot = Snapshot.model_validate_json(read.output)
    review_input, prompt = build_review_input(snapshot, spec.options, spec.evidence)
    details = {"dossier": review_input.model_dump(mode="json"), "prompt": prompt}
    summary = read.output and f"Read {len(snapshot.files)} files."
    result = read.model_copy(update={"details": details, "output": summary, "prompt": None})
    return StepOutcome("failed" if summary is None else "succeeded", result)
