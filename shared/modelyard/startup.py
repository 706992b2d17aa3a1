"""All that a process is told at start-up, read and checked once."""

from dataclasses import dataclass, field
from typing import Self

from modelyard.agents.library import load_roles
from modelyard.catalog.load import load_catalog
from modelyard.catalog.schema import Catalog
from modelyard.gateway.offer import Offer
from modelyard.settings import Settings
from modelyard.workflows.router import Router


@dataclass(frozen=True)
class Setup:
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
class Duty:
    """What a process is for. Only one that stays up adopts runs whose own process has gone."""

    stays_up: bool = False
    is_worker: bool = False
    # Whether its one caller is the user of this machine, who may name any repository on it.
    on_site: bool = False
    offer: Offer = field(default_factory=Offer)
    drain_s: float = 0.0
