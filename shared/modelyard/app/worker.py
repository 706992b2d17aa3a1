"""Build a cluster's worker."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import structlog

from modelyard.app.cluster import join_cluster
from modelyard.app.config import AppConfig, ProcessRole
from modelyard.app.core import new_process_name, open_pool
from modelyard.app.execution import build_executor, start_executor
from modelyard.dispatch.celery import CeleryDispatcher
from modelyard.domain.workers import WorkerOptions
from modelyard.execution.executor import Executor
from modelyard.execution.pool import ProviderPool
from modelyard.storage.redis import RedisStore

log = structlog.get_logger()


@dataclass(frozen=True)
class Worker:
    """What a worker's Celery tasks and its liveness file need."""

    pool: ProviderPool
    executor: Executor
    dispatcher: CeleryDispatcher
    redis: RedisStore


@asynccontextmanager
async def open_worker(
    config: AppConfig, redis_url: str, options: WorkerOptions
) -> AsyncIterator[Worker]:
    async with AsyncExitStack() as stack:
        pool = open_pool(config, options, new_process_name(), stack)
        core, dispatcher, _ = await join_cluster(config, redis_url, stack, long_lived=True)
        storage = core.storage

        async def recover_from_wipe() -> None:
            if await storage.redis.bind(storage.database_id):
                log.warning("redis_was_wiped")
                await core.sweeper.republish_all()

        core.tasks.spawn(core.admission.keep_listening())
        core.tasks.repeat(recover_from_wipe)
        executor = build_executor(core, pool)
        role = ProcessRole(long_lived=True, drain_s=config.catalog.timeouts.drain_s)
        await start_executor(core, pool, executor, role)
        yield Worker(pool, executor, dispatcher, storage.redis)
