"""A commit review: the council's three stages, after a snapshot and a screening if they are due."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

import structlog
from pydantic import BaseModel, ConfigDict, Field

from modelyard.domain.messages import Prompt
from modelyard.domain.repos import GitAction, RepoLocation
from modelyard.domain.runs import SettledStep, StepSpec
from modelyard.domain.snapshots import Snapshot, SnapshotRequest
from modelyard.engine.workflow import ClaimedCall, PreparedCall, RunOutcome, StepOutcome
from modelyard.workflows.commit_review.input import ReviewInput, build_review_input
from modelyard.workflows.commit_review.prompts import SCREENER_INSTRUCTIONS
from modelyard.workflows.commit_review.result import ReviewResult
from modelyard.workflows.commit_review.result_builder import ResultBuilder
from modelyard.workflows.commit_review.spec import ReviewSpec
from modelyard.workflows.council.responses import call_to
from modelyard.workflows.council.spec import CouncilStepState
from modelyard.workflows.council.state import CouncilState
from modelyard.workflows.council.workflow import CouncilWorkflow, with_time_limit

COMMIT_REVIEW_KIND = "verify"

_SNAPSHOT = "snapshot"
_SCREEN = "screen"
# A share of a draft's time limit, so that a slow screener leaves the council its time.
_SCREENING_SHARE = 0.25

log = structlog.get_logger()


class SnapshotDetails(BaseModel):
    """The snapshot step's details: the fields of `ReviewSpec` that need the commit's files."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    review_input: ReviewInput = Field(alias="dossier")
    prompt: str


def snapshot_step(request: SnapshotRequest, location: RepoLocation) -> StepSpec:
    """The step that reads the commit on a worker, if its files did not come in the request."""
    return StepSpec(_SNAPSHOT, GitAction(location=location, request=request), "Read the commit")


def review_steps(spec: ReviewSpec, council: CouncilState) -> list[StepSpec]:
    """The steps that follow the snapshot. A refused review has none, but is still audited."""
    screening = spec.screening(council)
    if spec.review_input.refusal or (screening and screening.is_final):
        return []
    after = tuple(step.id for step in council.steps if step.id == _SNAPSHOT)
    if spec.screener and not (spec.unscreenable or council.calls(_SCREEN)):
        call = call_to(spec.screener, spec.max_tokens)
        return [StepSpec(_SCREEN, call, spec.screener.name, after)]
    return spec.member_steps(after)


class CommitReviewWorkflow(CouncilWorkflow[ReviewSpec, ReviewResult]):
    """A council whose members review files, and whose verdict is worked out from the findings."""

    input_type = ReviewSpec
    result_types = (ReviewResult,)

    @override
    def current_spec(self, stored: ReviewSpec, steps: Sequence[SettledStep]) -> ReviewSpec:
        for step in steps:
            if step.id == _SNAPSHOT and step.result.details:
                read = SnapshotDetails.model_validate(step.result.details)
                return stored.model_copy(update=dict(read))
        return stored

    @override
    def prepare(
        self, claimed: ClaimedCall[ReviewSpec, CouncilStepState]
    ) -> PreparedCall | StepOutcome:
        if claimed.step_id != _SCREEN:
            return super().prepare(claimed)
        spec = self.current_spec(claimed.input, claimed.needed)
        limit_s = spec.limit_s("draft", claimed.age_s) * _SCREENING_SHARE
        return with_time_limit(claimed.call, Prompt(spec.prompt, SCREENER_INSTRUCTIONS), limit_s)

    @override
    def on_git_result(self, run_input: ReviewSpec, outcome: StepOutcome) -> StepOutcome:
        """Store the prompt that the snapshot makes, in place of the snapshot itself."""
        read = outcome.result
        if read.output is None:
            snapshot = Snapshot(failure=read.error or "no worker read the commit")
        else:
            snapshot = Snapshot.model_validate_json(read.output)
        review_input, prompt = build_review_input(snapshot, run_input.options, run_input.evidence)
        details = SnapshotDetails(review_input=review_input, prompt=prompt).model_dump(mode="json")
        summary = read.output and f"Read {len(snapshot.files)} files."
        return replace(
            outcome, result=read.model_copy(update={"details": details, "output": summary})
        )

    @override
    def next_steps(self, spec: ReviewSpec, council: CouncilState, age_s: float) -> list[StepSpec]:
        if council.draft_calls:
            return super().next_steps(spec, council, age_s)
        return review_steps(spec, council)

    @override
    def conclude(
        self, spec: ReviewSpec, council: CouncilState, age_s: float, stopped: str | None
    ) -> RunOutcome[ReviewResult]:
        if screening := spec.screening(council):
            log.info("screening", run=spec.id, mode=screening.mode, decision=screening.decision)
        return ResultBuilder(spec, council, age_s, stopped).conclusion()
