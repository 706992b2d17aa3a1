"""The MCP server, which offers operations as tools. It is built on the SDK's low-level server."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
import structlog
from mcp.server import Server, ServerRequestContext
from mcp_types import (
    CallToolRequestParams,
    CallToolResult,
    CancelledNotificationParams,
    GetPromptRequestParams,
    GetPromptResult,
    ListPromptsResult,
    ListToolsResult,
    PaginatedRequestParams,
)
from pydantic_core import to_json

from modelyard import __version__
from modelyard.base.errors import InvalidRequest, ModelyardError
from modelyard.base.validation import check_size, short_repr, suggest
from modelyard.clients.base import Client, raise_if_refused, wait_for
from modelyard.domain.runs import ACTIVE, RunEvent
from modelyard.domain.views import RunView
from modelyard.operations.base import Operation, RunOptions
from modelyard.operations.registry import CANCEL_RUN, GET_RUN
from modelyard.operations.runs import GetRunRequest, RunRequest
from modelyard_mcp import prompts, resources
from modelyard_mcp.cancellations import Cancellations
from modelyard_mcp.results import error_result, plain_result, run_result
from modelyard_mcp.toolsets import GetRunWithWait, Toolset

Context = ServerRequestContext[Any, Any]

log = structlog.get_logger()


def create_server(
    tools: Toolset,
    client_for: Callable[[Context], Awaitable[Client]],
    wait_s_for: Callable[[Context], float],
    on_listed: Callable[[], None] = lambda: None,
    cancellations: Cancellations | None = None,
) -> Server[Any]:
    async def list_tools(_: Context, __: PaginatedRequestParams | None) -> ListToolsResult:
        on_listed()
        return ListToolsResult(tools=list(tools.definitions.values()))

    async def call_tool(context: Context, params: CallToolRequestParams) -> CallToolResult:
        try:
            if (operation := tools.operations.get(params.name)) is None:
                advice = suggest(params.name, tools.operations)
                raise InvalidRequest(f"unknown tool {short_repr(params.name)}; {advice}")
            check_size(len(to_json(params.arguments)), "the tool's input")
            request = operation.parse(params.arguments or {})
            call = _Call(await client_for(context), context, wait_s_for(context), cancellations)
            return await call.answer(operation, request)
        except ModelyardError as error:
            return error_result(error)
        except Exception:
            log.exception("tool_crashed", tool=params.name)
            return error_result(ModelyardError("Modelyard failed; its log has the details"))

    async def list_prompts(context: Context, _: PaginatedRequestParams | None) -> ListPromptsResult:
        return await prompts.list_prompts(await client_for(context))

    async def get_prompt(context: Context, params: GetPromptRequestParams) -> GetPromptResult:
        return await prompts.get_prompt(await client_for(context), params)

    def input_schema(name: str) -> dict[str, Any] | None:
        return tools.definitions[name].input_schema if name in tools.operations else None

    server = Server(
        "modelyard",
        version=__version__,
        instructions=tools.instructions,
        get_tool_input_schema=input_schema,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_list_resources=resources.list_resources,
        on_list_resource_templates=resources.list_templates,
        on_read_resource=resources.read_resource,
    )
    if cancellations:
        server.add_notification_handler(
            "notifications/cancelled", CancelledNotificationParams, cancellations.note
        )
    return server


@dataclass(frozen=True)
class _Call:
    """One tool call: it runs the operation and, if that starts a run, waits for the run."""

    client: Client
    context: Context
    wait_s: float
    cancellations: Cancellations | None

    async def answer(self, operation: Operation[Any, Any], request: Any) -> CallToolResult:
        if isinstance(request, GetRunWithWait):
            return await self._get_run(request)
        # Without the run's id, a caller who leaves at this moment could not have the run stopped.
        with anyio.CancelScope(shield=operation.returns_run):
            result = await self.client.call(operation, request)
        if not operation.returns_run:
            if isinstance(result, RunView):
                return run_result(result)
            offset = request.offset if operation.is_paged else None
            return plain_result(result, operation.name, offset)

        if operation.effect == "stops" or request.background:
            return run_result(await wait_for(self.client, result.id, 0))
        try:
            run = await self._follow(result.id, self.wait_s)
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(5, shield=True), suppress(ModelyardError):
                if await self._is_abandoned(operation, request):
                    await self.client.call(CANCEL_RUN, RunRequest(run_id=result.id))
            raise

        raise_if_refused(run)
        shaped = run_result(run)
        # A hand-back and a plan's partial results are results. Anything less is an error.
        shaped.is_error = run.status in ("failed", "cancelled") and run.result is None
        return shaped

    async def _get_run(self, request: GetRunWithWait) -> CallToolResult:
        reading = GetRunRequest(**request.model_dump(exclude={"wait"}))
        # Read first, so that a mistyped step is refused before the wait and not after it.
        run = await self.client.call(GET_RUN, reading)
        if request.wait and run.status in ACTIVE:
            await self._follow(run.id, min(request.wait, self.wait_s))
            run = await self.client.call(GET_RUN, reading)
        return run_result(run, offset=request.offset, one_step=request.step is not None)

    async def _follow(self, run_id: str, wait_s: float) -> RunView:
        """Wait for a run, and report its progress to the client."""
        settled, messages = -1, 0

        async def report(event: RunEvent) -> None:
            nonlocal settled, messages
            if event.settled > settled:
                settled, messages = event.settled, 0
            elif (event.progress or event.phase) and settled < event.total:
                messages += 1
            else:
                return
            # The protocol wants the figure to rise with each message, so it creeps between steps.
            figure = settled + messages / (messages + 10)
            subject = event.step or (f"phase {event.phase}" if event.phase else f"run {run_id}")
            message = f"{subject}: {event.progress or event.status}"
            await self.context.session.report_progress(figure, event.total, message)

        return await wait_for(self.client, run_id, wait_s, report)

    async def _is_abandoned(self, operation: Operation[Any, Any], request: RunOptions) -> bool:
        """Whether nobody will read the answer to a call that ended early."""
        # With a key, its caller can ask for it again.
        if operation.if_abandoned == "keep" or request.idempotency_key is not None:
            return False
        if operation.if_abandoned == "cancel":
            return True
        return bool(self.cancellations and await self.cancellations.include(self.context))
