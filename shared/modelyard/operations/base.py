"""The `Operation` type, and the request fields that several operations share."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    StringConstraints,
    ValidationError,
)

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Strict, explain
from modelyard.domain.callers import Caller
from modelyard.domain.runs import SubmitOptions
from modelyard.domain.views import RunRef
from modelyard.operations.context import OperationContext

RunId = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[\w-]{1,64}$")]
TimeoutMs = Annotated[int, Field(ge=1, le=600_000)]
Usd = Annotated[float, Field(ge=0, le=1e9)]


@dataclass(frozen=True)
class Operation[Request: Strict, Response: BaseModel]:
    """One thing that a user can do, with its tool name, its route and its types."""

    name: str
    method: Literal["GET", "POST"]
    path: str
    description: str
    request: type[Request]
    response: type[Response]
    handler: Callable[[OperationContext, Caller, Request], Awaitable[Response]]
    # "spends" calls a model; "edits" does, and may change the caller's files; "stops" ends
    # work that is under way; "changes" is any other write.
    effect: Literal["reads", "spends", "edits", "stops", "changes"] = "reads"
    is_tool: bool = True
    admin_only: bool = False
    # What becomes of its run if an MCP call ends early. Runs that cost more to repeat outlast a
    # lost connection, and stop only if the client says so.
    if_abandoned: Literal["keep", "cancel", "cancel_if_told"] = "keep"
    # Whether its request has an `offset`, from which a long result is read on.
    is_paged: bool = False

    @property
    def returns_run(self) -> bool:
        """Whether it returns a run's id, which front-ends turn into the run itself."""
        return self.response is RunRef

    @property
    def spends(self) -> bool:
        return self.effect in ("spends", "edits")

    @property
    def path_fields(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    def parse(self, arguments: Any) -> Request:
        try:
            return self.request.model_validate(arguments)
        except ValidationError as error:
            raise InvalidRequest(explain(error)) from None


class NoArguments(Strict):
    """The request of an operation that takes nothing."""


class RunOptions(Strict):
    """The fields of every request that starts a run."""

    background: bool = Field(default=False, description="Return the run id at once.")
    local_only: bool | None = Field(
        None, description="Send nothing to a hosted provider. Default: if a local model is named."
    )
    max_cost_usd: Usd | None = None
    deadline_s: float | None = Field(None, gt=0, le=30 * 86400)
    idempotency_key: str | None = Field(
        None, pattern=r"^[ -~]{1,200}$", description="A retry with this key gets the same run."
    )

    def submit_options(
        self, caller: Caller, operation: str, *, deduplicate: bool = False
    ) -> SubmitOptions:
        """The engine's options for this request, with a hash by which a repeat is recognised."""
        digest = None
        if self.idempotency_key or deduplicate:
            body = self.model_dump_json(exclude={"background"}, exclude_defaults=True)
            digest = hashlib.sha256(f"{operation} {body}".encode()).hexdigest()
        return SubmitOptions(
            owner=caller.name,
            max_cost_usd=self.max_cost_usd,
            deadline_s=self.deadline_s,
            idempotency_key=self.idempotency_key,
            request_hash=digest,
            deduplicate=deduplicate,
        )
