"""The providers that this process itself can call."""

import os
import secrets
import socket
from collections.abc import Collection

from modelyard.catalog.schema import LOCAL, Catalog, Rung
from modelyard.errors import ConfigError
from modelyard.gateway.reports import Advert
from modelyard.providers.endpoint import Endpoint, key_for
from modelyard.providers.inventory import LocalServer
from modelyard.providers.local import LocalDetector
from modelyard.providers.openai_chat import OpenAIChat
from modelyard.settings import Settings
from modelyard.validation import suggest


class Reach:
    def __init__(
        self, catalog: Catalog, settings: Settings, only: Collection[str] | None = None
    ) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.endpoints = _hosted_endpoints(catalog, only)
        self.chat = OpenAIChat(catalog.timeouts)
        self.detector = LocalDetector(catalog, settings, self.chat)
        self.local: LocalServer | None = None
        self._serves_local = only is None or LOCAL in only

    async def detect_local(self) -> None:
        if self._serves_local:
            self.local = await self.detector.detect()

    def find(self, rung: Rung) -> tuple[Endpoint, Rung] | None:
        """Where to send `rung`, and the rung with the model id that is really asked for."""
        if rung.provider != LOCAL:
            endpoint = self.endpoints.get(rung.provider)
            return (endpoint, rung) if endpoint else None
        if self.local and (model := self.local.model_for(rung.model)):
            return self.detector.endpoint(self.local), Rung(LOCAL, model)
        return None

    def advert(self) -> Advert:
        return Advert(name=self.name, providers=list(self.endpoints), local=self.local)


def _hosted_endpoints(catalog: Catalog, only: Collection[str] | None) -> dict[str, Endpoint]:
    endpoints = {}
    for name, provider in catalog.providers.items():
        if name != LOCAL and provider.enabled and provider.base_url:
            key = key_for(provider)
            if key or not provider.api_key_env:
                endpoints[name] = Endpoint(provider, provider.base_url, key)
    if only is None:
        return endpoints
    for name in only:
        if (asked := catalog.providers.get(name)) is None:
            raise ConfigError(f"unknown provider {name!r}; {suggest(name, catalog.providers)}")
        if not asked.enabled:
            raise ConfigError(f"{name} is disabled in the config file")
        if name != LOCAL and name not in endpoints:
            raise ConfigError(f"{name} has no key: set {asked.api_key_env}")
    return {name: endpoint for name, endpoint in endpoints.items() if name in only}
