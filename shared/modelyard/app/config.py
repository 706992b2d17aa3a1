"""All that a process is told at start-up, read and checked once."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from modelyard.base.settings import Settings
from modelyard.catalog.load import load_catalog
from modelyard.catalog.schema import Catalog
from modelyard.roles.library import load_roles
from modelyard.routing.router import Router
lazy from modelyard.base.logs import configure_logging


@dataclass(frozen=True)
class AppConfig:
    """The settings, the catalog, and a router that holds the roles."""

    settings: Settings
    catalog: Catalog
    router: Router

    @classmethod
    def load(cls, settings: Settings | None = None) -> Self:
        settings = settings or Settings.from_environment()
        catalog = load_catalog(settings)
        roles = load_roles(settings.roles_folder if settings.roles_folder.is_dir() else None)
        return cls(settings, catalog, Router(catalog, roles))


@dataclass(frozen=True)
class ProcessRole:
    """How a process is to behave."""

    # Only a long-lived process prunes old runs, and adopts those whose own process has gone.
    long_lived: bool = False
    # Whether its one caller is the user of this machine, who may name any repository on it.
    trusts_local_paths: bool = False
    # The repositories that an embedded server registers.
    repos: Collection[Path] = ()
    # How long its calls in flight may take to finish once it is told to stop.
    drain_s: float = 0.0


def start_process() -> AppConfig:
    """Set up a server's logging, and load its configuration."""
    settings = Settings.from_environment()
    configure_logging(settings.log_level, as_json=settings.log_format == "json")
    return AppConfig.load(settings)
