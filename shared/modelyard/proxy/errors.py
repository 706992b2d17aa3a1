"""A chat that no rung answered."""

from collections.abc import Sequence
from typing import Literal

from modelyard.base.errors import InvalidRequest, ModelyardError
from modelyard.domain.calls import Attempt

Cause = Literal["rejected", "rate_limited", "timeout", "no_provider", "provider_failed"]

_CAUSES: dict[str, Cause] = {
    **dict.fromkeys(["rejected", "too_long", "refused", "effort_unsupported"], "rejected"),
    "rate_limited": "rate_limited",
    "timeout": "timeout",
}


class UnknownModel(InvalidRequest):
    code = "model_not_found"


class CompletionFailed(ModelyardError):
    """Its `cause` is the one that all of its attempts share, if there is one."""

    code = "no_answer"

    def __init__(
        self, reason: str, attempts: Sequence[Attempt], cause: Cause | None = None
    ) -> None:
        shown = {"model", "outcome", "error", "latency_ms"}
        super().__init__(reason, attempts=[each.model_dump(include=shown) for each in attempts])
        causes: set[Cause] = {
            _CAUSES.get(attempt.outcome, "provider_failed") for attempt in attempts
        }
        if len(causes) > 1:
            causes = {"provider_failed"}
        self.cause: Cause = cause or (causes.pop() if causes else "no_provider")
