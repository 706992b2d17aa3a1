"""Ask a provider which models it has."""

from aiohttp import ClientResponse
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from modelyard.providers import failures
from modelyard.providers.endpoint import Endpoint
from modelyard.providers.inventory import ListedModel
from modelyard.providers.openai_chat import OpenAIChat, read_body


class _Entry(BaseModel):
    id: str = Field(validation_alias=AliasChoices("id", "name"))
    size: float | None = None
    remote_host: str | None = None


class _Listing(BaseModel):
    entries: list[_Entry] = Field(validation_alias=AliasChoices("data", "models"))


async def list_models(
    chat: OpenAIChat, endpoint: Endpoint, path: str, deadline_s: float
) -> list[ListedModel] | None:
    """Read OpenAI's or Ollama's form of a model list; None if the server has no such list."""
    body = await fetch_with_key(chat, endpoint, path, deadline_s)
    try:
        entries = _Listing.model_validate_json(body).entries
    except ValidationError:
        return None
    return [
        ListedModel(
            id=entry.id.removeprefix("models/") if endpoint.provider.aliases else entry.id,
            size_gb=round(entry.size / 1e9, 1) if entry.size else None,
        )
        for entry in entries
        # Ollama also lists its cloud models, and sends their prompts off the machine.
        if not entry.remote_host
    ]


async def fetch_with_key(
    chat: OpenAIChat, endpoint: Endpoint, path: str, deadline_s: float
) -> bytes:
    return await chat.fetch(endpoint, path, deadline_s, _read_unless_refused)


async def _read_unless_refused(response: ClientResponse) -> bytes:
    # Gemini answers a bad key with 400.
    if response.status in (400, 401, 403):
        raise failures.AuthFailed(f"the key was refused (HTTP {response.status})")
    if response.status >= 500:
        raise failures.ProviderUnavailable(f"HTTP {response.status}")
    return await read_body(response)
