"""Start a commit review, in which a council reviews the files of a commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Self

from pydantic import Field, StringConstraints, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from modelyard.base.errors import InvalidRequest
from modelyard.base.text import one_line
from modelyard.base.validation import AnyCase, short_repr
from modelyard.catalog.council import TierName, VerifyRules
from modelyard.domain.callers import Caller
from modelyard.domain.runs import new_run_id
from modelyard.domain.snapshots import Snapshot, SnapshotRequest, TreePath
from modelyard.domain.views import RunRef
from modelyard.operations.base import RunOptions
from modelyard.operations.context import SubmitContext
from modelyard.operations.council import submit_council
from modelyard.operations.local_inputs import WithRepo
from modelyard.workflows.commit_review.calibration import fit
from modelyard.workflows.commit_review.input import ReviewOptions, build_review_input
from modelyard.workflows.commit_review.spec import ReviewSpec
from modelyard.workflows.commit_review.workflow import (
    COMMIT_REVIEW_KIND,
    review_steps,
    snapshot_step,
)
from modelyard.workflows.council.evidence import Evidence, InvalidEvidence, select_evidence
from modelyard.workflows.council.panel import PanelSelector
from modelyard.workflows.council.spec import TimeBudget
from modelyard.workflows.council.state import CouncilState

_MAX_EVIDENCE_ITEMS = 20
_MAX_EVIDENCE_CHARS = 250_000


class VerifyRequest(RunOptions, WithRepo):
    """Asks for a commit review of some files, by default those that the commit changed."""

    snapshot_id: str = Field(description="Commit SHA.")
    target_paths: tuple[TreePath, ...] | None = Field(
        None, max_length=1000, description="Default: changed files."
    )
    tier: Annotated[TierName, AnyCase] = "balanced"
    rubric_focus: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    confidence_threshold: float = Field(0.7, ge=0, le=1)
    evidence: Evidence = ()
    # These two are set by Modelyard's own clients.
    snapshot: SkipJsonSchema[Snapshot | None] = None
    for_gate: SkipJsonSchema[bool] = False

    @field_validator("snapshot_id")
    @classmethod
    def _is_a_sha(cls, typed: str) -> str:
        sha = typed.strip().lower()
        if not (7 <= len(sha) <= 40 and set(sha) <= set("0123456789abcdef")):
            raise ValueError(
                f"{short_repr(typed)} is not 7 to 40 hex digits; "
                "`git rev-parse HEAD` gives a commit's"
            )
        return sha

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if (count := len(self.evidence)) > _MAX_EVIDENCE_ITEMS:
            raise InvalidEvidence(f" has {count} items; the limit is {_MAX_EVIDENCE_ITEMS}")
        if (chars := sum(len(item.content) for item in self.evidence)) > _MAX_EVIDENCE_CHARS:
            raise InvalidEvidence(
                f" has {chars:,} characters; the limit is {_MAX_EVIDENCE_CHARS:,}"
            )
        sent = self.snapshot
        if sent and not (sent.failure or sent.commit.startswith(self.snapshot_id)):
            raise ValueError("snapshot.commit is not the commit that snapshot_id names")
        return self

    def snapshot_request(self, max_chars: int) -> SnapshotRequest:
        named = self.target_paths
        return SnapshotRequest(snapshot_id=self.snapshot_id, named=named, max_chars=max_chars)


async def verify(context: SubmitContext, caller: Caller, request: VerifyRequest) -> RunRef:
    council = context.catalog.council
    if request.for_gate and council.coverage_policy == "warn":
        raise InvalidRequest(
            'with coverage_policy = "warn" a change could pass unread, so the gate refuses it; '
            'set "clamp" or "fail" under [council]'
        )

    snapshot = request.snapshot or Snapshot(failure="the commit was never read")
    spec = await _review_spec(context, caller, request, snapshot)
    if request.snapshot:
        steps = review_steps(spec, CouncilState(()))
    else:
        with repository_remedy():
            if request.repo_path is None:
                raise InvalidRequest("this server cannot read your repository")
            location = await context.repos.locate(caller.name, request.repo_path)
        steps = [snapshot_step(request.snapshot_request(spec.options.max_chars), location)]

    paths = request.target_paths or spec.review_input.coverage.reviewed
    title = one_line(f"{request.snapshot_id[:12]} {', '.join(paths)}", 80)
    submit_options = request.submit_options(caller, COMMIT_REVIEW_KIND, deduplicate=True)
    return await submit_council(context, COMMIT_REVIEW_KIND, title, spec, steps, submit_options)


@contextmanager
def repository_remedy() -> Iterator[None]:
    """Add to an error about the repository the two ways in which a review can reach one."""
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(
            f"{error}. Either run `modelyard gate` or `modelyard mcp` where the repository is, "
            "so that its files are sent, or name a repo_path that a worker has registered"
        ) from None


async def _review_spec(
    context: SubmitContext, caller: Caller, request: VerifyRequest, snapshot: Snapshot
) -> ReviewSpec:
    council = context.catalog.council
    tier = council.tiers[request.tier]
    multiplier = context.settings.council_timeout_multiplier
    conditions = await context.registry.routing_conditions(
        caller.name, local_only=request.local_only
    )
    selector = PanelSelector(context.catalog, conditions)
    options = ReviewOptions(
        snapshot_id=request.snapshot_id,
        target_paths=request.target_paths,
        rubric_focus=request.rubric_focus,
        confidence_threshold=request.confidence_threshold,
        tier=request.tier,
        max_chars=tier.verify_chars,
        evidence_chars=tier.evidence_chars,
        rules=VerifyRules.model_validate(council.model_dump(exclude={"tiers"})),
    )
    evidence = select_evidence(request.evidence, tier.evidence_chars, may_block=True)
    review_input, prompt = build_review_input(snapshot, options, evidence)
    return ReviewSpec(
        id=new_run_id(),
        panel=selector.panel(request.tier),
        time_budget=TimeBudget.of(tier, multiplier, request.deadline_s, doubled=True),
        max_tokens=tier.max_tokens,
        evidence=evidence,
        prompt=prompt,
        options=options,
        review_input=review_input,
        screener=None if council.screening == "off" else selector.panel("quick").members[0],
        calibration=fit(await context.audit.feedback_counts()),
    )
