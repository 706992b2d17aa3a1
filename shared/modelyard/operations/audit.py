"""Read councils' transcripts, and record a person's feedback on a verdict."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, Field

from modelyard.base.errors import Conflict, InvalidRequest, NotFound
from modelyard.base.validation import AnyCase, Json, Strict, omitted_if
from modelyard.domain.callers import Caller
from modelyard.domain.runs import RunStatus
from modelyard.operations.base import RunId
from modelyard.operations.context import AuditContext
from modelyard.operations.runs import RunRequest
from modelyard.workflows.commit_review.calibration import RECORDS_NEEDED
from modelyard.workflows.commit_review.result import ReviewResult
from modelyard.workflows.commit_review.workflow import COMMIT_REVIEW_KIND
from modelyard.workflows.council.consult import COUNCIL_KIND
from modelyard.workflows.council.result import AuditedResult
from modelyard.workflows.council.transcript import hash_of, stages_of
lazy from modelyard.engine.audit import AuditedRun, AuditRecord

_AUDITED_KINDS = (COUNCIL_KIND, COMMIT_REVIEW_KIND)
_LISTED = 50


class AuditRequest(Strict):
    """Asks for one transcript or, with no id, for the list."""

    verification_id: RunId | None = None
    validate_integrity: bool = False
    expected_hash: Annotated[str, AnyCase] | None = None
    offset: int = Field(0, ge=0)


class AuditEntry(BaseModel):
    """A line in the list of transcripts."""

    verification_id: str
    kind: str
    status: RunStatus
    outcome: str | None
    tier: str | None
    title: str
    created_at: datetime


class AuditReport(BaseModel):
    """The list, or one transcript. Fields that do not apply are left out."""

    verifications: list[AuditEntry] | None = omitted_if(None)
    total_count: int | None = omitted_if(None)
    verification_id: str | None = omitted_if(None)
    integrity_hash: str | None = omitted_if(None)
    integrity_valid: bool | None = omitted_if(None)
    # Null when a validation found nothing wrong; left out when none was asked for.
    integrity_error: str | None = omitted_if("")
    stages: dict[str, Json] | None = omitted_if(None)


class FeedbackRequest(RunRequest):
    """Says whether a person agreed with a commit review's verdict."""

    upheld: bool


class Feedback(BaseModel):
    """How much feedback there is, and how much calibration needs."""

    records: int
    records_needed: int = RECORDS_NEEDED


async def audit(context: AuditContext, caller: Caller, request: AuditRequest) -> AuditReport:
    validating = request.validate_integrity or request.expected_hash is not None
    if request.verification_id is None:
        if validating:
            raise InvalidRequest("to validate a transcript, give its verification_id")
        newest, total = await context.audit.newest(_AUDITED_KINDS, caller.owner_filter, _LISTED)
        return AuditReport(verifications=list(map(_entry, newest)), total_count=total)

    run, stored_input, steps = await _find(context, caller, request.verification_id)
    stages = stages_of(stored_input, steps, run.result)
    digest = hash_of(stages)
    report = AuditReport(verification_id=run.id, integrity_hash=digest, stages=stages)
    if validating:
        stored_hash = AuditedResult.model_validate(run.result or {}).integrity_hash
        report.integrity_error = _mismatch(digest, stored_hash, request.expected_hash)
        report.integrity_valid = report.integrity_error is None
    return report


async def record_feedback(
    context: AuditContext, caller: Caller, request: FeedbackRequest
) -> Feedback:
    run = (await _find(context, caller, request.run_id)).run
    if run.kind != COMMIT_REVIEW_KIND or run.status != "succeeded":
        raise Conflict(f"run {run.id} reached no verify verdict to uphold or overturn")
    confidence = ReviewResult.model_validate(run.result).confidence
    records = await context.audit.record_feedback(run, confidence, upheld=request.upheld)
    return Feedback(records=records)


async def _find(context: AuditContext, caller: Caller, run_id: str) -> AuditRecord:
    if record := await context.audit.find(run_id, _AUDITED_KINDS, caller.owner_filter):
        return record
    raise NotFound(
        f"there is no verification or council {run_id}; an audit with no id lists them",
        verification_id=run_id,
    )


def _entry(run: AuditedRun) -> AuditEntry:
    # Not validated: a result that was tampered with must still be listed, so as to be audited.
    result = run.result or {}
    return AuditEntry(
        verification_id=run.id,
        kind=run.kind,
        status=run.status,
        outcome=result.get("verdict" if run.kind == COMMIT_REVIEW_KIND else "status"),
        tier=result.get("tier"),
        title=run.title,
        created_at=datetime.fromtimestamp(run.created_at, UTC),
    )


def _mismatch(digest: str, stored: str, expected: str | None) -> str | None:
    if not stored:
        return "no hash is stored, because the run has not concluded"
    if digest != stored:
        return f"the transcript has changed since it was written, when its hash was {stored}"
    return None if expected in (None, digest) else "the hash is not the expected one"
