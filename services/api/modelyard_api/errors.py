"""The one table from an error to its HTTP form."""

from pydantic import BaseModel
from starlette.responses import JSONResponse

from modelyard.base import errors
from modelyard.base.text import encodable
from modelyard.domain.runs import RunError
from modelyard.proxy.errors import Cause, CompletionFailed, UnknownModel

STATUSES: frozendict[type[errors.ModelyardError], int] = frozendict(
    {
        errors.InvalidRequest: 400,
        errors.Unauthorized: 401,
        errors.BudgetExceeded: 402,
        errors.Forbidden: 403,
        errors.NotFound: 404,
        errors.Conflict: 409,
        errors.TooLarge: 413,
        errors.Unavailable: 503,
    }
)
_CHAT_STATUSES: frozendict[Cause, int] = frozendict(
    {
        "rejected": 400,
        "rate_limited": 429,
        "provider_failed": 502,
        "no_provider": 503,
        "timeout": 504,
    }
)
_OPENAI_TYPES = frozendict(
    {
        401: "authentication_error",
        402: "insufficient_quota",
        403: "permission_error",
        429: "rate_limit_error",
    }
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class ErrorBody(BaseModel):
    """The body of an error response."""

    error: RunError


def error_response(error: errors.ModelyardError) -> JSONResponse:
    status = _status_of(error)
    return plain_error(status, error.code, str(error), _HEADERS.get(status), error.facts)


def openai_error(error: errors.ModelyardError) -> tuple[int, dict[str, object]]:
    """The same error with the fields that OpenAI's clients expect."""
    status = 404 if isinstance(error, UnknownModel) else _status_of(error)
    usual_type = "invalid_request_error" if status < 500 else "api_error"
    error_type = _OPENAI_TYPES.get(status, usual_type)
    fields = {"message": str(error), "type": error_type, "param": None, "code": error.code}
    return status, {"error": fields | error.facts}


def _status_of(error: errors.ModelyardError) -> int:
    if isinstance(error, CompletionFailed):
        return _CHAT_STATUSES[error.cause]
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)


def plain_error(
    status: int,
    code: str,
    message: str,
    headers: dict[str, str] | None = None,
    facts: dict[str, object] | None = None,
) -> JSONResponse:
    body = {"error": {"code": code, "message": encodable(message), **(facts or {})}}
    return JSONResponse(body, status, headers)
