"""Handlers for MCP's resource requests. Modelyard has no resources, but clients still ask."""

from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    ListResourcesResult,
    ListResourceTemplatesResult,
    ReadResourceRequestParams,
    ReadResourceResult,
)


async def list_resources(*_: object) -> ListResourcesResult:
    return ListResourcesResult(resources=[])


async def list_templates(*_: object) -> ListResourceTemplatesResult:
    return ListResourceTemplatesResult(resource_templates=[])


async def read_resource(_: object, params: ReadResourceRequestParams) -> ReadResourceResult:
    raise MCPError(
        INVALID_PARAMS, "there are no resources; get_run reads a run", {"uri": params.uri}
    )
