"""Run a worker: Celery's pool on the main thread, and the executor's event loop beside it."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import celery.apps.worker
import structlog
from anyio.from_thread import start_blocking_portal
from celery import signals

from modelyard.app.config import AppConfig
from modelyard.app.worker import open_worker
from modelyard.base.background import TICK_S, every
from modelyard.base.errors import ConfigError
from modelyard.base.settings import Settings
from modelyard.dispatch import celery_app
from modelyard.domain.workers import WorkerOptions
from modelyard_worker.liveness import LivenessFile
from modelyard_worker.tasks import register_tasks

log = structlog.get_logger()


def run_worker(
    config: AppConfig, options: WorkerOptions, concurrency: int, liveness_file: Path | None
) -> int:
    """Run a worker until it is told to stop and has drained, and return its exit code."""
    if (redis_url := config.settings.redis_url) is None:
        raise ConfigError(
            "a worker needs MODELYARD_REDIS_URL; without it, `serve` and `mcp` run steps themselves"
        )
    _leave_logging_to_us(config.settings)
    drain_s = config.catalog.timeouts.drain_s
    with (
        start_blocking_portal(backend_options={"use_uvloop": True}) as portal,
        portal.wrap_async_context_manager(open_worker(config, redis_url, options)) as parts,
        ExitStack() as cleanup,
    ):
        dispatcher, executor, pool = parts.dispatcher, parts.executor, parts.pool
        name = pool.info.name
        loop = portal.call(asyncio.get_running_loop)
        register_tasks(dispatcher, executor, loop, plan_slots=concurrency)
        if liveness_file:
            liveness = LivenessFile(liveness_file, parts.redis)
            signals.heartbeat_sent.connect(liveness.on_heartbeat)
            cleanup.callback(portal.start_task_soon(every, TICK_S, liveness.touch).cancel)

        async def drain() -> None:
            log.info("worker_draining", name=name, grace_s=drain_s)
            await executor.drain(drain_s)

        @signals.worker_shutting_down.connect(weak=False)
        def start_draining(**_: Any) -> None:
            asyncio.run_coroutine_threadsafe(drain(), loop)

        @signals.worker_ready.connect(weak=False)
        def announce(**_: Any) -> None:
            local = [f"local ({pool.local.server})"] if pool.local else []
            serves = [*pool.endpoints, *local, *pool.machine.clis, *pool.machine.repos]
            log.info("worker_ready", name=name, serves=serves or "nothing: no key is set")

        queues = [celery_app.PHASES_QUEUE, celery_app.worker_queue(name)]
        if options.owner is None:  # one user's worker gets only what is addressed to it
            queues += [celery_app.COMMON_QUEUE, *map(celery_app.provider_queue, pool.endpoints)]
        worker = dispatcher.app.Worker(
            hostname=celery_app.node_name(name),
            queues=queues,
            pool="threads",
            # The threads beyond the plan slots are kept for interactive steps.
            concurrency=concurrency + max(2, concurrency // 20),
            without_gossip=True,
            without_mingle=True,
            quiet=True,
        )
        worker.start()
        return int(worker.exitcode or 0)


def _leave_logging_to_us(settings: Settings) -> None:
    # Any receiver of this signal keeps Celery from setting up handlers of its own.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    if settings.log_format == "json":
        # Celery writes its shutdown notices straight to standard output, past any logger.
        celery.apps.worker.safe_say = lambda *_: None  # type: ignore[attr-defined]
