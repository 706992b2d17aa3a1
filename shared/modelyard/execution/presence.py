"""Keep the registry up to date with what this worker serves."""

from dataclasses import dataclass

from modelyard.dispatch.base import Dispatcher
from modelyard.execution.pool import ProviderPool
from modelyard.storage.database import Database
from modelyard.workers.registry import WorkerRegistry


@dataclass(frozen=True)
class Presence:
    """Registers a process that runs steps, and notices new keys and local servers for it."""

    pool: ProviderPool
    registry: WorkerRegistry
    dispatcher: Dispatcher
    database: Database

    async def register(self) -> None:
        health = {"cannot_store": self.database.refuses_writes}
        await self.registry.register(self.pool.info.model_copy(update=health))

    async def look_for_local_server(self) -> None:
        await self.pool.detect_local()
        await self.register()

    async def look_for_new_keys(self) -> None:
        if gained := await self.pool.reread_keys():
            me = self.pool.info
            if me.owner is None:  # one user's worker gets only what is addressed to it
                self.dispatcher.add_providers(me.name, gained)
            await self.register()
