"""What an operation is, and what operations share."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from modelyard.callers import Caller
from modelyard.errors import InvalidRequest
from modelyard.runs.model import Terms
from modelyard.runs.views import RunRef
from modelyard.validation import Strict, explain

if TYPE_CHECKING:
    from modelyard.service import Service

Request = TypeVar("Request", bound=Strict)
Response = TypeVar("Response", bound=BaseModel)

RunId = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[\w-]{1,64}$")]
TimeoutMs = Annotated[int, Field(ge=1, le=600_000)]
Usd = Annotated[float, Field(ge=0, le=1e9)]


@dataclass(frozen=True)
class Operation(Generic[Request, Response]):
    name: str
    method: Literal["GET", "POST"]
    path: str
    description: str
    request: type[Request]
    response: type[Response]
    handler: Callable[[Service, Caller, Request], Awaitable[Response]]
    # "spends" calls a model; "edits" does, and may change the caller's files; "stops" ends
    # work that is under way; "changes" is any other write.
    effect: Literal["reads", "spends", "edits", "stops", "changes"] = "reads"
    is_tool: bool = True
    admin_only: bool = False

    @property
    def moves_a_run(self) -> bool:
        """Front-ends answer these with the run itself, after waiting for it if asked to."""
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
    pass


class RunOptions(Strict):
    background: bool = Field(False, description="Return the run id at once.")
    local_only: bool = Field(False, description="Send nothing to a hosted provider.")
    max_cost_usd: Usd | None = None
    deadline_s: float | None = Field(None, gt=0, le=30 * 86400)
    idempotency_key: str | None = Field(
        None, pattern=r"^[ -~]{1,200}$", description="A retry with this key gets the same run."
    )

    def terms(self, caller: Caller, operation: str, *, joins_its_twin: bool = False) -> Terms:
        digest = None
        if self.idempotency_key or joins_its_twin:
            body = self.model_dump_json(exclude={"background"}, exclude_defaults=True)
            digest = hashlib.sha256(f"{operation} {body}".encode()).hexdigest()
        limits = (self.max_cost_usd, self.deadline_s)
        return Terms(caller.name, *limits, self.idempotency_key, digest, joins_its_twin)
