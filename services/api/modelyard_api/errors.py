"""The one table from an error to its HTTP form."""

from pydantic import BaseModel
from starlette.responses import JSONResponse

from modelyard import errors
from modelyard.runs.model import RunError

STATUSES: dict[type[errors.ModelyardError], int] = {
    errors.InvalidRequest: 400,
    errors.Unauthorized: 401,
    errors.BudgetExceeded: 402,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class ErrorBody(BaseModel):
    error: RunError


def error_response(error: errors.ModelyardError) -> JSONResponse:
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)
    return plain_error(status, error.code, str(error), _HEADERS.get(status), error.facts)


def plain_error(
    status: int,
    code: str,
    message: str,
    headers: dict[str, str] | None = None,
    facts: dict[str, object] | None = None,
) -> JSONResponse:
    printable = message.encode(errors="replace").decode()
    body = {"error": {"code": code, "message": printable, **(facts or {})}}
    return JSONResponse(body, status, headers)
