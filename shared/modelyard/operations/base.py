"""What an operation is, and what operations share."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    ValidationError,
    model_serializer,
)

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Strict, explain
from modelyard.domain.callers import Caller
from modelyard.domain.runs import SubmitOptions
from modelyard.domain.views import RunRef
lazy from modelyard.app.build import Service

Request = TypeVar("Request", bound=Strict)
Response = TypeVar("Response", bound=BaseModel)

RunId = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[\w-]{1,64}$")]
TimeoutMs = Annotated[int, Field(ge=1, le=600_000)]
Usd = Annotated[float, Field(ge=0, le=1e9)]


@dataclass(frozen=True)
class Operation[Request: Strict, Response: BaseModel]:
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
    def returns_run(self) -> bool:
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

    def submit_options(
        self, caller: Caller, operation: str, *, deduplicate: bool = False
    ) -> SubmitOptions:
        digest = None
        if self.idempotency_key or deduplicate:
            body = self.model_dump_json(exclude={"background"}, exclude_defaults=True)
            digest = hashlib.sha256(f"{operation} {body}".encode()).hexdigest()
        limits = (self.max_cost_usd, self.deadline_s)
        return SubmitOptions(caller.name, *limits, self.idempotency_key, digest, deduplicate)


class Sparse(BaseModel):
    # With a return type, pydantic would document that type in place of the model's fields.
    @model_serializer(mode="wrap")
    def _only_what_was_set(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {key: each for key, each in serialize(self).items() if key in self.model_fields_set}
