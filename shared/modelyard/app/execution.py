"""Build and start the parts that run steps, for a worker or an embedded process."""

import asyncio

from modelyard.app.config import ProcessRole
from modelyard.app.core import Core
from modelyard.base.process_locks import ProcessLocks
from modelyard.domain.rungs import LOCAL
from modelyard.engine.cleanups import CleanupStore
from modelyard.engine.lost_calls import LostCalls
from modelyard.engine.step_store import StepStore
from modelyard.execution.cleaner import Cleaner
from modelyard.execution.executor import Executor
from modelyard.execution.handlers import StepHandlers
from modelyard.execution.maintenance import Maintenance
from modelyard.execution.pool import ProviderPool
from modelyard.execution.presence import Presence
from modelyard.execution.takeover import Takeover
from modelyard.gateway.chain import Gateway

_DETECT_EVERY_S = 15.0
_PRUNE_EVERY_S = 60.0


def build_executor(core: Core, pool: ProviderPool) -> Executor:
    catalog, storage = core.config.catalog, core.storage
    gateway = Gateway(catalog, pool, storage.registry, core.admission)
    handlers = StepHandlers(catalog, pool, gateway, storage.registry, storage.redis)
    only_for = None if pool.info.embedded else pool.info.owner
    executor = Executor(
        StepStore(core.transactions, pool.info.name), handlers, core.model_stats, only_for
    )
    core.transactions.subscribers.append(executor.abort_stopped_runs)
    return executor


async def start_executor(
    core: Core, pool: ProviderPool, executor: Executor, role: ProcessRole
) -> Presence:
    """Register this process, and start the loops that keep its steps alive."""
    tasks = core.tasks
    settings, catalog = core.config.settings, core.config.catalog
    locks = ProcessLocks(settings.home)
    if pool.machine.allows_repos:
        core.stack.enter_context(locks.held_by(pool.info.name))
    local_url = settings.local_base_url or catalog.providers[LOCAL].base_url
    takeover = Takeover(pool, core.storage.registry, executor, locks, local_url)
    maintenance = Maintenance(executor, core.sweeper, takeover, catalog.runs.lease_s)
    presence = Presence(
        pool, core.storage.registry, core.transactions.dispatcher, core.storage.database
    )
    lost_calls = LostCalls(core.transactions)
    await asyncio.gather(
        maintenance.heartbeat(), presence.look_for_local_server(), lost_calls.book_all()
    )

    tasks.repeat(maintenance.heartbeat)
    tasks.repeat(maintenance.sweep)
    tasks.repeat(lost_calls.book_confirmed)
    tasks.repeat(core.admission.renew_slots)
    tasks.repeat(presence.register)
    tasks.repeat(presence.look_for_new_keys)
    tasks.repeat(presence.look_for_local_server, _DETECT_EVERY_S)
    if pool.machine.allows_repos:
        await asyncio.to_thread(pool.machine.worktrees.remove_leftovers)
        tasks.repeat(pool.machine.cleanup, _DETECT_EVERY_S)
        cleaner = Cleaner(CleanupStore(core.transactions), pool, executor)
        # Once more after steps have drained, for a command that cancels a run and exits.
        core.stack.push_async_callback(cleaner.clean_up)
        tasks.repeat(cleaner.clean_up)
    if role.long_lived:
        tasks.repeat(core.sweeper.prune, _PRUNE_EVERY_S)
    # Last on the stack, so first to run: leases are renewed for as long as steps drain.
    core.stack.push_async_callback(executor.drain, role.drain_s)
    return presence
