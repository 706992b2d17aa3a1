"""Build the parts that every process has. Embedded and cluster mode differ in the dispatcher."""

import os
import secrets
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass

from modelyard.app.config import AppConfig
from modelyard.base.background import BackgroundTasks
from modelyard.catalog.known_models import KnownModels
from modelyard.dispatch.base import Dispatcher
from modelyard.domain.workers import WorkerOptions
from modelyard.engine.sweep import Sweeper
from modelyard.engine.unit_of_work import Transactions
from modelyard.execution.pool import ProviderPool
from modelyard.gateway.admission import AdmissionControl
from modelyard.routing.stats import ModelStatsStore
from modelyard.storage.database import Database, database_url
from modelyard.storage.migrate import prepare
from modelyard.storage.redis import RedisStore
from modelyard.workers.registry import WorkerRegistry
from modelyard.workflows.registry import build_workflows

# All the workers of a cluster are one executor. An embedded process is one by itself.
_CLUSTER = "cluster"


@dataclass(frozen=True)
class Storage:
    """A process's connections to SQL and Redis, and the registry that it reads through them."""

    database: Database
    database_id: str
    redis: RedisStore
    registry: WorkerRegistry


@dataclass(frozen=True)
class Core:
    """What front-ends and workers are both built on. All of it closes with `stack`."""

    config: AppConfig
    stack: AsyncExitStack
    tasks: BackgroundTasks
    storage: Storage
    admission: AdmissionControl
    model_stats: ModelStatsStore
    transactions: Transactions
    sweeper: Sweeper


def new_process_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"


def open_pool(
    config: AppConfig, options: WorkerOptions, name: str, stack: AsyncExitStack
) -> ProviderPool:
    pool = ProviderPool(config.catalog, config.settings, options, name)
    stack.push_async_callback(pool.aclose)
    return pool


async def open_storage(config: AppConfig, stack: AsyncExitStack) -> Storage:
    """Connect, and migrate the database if it is behind."""
    database = Database(database_url(config.settings))
    stack.callback(database.close)
    redis = RedisStore(config.settings.redis_url)
    stack.push_async_callback(redis.aclose)
    database_id = await prepare(database)
    await redis.bind(database_id)
    return Storage(database, database_id, redis, WorkerRegistry(config.catalog, redis))


def build_core(
    config: AppConfig,
    stack: AsyncExitStack,
    storage: Storage,
    dispatcher: Dispatcher,
    *,
    executor_id: str = _CLUSTER,
    long_lived: bool,
) -> Core:
    catalog = config.catalog
    is_shared = not config.settings.is_embedded
    workflows = build_workflows(config.router)
    transactions = Transactions(storage.database, executor_id, catalog.runs, workflows, dispatcher)
    return Core(
        config=config,
        stack=stack,
        tasks=BackgroundTasks(stack),
        storage=storage,
        admission=AdmissionControl(catalog, storage.redis, shared=is_shared),
        model_stats=ModelStatsStore(storage.redis, KnownModels(catalog), shared=is_shared),
        transactions=transactions,
        sweeper=Sweeper(transactions, adopts_all_orphans=long_lived),
    )
