"""The roles as MCP prompts, so that a client's own model can take one on."""

from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    GetPromptRequestParams,
    GetPromptResult,
    ListPromptsResult,
    Prompt,
    PromptArgument,
    PromptMessage,
    TextContent,
)

from modelyard.base.errors import InvalidRequest
from modelyard.base.text import paragraphs
from modelyard.clients.base import Client
from modelyard.operations.registry import LIST_ROLES

_TASK = PromptArgument(name="task", description="What to work on.", required=False)


async def list_prompts(client: Client) -> ListPromptsResult:
    roles = (await client.call(LIST_ROLES, LIST_ROLES.parse({}))).roles
    prompts = [
        Prompt(name=role.name, description=role.purpose, arguments=[_TASK]) for role in roles
    ]
    return ListPromptsResult(prompts=prompts)


async def get_prompt(client: Client, params: GetPromptRequestParams) -> GetPromptResult:
    try:
        role, *_ = (await client.call(LIST_ROLES, LIST_ROLES.parse({"name": params.name}))).roles
    except InvalidRequest as error:
        raise MCPError(INVALID_PARAMS, str(error)) from None
    text = paragraphs(role.prompt, (params.arguments or {}).get(_TASK.name))
    message = PromptMessage(role="user", content=TextContent(text=text))
    return GetPromptResult(description=role.purpose, messages=[message])
