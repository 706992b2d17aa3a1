"""Describe each route's inputs. The operations parse their own, so FastAPI cannot infer them."""

from typing import Any

from modelyard.operations.base import Operation
from modelyard.operations.schemas import flat_schema
from modelyard_api.errors import ErrorBody

MAX_WAIT_S = 3600

BEARER_SCHEME = {"bearer": {"type": "http", "scheme": "bearer"}}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request was refused."},
    503: {"model": ErrorBody, "description": "The database or Redis is unavailable."},
}
_WAIT = {
    "name": "wait",
    "in": "query",
    "description": "Seconds to wait for the run to end, or to need its caller.",
    "schema": {"type": "number", "minimum": 0, "maximum": MAX_WAIT_S, "default": 0},
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A retry with this key gets the same run.",
    "schema": {"type": "string", "maxLength": 200},
}
# These shape an MCP tool's reply; over HTTP `wait` does that, and results are not paged.
_MCP_ONLY = {"get_run": "offset"}


def describe_inputs(operation: Operation[Any, Any], returns_run: bool) -> dict[str, Any]:
    schema = flat_schema(operation.request)
    fields = schema.get("properties", {})
    for name in ("background", _MCP_ONLY.get(operation.name)):
        fields.pop(name, None)
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": fields.pop(name)}
        for name in operation.path_fields
    ]
    described: dict[str, Any] = {"parameters": parameters}
    if returns_run:
        parameters.append(_WAIT)
    if "idempotency_key" in fields:
        parameters.append(_IDEMPOTENCY_KEY)
    if operation.method == "GET":
        parameters += [{"name": name, "in": "query", "schema": of} for name, of in fields.items()]
    elif fields:
        required = [name for name in schema.pop("required", ()) if name in fields]
        body = schema | {"required": required} if required else schema
        content = {"application/json": {"schema": body}}
        described["requestBody"] = {"required": bool(required), "content": content}
    return described
