"""Find a local model server. One counts only while it returns a list of models."""

import asyncio
from contextlib import suppress

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from modelyard.base.errors import ConfigError
from modelyard.base.settings import Settings
from modelyard.base.validation import suggest
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import LOCAL
from modelyard.domain.workers import ListedModel, LocalServer
from modelyard.providers import failures
from modelyard.providers.failures import ProviderFailure
from modelyard.providers.http import Endpoint, HttpTransport, ModelResponse, read_body
from modelyard.providers.keys import Keys

_DETECT_TIMEOUT_S = 2.0
OLLAMA = "ollama"


class LocalDetector:
    """Looks for a local model server at the configured address, or else at the usual ones."""

    def __init__(self, catalog: Catalog, settings: Settings, transport: HttpTransport) -> None:
        self._transport = transport
        self._provider = catalog.providers[LOCAL]
        self._key = Keys(settings).find(self._provider).secret
        self.candidates = _candidates(catalog, settings) if self._provider.enabled else []

    async def detect(self) -> LocalServer | None:
        found = await asyncio.gather(*(self._probe(*candidate) for candidate in self.candidates))
        return next(filter(None, found), None)

    def endpoint(self, server: LocalServer) -> Endpoint:
        return Endpoint(self._provider, f"{server.url}/v1", self._key)

    async def _probe(self, server: str, url: str) -> LocalServer | None:
        endpoint = Endpoint(self._provider, url, self._key)
        path = "/api/tags" if server == OLLAMA else "/v1/models"
        with suppress(ProviderFailure):
            if models := await list_models(self._transport, endpoint, path, _DETECT_TIMEOUT_S):
                return LocalServer(server=server, url=url, models=models)
        return None


def _candidates(catalog: Catalog, settings: Settings) -> list[tuple[str, str]]:
    """Each (server, URL) to ask, best first."""
    hint = settings.local_provider and settings.local_provider.lower()
    if hint and hint not in catalog.local_servers:
        raise ConfigError(
            f"LOCAL_MODEL_PROVIDER: unknown server {hint!r}; {suggest(hint, catalog.local_servers)}"
        )
    if url := settings.local_base_url or catalog.providers[LOCAL].base_url:
        servers = [hint] if hint else [OLLAMA, "openai-compatible"]
        return [(server, url.removesuffix("/v1")) for server in servers]
    known = catalog.local_servers.items()
    return [(name, server.url) for name, server in known if hint in (None, name)]


class _ListingEntry(BaseModel):
    id: str = Field(validation_alias=AliasChoices("id", "name"))
    size: float | None = None
    remote_host: str | None = None


class _Listing(BaseModel):
    entries: list[_ListingEntry] = Field(validation_alias=AliasChoices("data", "models"))


async def list_models(
    transport: HttpTransport, endpoint: Endpoint, path: str, deadline_s: float
) -> list[ListedModel] | None:
    """Read OpenAI's or Ollama's form of a model list; None if the server has no such list."""
    body = await fetch_with_key(transport, endpoint, path, deadline_s)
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
    transport: HttpTransport, endpoint: Endpoint, path: str, deadline_s: float
) -> bytes:
    return await transport.fetch(endpoint, path, deadline_s, _read_unless_refused)


async def _read_unless_refused(response: ModelResponse) -> bytes:
    # Gemini answers a bad key with 400.
    if response.status in (400, 401, 403):
        raise failures.AuthFailed(f"the key was refused (HTTP {response.status})")
    if response.status >= 500:
        raise failures.ProviderUnavailable(f"HTTP {response.status}")
    return await read_body(response)
