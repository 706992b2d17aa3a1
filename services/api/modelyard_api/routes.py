"""One route for each operation, and a run's event stream."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from modelyard.base.errors import InvalidRequest, Unavailable
from modelyard.base.parsing import parse_json
from modelyard.base.validation import short_repr
from modelyard.clients.base import raise_if_refused, wait_for
from modelyard.clients.local import LocalClient
from modelyard.domain.views import RunView
from modelyard.operations.base import Operation
from modelyard.operations.registry import CANCEL_RUN, OPERATIONS
from modelyard.operations.runs import GetRunRequest
from modelyard_api.openapi import ERROR_RESPONSES, MAX_WAIT_S, describe_inputs


def operation_routes() -> APIRouter:
    router = APIRouter(responses=ERROR_RESPONSES)
    for operation in OPERATIONS:
        _add_route(router, operation)
    router.add_api_route(
        "/v1/runs/{run_id}/events",
        run_events,
        response_class=EventSourceResponse,
        operation_id="run_events",
    )
    return router


async def _visible_run(request: Request, run_id: str) -> str:
    """The run's id, checked before the stream starts, while an error can have its own status."""
    client: LocalClient = request.state.client
    run_id = CANCEL_RUN.parse({"run_id": run_id}).run_id
    await client.check_visible(run_id)
    return run_id


async def run_events(
    request: Request, visible: Annotated[str, Depends(_visible_run)]
) -> AsyncIterator[ServerSentEvent]:
    """The run's state, then its events. The stream ends once the run is no longer active."""
    # Ending without the run's last state tells the client to reconnect.
    with suppress(Unavailable):
        async with aclosing(request.state.client.events(visible)) as events:
            async for event in events:
                data = event.model_dump_json(exclude_none=True)
                yield ServerSentEvent(raw_data=data, event=event.type)


def _add_route(router: APIRouter, operation: Operation[Any, Any]) -> None:
    returns_run = operation.returns_run or operation.response is RunView

    async def endpoint(request: Request) -> Response:
        client: LocalClient = request.state.client
        query = dict(request.query_params)
        wait_s = _seconds(query.pop("wait", "0")) if returns_run else 0
        asked = operation.parse(await _fields(request, query))
        result = await client.call(operation, asked)
        if operation.returns_run or wait_s:
            result = await wait_for(client, result.id, wait_s)
            if isinstance(asked, GetRunRequest) and asked.step:  # that was the whole run
                result = await client.call(operation, asked)
            if operation.spends:
                raise_if_refused(result)
        return Response(result.model_dump_json(), media_type="application/json")

    async def _fields(request: Request, query: dict[str, str]) -> dict[str, Any]:
        fields: dict[str, Any] = query | await _body(request) | request.path_params
        key = request.headers.get("idempotency-key")
        if key and "idempotency_key" in operation.request.model_fields:
            fields["idempotency_key"] = key
        return fields

    router.add_api_route(
        operation.path,
        endpoint,
        methods=[operation.method],
        operation_id=operation.name,
        summary=operation.name.replace("_", " ").capitalize(),
        description=operation.description,
        response_model=RunView if returns_run else operation.response,
        openapi_extra=describe_inputs(operation, returns_run),
    )


async def _body(request: Request) -> dict[str, Any]:
    try:
        text = (await request.body()).decode()
    except UnicodeDecodeError:
        raise InvalidRequest("the request's body is not UTF-8; send JSON as UTF-8") from None
    body = parse_json(text, "the request's body") if text.strip() else {}
    if not isinstance(body, dict):
        raise InvalidRequest("the request's body should be a JSON object")
    return body


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) <= MAX_WAIT_S:
            return seconds
    raise InvalidRequest(f"wait should be from 0 to {MAX_WAIT_S} seconds, not {short_repr(text)}")
