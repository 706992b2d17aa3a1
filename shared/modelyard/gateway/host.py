"""What belongs to this machine: its agent CLIs, and the repositories that they may work in."""

import asyncio
from pathlib import Path

from modelyard.catalog.schema import Catalog
from modelyard.errors import ConfigError, InvalidRequest
from modelyard.gateway.offer import Offer
from modelyard.providers import failures
from modelyard.providers.cli.adapter import AgentCli
from modelyard.repos.chores import CHORES, Done
from modelyard.repos.git import repository_at
from modelyard.repos.jobs import Place
from modelyard.repos.worktrees import Worktrees
from modelyard.settings import Settings


class Host:
    def __init__(self, catalog: Catalog, settings: Settings, offer: Offer) -> None:
        self.is_open = bool(offer.owner or offer.shared)
        if offer.owner and offer.shared:
            raise ConfigError("a worker is either one user's or shared; drop --owner or --share")
        if offer.repos and not self.is_open:
            raise ConfigError("say whose steps may use --repo: add --owner USER, or --share")
        self.id = settings.ensure_host_id() if self.is_open else ""
        try:
            self.repos = sorted({str(repository_at(path.expanduser())) for path in offer.repos})
        except InvalidRequest as error:
            raise ConfigError(f"--repo: {error}") from None
        self.worktrees = Worktrees(settings.home)
        self.clis = {
            name: AgentCli(provider, provider.cli, self.worktrees)
            for name, provider in catalog.providers.items()
            if provider.cli and provider.enabled and self.is_open
            if offer.providers is None or name in offer.providers
        }
        self.installed: list[str] = []
        self.look_for_clis()

    def look_for_clis(self) -> None:
        self.installed = [name for name, cli in self.clis.items() if cli.program]

    async def tidy(self) -> None:
        await asyncio.to_thread(self.look_for_clis)
        await asyncio.to_thread(self.worktrees.remove_leftovers)

    async def do_chore(self, name: str, place: Place, text: str) -> Done:
        return await asyncio.to_thread(CHORES[name], self.folder_of(place), text)

    def folder_of(self, place: Place) -> Path:
        """A permitted path has no symlink in it, so one that has gained a link leads elsewhere."""
        folder = Path(place.repo)
        if folder.resolve() != folder or not (folder / ".git").exists():
            raise failures.CallerFault(f"{folder} is no longer the repository that was registered")
        return folder
