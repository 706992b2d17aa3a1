"""The providers that this process itself can call."""

import asyncio
import os
import secrets
import socket
from collections.abc import Collection

from modelyard.base.errors import ConfigError
from modelyard.base.settings import Settings
from modelyard.base.validation import suggest
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.workers import KeySource, LocalServer, WorkerInfo, WorkerOptions
from modelyard.execution.machine import Machine
from modelyard.providers.discovery import LocalDetector
from modelyard.providers.http import Endpoint
from modelyard.providers.keys import Keys
from modelyard.providers.openai_chat import OpenAIChat


class ProviderPool:
    def __init__(self, catalog: Catalog, settings: Settings, options: WorkerOptions) -> None:
        only = options.providers
        self.embedded, self.owner = settings.redis_url is None, options.owner
        self.host = Machine(catalog, settings, options)
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self._catalog, self._only, self._keys = catalog, only, Keys(settings)
        self.endpoints: dict[str, Endpoint] = {}
        self._key_sources: dict[str, KeySource] = {}
        self._read_keys()
        self._check_chosen(only or ())
        self.chat = OpenAIChat(catalog.timeouts)
        self.detector = LocalDetector(catalog, settings, self.chat)
        self.local: LocalServer | None = None
        self._serves_local = only is None or LOCAL in only
        self.info = self._describe()

    async def detect_local(self) -> None:
        if self._serves_local:
            self.local = await self.detector.detect()
            self.info = self._describe()

    async def reread_keys(self) -> set[str]:
        """Returns the providers that have come within reach."""
        before = set(self.endpoints)
        await asyncio.to_thread(self._read_keys)
        self.info = self._describe()
        return self.endpoints.keys() - before

    def endpoint_for(self, rung: Rung) -> tuple[Endpoint | None, Rung]:
        """The endpoint of a rung that is served here, unless it is a CLI's, and its real id."""
        if rung.provider == LOCAL and self.local:
            model = self.local.model_for(rung.model) or rung.model
            return self.detector.endpoint(self.local), Rung(LOCAL, model)
        return self.endpoints.get(rung.provider), rung

    def _describe(self) -> WorkerInfo:
        return WorkerInfo(
            name=self.name,
            providers=list(self.endpoints),
            key_sources=self._key_sources,
            local=self.local,
            host=self.host.id,
            clis=self.host.installed,
            repos=self.host.repos,
            owner=self.owner,
            embedded=self.embedded,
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

    def _check_chosen(self, chosen: Collection[str]) -> None:
        providers = self._catalog.providers
        for name in chosen:
            if (asked := providers.get(name)) is None:
                raise ConfigError(f"unknown provider {name!r}; {suggest(name, providers)}")
            if not asked.enabled:
                raise ConfigError(f"{name} is disabled in the config file")
            if asked.cli and not self.host.is_open:
                raise ConfigError(
                    f"{name} can read this whole machine, so say whose prompts it may run: "
                    "add --owner USER, or --share on a machine that is set aside for that"
                )
            if asked.cli and name not in self.host.installed:
                raise ConfigError(
                    f"{name} is not installed: put `{asked.command or asked.cli}` on PATH"
                )
            if not asked.cli and name != LOCAL and name not in self.endpoints:
                raise ConfigError(f"{name} has no key: set {asked.api_key_env}")
