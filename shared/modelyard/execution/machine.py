"""What belongs to this machine: its agent CLIs, and the repositories that they may work in."""

import asyncio
from pathlib import Path

from modelyard.agent.cli.agent import CliAgent
from modelyard.base.errors import ConfigError, InvalidRequest
from modelyard.base.settings import Settings
from modelyard.catalog.schema import Catalog
from modelyard.domain.repos import RepoLocation
from modelyard.domain.workers import WorkerOptions
from modelyard.providers import failures
from modelyard.workspace.git import repository_at
from modelyard.workspace.worktrees import Worktrees


class Machine:
    """This machine's agent CLIs, registered repositories and worktrees.

    It has no CLIs and no repositories unless its worker has an owner or is shared.
    """

    def __init__(self, catalog: Catalog, settings: Settings, options: WorkerOptions) -> None:
        self.allows_repos = bool(options.owner or options.shared)
        if options.owner and options.shared:
            raise ConfigError("a worker is either one user's or shared; drop --owner or --share")
        if options.repos and not self.allows_repos:
            raise ConfigError("say whose steps may use --repo: add --owner USER, or --share")

        self.id = settings.ensure_host_id() if self.allows_repos else ""
        try:
            self.repos = sorted({str(repository_at(path.expanduser())) for path in options.repos})
        except InvalidRequest as error:
            raise ConfigError(f"--repo: {error}") from None
        self.worktrees = Worktrees(settings.home)

        self.clis = {
            name: CliAgent(provider, provider.cli)
            for name, provider in catalog.providers.items()
            if provider.cli and provider.enabled and self.allows_repos
            if options.providers is None or name in options.providers
        }
        self.installed: list[str] = []
        self.look_for_clis()

    def look_for_clis(self) -> None:
        self.installed = [name for name, cli in self.clis.items() if cli.program]

    async def cleanup(self) -> None:
        """Notice CLIs that were installed or removed, and delete worktrees that a crash left."""
        await asyncio.to_thread(self.look_for_clis)
        await asyncio.to_thread(self.worktrees.remove_leftovers)

    def folder_of(self, location: RepoLocation) -> Path:
        """A repository's folder, checked to be still the one that was registered.

        A registered path has no symlink in it, so one that has gained a link leads elsewhere.
        """
        folder = Path(location.repo)
        if folder.resolve() != folder or not (folder / ".git").exists():
            raise failures.CallerFault(f"{folder} is no longer the repository that was registered")
        return folder
