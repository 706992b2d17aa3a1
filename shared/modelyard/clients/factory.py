"""Open the client that the environment asks for."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import structlog

from modelyard.app.config import AppConfig, ProcessRole
from modelyard.clients.base import Client
from modelyard.clients.local_inputs import LocalInputClient
from modelyard.domain.callers import ADMIN
lazy from modelyard.app.frontend import open_frontend
lazy from modelyard.clients.http import HttpClient
lazy from modelyard.clients.local import LocalClient

log = structlog.get_logger()


@asynccontextmanager
async def open_client(config: AppConfig, role: ProcessRole) -> AsyncIterator[Client]:
    """A client of the team server if MODELYARD_URL is set, or else one in this process."""
    # Each branch loads libraries that the other has no use for.
    if config.settings.url:
        if names := config.settings.ignored_council_variables:
            log.warning("variables_ignored", names=names, why="the team server's own apply")
        async with aclosing(HttpClient(config.settings.url, config.settings.token)) as remote:
            yield LocalInputClient(remote)
    else:
        async with open_frontend(config, replace(role, trusts_local_paths=True)) as frontend:
            yield LocalInputClient(LocalClient(frontend.context, ADMIN))
