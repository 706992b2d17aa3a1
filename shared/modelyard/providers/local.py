"""Find a local model server. One counts only while it returns a list of models."""

import asyncio
from contextlib import suppress

from modelyard.catalog.schema import LOCAL, Catalog
from modelyard.errors import ConfigError
from modelyard.providers.endpoint import Endpoint
from modelyard.providers.failures import ProviderFailure
from modelyard.providers.inventory import LocalServer
from modelyard.providers.keys import Keys
from modelyard.providers.listings import list_models
from modelyard.providers.openai_chat import OpenAIChat
from modelyard.settings import Settings
from modelyard.validation import suggest

PROBE_TIMEOUT_S = 2.0
OLLAMA = "ollama"


class LocalDetector:
    def __init__(self, catalog: Catalog, settings: Settings, chat: OpenAIChat) -> None:
        self._chat = chat
        self._provider = catalog.providers[LOCAL]
        self._key = Keys(settings).find(self._provider).secret
        self.candidates = _candidates(catalog, settings) if self._provider.enabled else []

    async def detect(self) -> LocalServer | None:
        found = await asyncio.gather(*(self._probe(*candidate) for candidate in self.candidates))
        return next(filter(None, found), None)

    def endpoint(self, server: LocalServer) -> Endpoint:
        return Endpoint(self._provider, f"{server.url}/v1", self._key, server.server == OLLAMA)

    async def _probe(self, server: str, url: str) -> LocalServer | None:
        endpoint = Endpoint(self._provider, url, self._key)
        path = "/api/tags" if server == OLLAMA else "/v1/models"
        with suppress(ProviderFailure):
            if models := await list_models(self._chat, endpoint, path, PROBE_TIMEOUT_S):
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
