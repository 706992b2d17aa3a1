"""Read what councils have left in the record, and add a person's word on a verdict."""

from typing import Annotated

from pydantic import BaseModel, Field

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Json, Strict
from modelyard.domain.callers import Caller
from modelyard.operations.base import RunId, Sparse
from modelyard.operations.council import AnyCase
from modelyard.operations.runs import RunRequest
from modelyard.workflows.commit_review.calibration import RECORDS_NEEDED
from modelyard.workflows.council.transcript import AuditEntry, hash_of
lazy from modelyard.app.build import Service


class AuditRequest(Strict):
    verification_id: RunId | None = None
    validate_integrity: bool = False
    expected_hash: Annotated[str, AnyCase] | None = None
    offset: int = Field(0, ge=0)

    @property
    def page_offset(self) -> int:
        return self.offset


class AuditReport(Sparse):
    """The list, or one transcript."""

    verifications: list[AuditEntry] | None = None
    total_count: int | None = None
    verification_id: str | None = None
    integrity_hash: str | None = None
    integrity_valid: bool | None = None
    integrity_error: str | None = None
    stages: dict[str, Json] | None = None


class FeedbackRequest(RunRequest):
    upheld: bool


class Feedback(BaseModel):
    records: int
    records_needed: int = RECORDS_NEEDED


async def audit(service: Service, caller: Caller, request: AuditRequest) -> AuditReport:
    validating = request.validate_integrity or request.expected_hash is not None
    if request.verification_id is None:
        if validating:
            raise InvalidRequest("to validate a transcript, give its verification_id")
        entries, total = await service.audit.entries(caller.owner_filter)
        return AuditReport(verifications=entries, total_count=total)
    transcript = await service.audit.transcript(request.verification_id, caller.owner_filter)
    digest = hash_of(transcript.stages)
    report = AuditReport(
        verification_id=request.verification_id, integrity_hash=digest, stages=transcript.stages
    )
    if validating:
        report.integrity_error = _mismatch(digest, transcript.stored_hash, request.expected_hash)
        report.integrity_valid = report.integrity_error is None
    return report


async def record_feedback(service: Service, caller: Caller, request: FeedbackRequest) -> Feedback:
    records = await service.audit.record_feedback(
        request.run_id, caller.owner_filter, upheld=request.upheld
    )
    return Feedback(records=records)


def _mismatch(digest: str, stored: str | None, expected: str | None) -> str | None:
    if stored is None:
        return "no hash is stored, because the run has not concluded"
    if digest != stored:
        return f"the transcript has changed since it was written, when its hash was {stored}"
    return None if expected in (None, digest) else "the hash is not the expected one"
