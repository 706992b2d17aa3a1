"""The providers that this process itself can call."""

import asyncio
import os
import secrets
import socket
from collections.abc import Collection

from modelyard.catalog.schema import LOCAL, Catalog, Rung
from modelyard.errors import ConfigError
from modelyard.gateway.reports import Advert
from modelyard.providers.endpoint import Endpoint
from modelyard.providers.inventory import LocalServer
from modelyard.providers.keys import Keys, KeySource
from modelyard.providers.local import LocalDetector
from modelyard.providers.openai_chat import OpenAIChat
from modelyard.settings import Settings
from modelyard.validation import suggest


class Reach:
    def __init__(
        self, catalog: Catalog, settings: Settings, only: Collection[str] | None = None
    ) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._catalog, self._only, self._keys = catalog, only, Keys(settings)
        self.endpoints: dict[str, Endpoint] = {}
        self._key_sources: dict[str, KeySource] = {}
        self._read_keys()
        _check_chosen(catalog, only or (), self.endpoints)
        self.chat = OpenAIChat(catalog.timeouts)
        self.detector = LocalDetector(catalog, settings, self.chat)
        self.local: LocalServer | None = None
        self._serves_local = only is None or LOCAL in only

    async def detect_local(self) -> None:
        if self._serves_local:
            self.local = await self.detector.detect()

    async def reread_keys(self) -> set[str]:
        """Returns the providers that have come within reach."""
        before = set(self.endpoints)
        await asyncio.to_thread(self._read_keys)
        return self.endpoints.keys() - before

    def find(self, rung: Rung) -> tuple[Endpoint, Rung] | None:
        """Where to send `rung`, and the rung with the model id that is really asked for."""
        if rung.provider != LOCAL:
            endpoint = self.endpoints.get(rung.provider)
            return (endpoint, rung) if endpoint else None
        if self.local and (model := self.local.model_for(rung.model)):
            return self.detector.endpoint(self.local), Rung(LOCAL, model)
        return None

    def advert(self) -> Advert:
        return Advert(
            name=self.name,
            providers=list(self.endpoints),
            key_sources=self._key_sources,
            local=self.local,
        )

    def _read_keys(self) -> None:
        endpoints, sources = {}, {}
        for name, provider in self._catalog.providers.items():
            chosen = self._only is None or name in self._only
            if chosen and name != LOCAL and provider.enabled and provider.base_url:
                key = self._keys.find(provider)
                if key.secret or not provider.api_key_env:
                    endpoints[name] = Endpoint(provider, provider.base_url, key.secret)
                    sources[name] = key.source
        self.endpoints, self._key_sources = endpoints, sources


def _check_chosen(catalog: Catalog, chosen: Collection[str], endpoints: Collection[str]) -> None:
    for name in chosen:
        if (asked := catalog.providers.get(name)) is None:
            raise ConfigError(f"unknown provider {name!r}; {suggest(name, catalog.providers)}")
        if not asked.enabled:
            raise ConfigError(f"{name} is disabled in the config file")
        if name != LOCAL and name not in endpoints:
            raise ConfigError(f"{name} has no key: set {asked.api_key_env}")
