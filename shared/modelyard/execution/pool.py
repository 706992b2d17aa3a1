"""The providers that this process itself can call."""

import asyncio
from collections.abc import Collection

from modelyard.base.errors import ConfigError
from modelyard.base.settings import Settings
from modelyard.base.validation import suggest
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.workers import KeySource, LocalServer, WorkerInfo, WorkerOptions
from modelyard.execution.agent_runner import AgentRunner
from modelyard.execution.machine import Machine
from modelyard.gateway.context import CallContext
from modelyard.providers.base import ModelAdapter
from modelyard.providers.discovery import LocalDetector
from modelyard.providers.http import Endpoint, HttpTransport
from modelyard.providers.keys import Keys
from modelyard.providers.ollama import MaybeOllamaAdapter, OllamaFinder, may_be_ollama
from modelyard.providers.openai_chat import OpenAIChatAdapter


class ProviderPool:
    """This process's HTTP endpoints, local server and agent CLIs. `info` describes them."""

    def __init__(
        self, catalog: Catalog, settings: Settings, options: WorkerOptions, name: str
    ) -> None:
        self.machine = Machine(catalog, settings, options)
        self.transport = HttpTransport(catalog.timeouts)
        self.endpoints: dict[str, Endpoint] = {}
        self.local: LocalServer | None = None
        self._catalog = catalog
        self._name = name
        self._owner = options.owner
        self._embedded = settings.is_embedded
        self._chosen = options.providers
        self._keys = Keys(settings)
        self._ollamas = OllamaFinder(self.transport)
        self._key_sources: dict[str, KeySource] = {}

        self._read_keys()
        self._check_chosen(self._chosen or ())
        self._detector = LocalDetector(catalog, settings, self.transport)
        self.info = self._describe()

    async def aclose(self) -> None:
        await self.transport.aclose()

    async def detect_local(self) -> None:
        if self._is_chosen(LOCAL):
            self.local = await self._detector.detect()
            self.info = self._describe()

    async def reread_keys(self) -> set[str]:
        """Read the keys again, and return the providers that have newly become callable."""
        before = set(self.endpoints)
        await asyncio.to_thread(self._read_keys)
        self.info = self._describe()
        return self.endpoints.keys() - before

    def adapter_for(self, rung: Rung, context: CallContext) -> tuple[ModelAdapter, Rung]:
        """The adapter for a rung that is served here, and the rung with its model's real id."""
        timeouts = self._catalog.timeouts
        if agent := self.machine.clis.get(rung.provider):
            default_limit_s = timeouts.cli_s if context.interactive else timeouts.cli_job_s
            return AgentRunner(agent, self.machine, context.call, default_limit_s), rung
        if rung.provider == LOCAL and self.local:
            endpoint = self._detector.endpoint(self.local)
            rung = Rung(LOCAL, self.local.model_for(rung.model) or rung.model)
        else:
            endpoint = self.endpoints[rung.provider]
        # A call that has a time limit of its own is ended by that, which comes just before this.
        deadline_s = max(timeouts.attempt_s, (context.call.timeout_s or -1) + 1)
        if may_be_ollama(endpoint):
            return MaybeOllamaAdapter(self.transport, endpoint, deadline_s, self._ollamas), rung
        return OpenAIChatAdapter(self.transport, endpoint, deadline_s), rung

    def _is_chosen(self, provider: str) -> bool:
        return self._chosen is None or provider in self._chosen

    def _describe(self) -> WorkerInfo:
        return WorkerInfo(
            name=self._name,
            providers=list(self.endpoints),
            key_sources=self._key_sources,
            local=self.local,
            host=self.machine.id,
            clis=self.machine.installed,
            repos=self.machine.repos,
            owner=self._owner,
            embedded=self._embedded,
        )

    def _read_keys(self) -> None:
        endpoints = {}
        sources = {}
        for name, provider in self._catalog.providers.items():
            if self._is_chosen(name) and name != LOCAL and provider.enabled and provider.base_url:
                key = self._keys.find(provider)
                if key.secret or not provider.api_key_env:
                    endpoints[name] = Endpoint(provider, provider.base_url, key.secret)
                    sources[name] = key.source
        self.endpoints = endpoints
        self._key_sources = sources

    def _check_chosen(self, chosen: Collection[str]) -> None:
        """Refuse to start with a provider that was asked for by name, and cannot be served."""
        providers = self._catalog.providers
        for name in chosen:
            if (asked := providers.get(name)) is None:
                raise ConfigError(f"unknown provider {name!r}; {suggest(name, providers)}")
            if not asked.enabled:
                raise ConfigError(f"{name} is disabled in the config file")
            if asked.cli and not self.machine.allows_repos:
                raise ConfigError(
                    f"{name} can read this whole machine, so say whose prompts it may run: "
                    "add --owner USER, or --share on a machine that is set aside for that"
                )
            if asked.cli and name not in self.machine.installed:
                raise ConfigError(
                    f"{name} is not installed: put `{asked.command or asked.cli}` on PATH"
                )
            if not asked.cli and name != LOCAL and name not in self.endpoints:
                raise ConfigError(f"{name} has no key: set {asked.api_key_env}")
