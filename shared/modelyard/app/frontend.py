"""Build a front-end: the API, an MCP server or a command. An embedded one also runs steps."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from modelyard.accounting.usage_buffer import UsageBuffer
from modelyard.app.config import AppConfig, ProcessRole
from modelyard.app.core import Core, build_core, new_process_name, open_pool, open_storage
from modelyard.app.execution import build_executor, start_executor
from modelyard.auth.users import UserStore
from modelyard.dispatch.local import LocalDispatcher
from modelyard.domain.callers import ADMIN
from modelyard.domain.workers import WorkerOptions
from modelyard.engine.audit import AuditStore
from modelyard.engine.engine import Engine
from modelyard.engine.events import Listeners
from modelyard.engine.lost_calls import LostCalls
from modelyard.engine.queries import RunReader
from modelyard.execution.pool import ProviderPool
from modelyard.execution.presence import Presence
from modelyard.gateway.chain import Gateway
from modelyard.gateway.streams import StreamSubscriber
from modelyard.monitoring.monitor import Monitor
from modelyard.operations.context import OperationContext
from modelyard.proxy.completions import Completions
from modelyard.proxy.worker_proxy import WorkerProxy
from modelyard.workers.placement import RepoLocator
lazy from modelyard.app.cluster import join_cluster  # an embedded process never loads Celery


@dataclass(frozen=True)
class Frontend:
    """An open front-end: what its operations run on, and its way to serve chats."""

    context: OperationContext
    core: Core
    name: str
    usage: UsageBuffer
    # The providers of an embedded process. A cluster's front-end has none until it serves chats.
    pool: ProviderPool | None

    def open_chats(self) -> Completions:
        """Start serving chats. In a cluster, it calls the providers that it has keys for itself."""
        core, config = self.core, self.core.config
        chunks = StreamSubscriber(core.storage.redis)
        pool = self.pool
        if pool is None:
            pool = open_pool(config, WorkerOptions(), self.name, core.stack)
            core.tasks.spawn(core.admission.keep_listening())
            core.tasks.spawn(chunks.keep_listening())
            core.tasks.repeat(core.admission.renew_slots)
            core.tasks.repeat(pool.reread_keys)
            core.tasks.repeat(LostCalls(core.transactions).book_confirmed)

        registry = core.storage.registry
        gateway = Gateway(config.catalog, pool, registry, core.admission)
        worker_proxy = WorkerProxy(self.context.engine, chunks, registry)
        completions = Completions(config.router, gateway, self.usage, worker_proxy)
        core.stack.push_async_callback(self.usage.aclose)
        core.tasks.repeat(self.usage.flush)
        core.tasks.repeat(completions.forget_routes)
        return completions


@asynccontextmanager
async def open_frontend(config: AppConfig, role: ProcessRole) -> AsyncIterator[Frontend]:
    name = new_process_name()
    listeners = Listeners()
    async with AsyncExitStack() as stack:
        presence = None
        if redis_url := config.settings.redis_url:
            core, _, events = await join_cluster(
                config, redis_url, stack, long_lived=role.long_lived
            )
            core.tasks.spawn(events.keep_reading(listeners))
        else:
            core, presence = await _embed(config, role, name, stack)
            core.transactions.subscribers.append(listeners.deliver)

        usage = UsageBuffer(
            core.storage.database, core.model_stats, name, config.catalog.runs.lease_s
        )
        context = _operation_context(core, role, listeners, usage, presence)
        yield Frontend(context, core, name, usage, presence.pool if presence else None)


async def _embed(
    config: AppConfig, role: ProcessRole, name: str, stack: AsyncExitStack
) -> tuple[Core, Presence]:
    """Make this process its own cluster. Its CLIs and repositories are the admin's."""
    pool = open_pool(config, WorkerOptions(repos=role.repos, owner=ADMIN.name), name, stack)
    storage = await open_storage(config, stack)
    dispatcher = LocalDispatcher()
    core = build_core(
        config, stack, storage, dispatcher, executor_id=name, long_lived=role.long_lived
    )
    stack.push_async_callback(core.sweeper.leave)
    stack.push_async_callback(dispatcher.aclose)

    executor = build_executor(core, pool)
    dispatcher.deliver_to(executor)
    return core, await start_executor(core, pool, executor, role)


def _operation_context(
    core: Core,
    role: ProcessRole,
    listeners: Listeners,
    usage: UsageBuffer,
    presence: Presence | None,
) -> OperationContext:
    config, storage = core.config, core.storage
    database, registry = storage.database, storage.registry
    locator = RepoLocator(registry)
    if presence and role.trusts_local_paths:
        locator = RepoLocator(registry, own_worker=lambda: presence.pool.info)
    return OperationContext(
        settings=config.settings,
        catalog=config.catalog,
        router=config.router,
        users=UserStore(database),
        engine=Engine(core.transactions, listeners, core.sweeper),
        runs=RunReader(database),
        audit=AuditStore(database),
        registry=registry,
        repos=locator,
        monitor=Monitor(database, storage.redis, registry, core.admission, core.model_stats, usage),
        presence=presence,
    )
