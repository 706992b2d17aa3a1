"""The council's operations, and how their runs read."""

from collections.abc import Callable
from typing import Any

from modelyard.operations.council import audit, consult, health, verify
from modelyard.operations.council.consult_text import render_council
from modelyard.operations.council.verify_text import render_verify
from modelyard.operations.operation import Operation
from modelyard.runs.views import RunRef, RunView
from modelyard.workflows.council import consultation
from modelyard.workflows.council.verify import workflow as verification

# fmt: off
CONSULT_COUNCIL = Operation(
    "consult_council", "POST", "/v1/council",
    "Models draft, rank each other blind, and a chairman concludes.",
    consult.CouncilRequest, RunRef, consult.consult_council, effect="spends",
)
VERIFY = Operation(
    "verify", "POST", "/v1/verify",
    "A council reviews a commit's files: pass, fail or unclear.",
    verify.VerifyRequest, RunRef, verify.verify, effect="spends",
)
AUDIT = Operation(
    "audit", "GET", "/v1/audit",
    "List verifications, or read one's transcript.",
    audit.AuditRequest, audit.AuditReport, audit.audit,
)
HEALTH_CHECK = Operation(
    "council_health_check", "POST", "/v1/council/health",
    "Whether a tier's council is ready.",
    health.HealthRequest, health.Health, health.council_health_check, effect="spends",
)
FEEDBACK = Operation(
    "record_feedback", "POST", "/v1/runs/{run_id}/feedback",
    "Record whether a person upheld a verify verdict, to calibrate later confidences.",
    audit.FeedbackRequest, audit.Feedback, audit.record_feedback, effect="changes", is_tool=False,
)
# fmt: on

OPERATIONS: list[Operation[Any, Any]] = [CONSULT_COUNCIL, VERIFY, AUDIT, HEALTH_CHECK, FEEDBACK]
RENDERERS: dict[str, Callable[[RunView], str]] = {
    consultation.KIND: render_council,
    verification.KIND: render_verify,
}
