"""The errors of the chat proxy."""

from collections.abc import Sequence
from typing import Literal

from modelyard.base.errors import InvalidRequest, ModelyardError
from modelyard.domain.calls import Attempt

Cause = Literal["rejected", "rate_limited", "timeout", "no_provider", "provider_failed"]

_CAUSES: frozendict[str, Cause] = frozendict(
    {
        **dict.fromkeys(["rejected", "too_long", "refused", "effort_unsupported"], "rejected"),
        **dict.fromkeys(["limit_too_high", "limit_misnamed"], "rejected"),
        "rate_limited": "rate_limited",
        "timeout": "timeout",
    }
)


class UnknownModel(InvalidRequest):
    """A chat request names a model that is not known."""

    code = "model_not_found"


class CompletionFailed(ModelyardError):
    """No rung answered a chat. Unless given, `cause` is the one that all its attempts share."""

    code = "no_answer"

    def __init__(
        self, reason: str, attempts: Sequence[Attempt], cause: Cause | None = None
    ) -> None:
        shown = {"model", "outcome", "error", "latency_ms"}
        super().__init__(reason, attempts=[each.model_dump(include=shown) for each in attempts])
        self.cause: Cause = cause or _shared_cause(attempts)


class WorkerAbandoned(CompletionFailed):
    """A chat was given up on while a worker had it, so what it cost there is not yet known."""


def _shared_cause(attempts: Sequence[Attempt]) -> Cause:
    if not attempts:
        return "no_provider"
    causes: set[Cause] = {_CAUSES.get(attempt.outcome, "provider_failed") for attempt in attempts}
    return causes.pop() if len(causes) == 1 else "provider_failed"
