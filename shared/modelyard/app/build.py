"""Put the parts together. Embedded and cluster mode differ only in the dispatcher."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog
from pydantic import TypeAdapter
from sqlalchemy import literal, select

from modelyard.accounting.usage_buffer import UsageBuffer
from modelyard.app.config import AppConfig, ProcessRole
from modelyard.auth.users import UserStore
from modelyard.base.background import TICK_S, every
from modelyard.base.errors import Unavailable
from modelyard.dispatch.local import LocalDispatcher
from modelyard.domain.callers import ADMIN, Caller
from modelyard.domain.repos import RepoLocation
from modelyard.domain.rungs import LOCAL, Effort
from modelyard.domain.stats import ModelQuality
from modelyard.domain.workers import CheckResult, WorkerInfo, WorkerOptions
from modelyard.engine import sweep
from modelyard.engine.audit import AuditStore
from modelyard.engine.engine import Engine
from modelyard.engine.events import EventStream
from modelyard.execution.executor import Executor
from modelyard.execution.maintenance import Maintenance
from modelyard.execution.pool import ProviderPool
from modelyard.execution.probes import PROBE_TIMEOUT_S, check_providers
from modelyard.gateway.admission import AdmissionControl
from modelyard.gateway.chain import Gateway
from modelyard.gateway.streams import StreamSubscriber
from modelyard.proxy.completions import Completions
from modelyard.proxy.worker_proxy import WorkerProxy
from modelyard.routing.router import RoutingConditions
from modelyard.routing.stats import ModelStatsStore
from modelyard.storage.database import Database, database_url
from modelyard.storage.migrate import prepare
from modelyard.storage.redis import TIMEOUT_S, RedisStore
from modelyard.workers.placement import locate_repo
from modelyard.workers.registry import WorkerRegistry
from modelyard.workflows.registry import build_workflows
from modelyard.workspace.git import repository_at
lazy from modelyard.dispatch.celery import CeleryDispatcher
lazy from modelyard.dispatch.celery_app import create_celery

_CLUSTER = "cluster"
_DETECT_EVERY_S = 15.0
_PRUNE_EVERY_S = 60.0
_FINDINGS = TypeAdapter(list[CheckResult])

log = structlog.get_logger()


class Service:
    def __init__(self, config: AppConfig, role: ProcessRole, stack: AsyncExitStack) -> None:
        self.settings, self.catalog, self.router = config.settings, config.catalog, config.router
        self.embedded = self.settings.redis_url is None
        self._role, self._stack = role, stack
        self._database_id = ""

        self.pool: ProviderPool | None = None
        if self.embedded or role.is_worker:
            options = replace(role.options, owner=ADMIN.name) if self.embedded else role.options
            self.pool = ProviderPool(self.catalog, self.settings, options)
            stack.push_async_callback(self.pool.chat.aclose)
        self.database = Database(database_url(self.settings))
        stack.callback(self.database.close)
        self.redis = RedisStore(self.settings.redis_url)
        stack.push_async_callback(self.redis.aclose)

        self.users = UserStore(self.database)
        self.audit = AuditStore(self.database)
        self.registry = WorkerRegistry(self.catalog, self.redis)
        self.admission = AdmissionControl(self.catalog, self.redis, shared=not self.embedded)
        self.quality = ModelStatsStore(self.redis, shared=not self.embedded)
        self.engine = Engine(
            self.database,
            self.pool.name if self.pool and self.embedded else _CLUSTER,
            self.catalog.runs,
            build_workflows(self.router),
        )
        self.executor: Executor | None = None
        self.chats: Completions | None = None
        self.celery: CeleryDispatcher | None = None

    async def start(self) -> None:
        self._database_id = await prepare(self.database)
        await self.redis.bind(self._database_id)
        if self.settings.redis_url:
            await self._join_cluster(self.settings.redis_url)
        if self.pool:
            await self._run_steps(self.pool)

    def open_chats(self) -> Completions:
        """A front-end of a cluster serves the hosted providers that it has keys for itself."""
        chunks, pool = StreamSubscriber(self.redis), self.pool
        if pool is None:
            pool = ProviderPool(self.catalog, self.settings, WorkerOptions())
            self._stack.push_async_callback(pool.chat.aclose)
            self._keep(self.admission.keep_listening())
            self._keep(chunks.keep_listening())
            self._keep(every(TICK_S, self.admission.renew_slots))
            self._keep(every(TICK_S, pool.reread_keys))
        completions = Completions(
            self.router,
            self.conditions,
            Gateway(self.catalog, pool, self.registry, self.admission),
            UsageBuffer(self.engine, self.quality, pool.name),
            WorkerProxy(self.engine, chunks, self.registry),
        )
        self.chats = completions
        self._stack.push_async_callback(completions.usage_buffer.close)
        self._keep(every(TICK_S, completions.keep_up))
        return completions

    async def workers(self, *, alive: bool = False) -> list[WorkerInfo]:
        await self.registry.refresh()
        return self.registry.workers(alive=alive)

    async def conditions(
        self,
        local_only: bool = False,
        unattended: bool = False,
        effort: Effort | None = None,
        *,
        caller: Caller | None = None,
    ) -> RoutingConditions:
        """What routing needs to know: the caller's wishes, and what workers can reach for them."""
        user = caller.name if caller else None
        workers = [worker for worker in await self.workers() if worker.takes_steps_of(user)]
        servers = self.registry.local_servers(user).values()
        names = {name for worker in workers for name in worker.providers}
        names |= {name for worker in workers if worker.is_open_to(user) for name in worker.clis}
        return RoutingConditions(
            providers=tuple(sorted(names | {LOCAL} if servers else names)),
            local_models=tuple(model.id for server in servers for model in server.models),
            local_only=local_only,
            unattended=unattended,
            effort=effort,
        )

    async def location(
        self, caller: Caller, repo_path: str, cli: str | None = None
    ) -> RepoLocation:
        """The host that lets `caller` work in a repository, with `cli` if one is named."""
        if self.pool and self._role.trusts_local_paths:
            repo = await asyncio.to_thread(repository_at, Path(repo_path))
            workers = [self.pool.info.model_copy(update={"repos": [str(repo)]})]
            return locate_repo(workers, caller.name, str(repo), cli)
        alive = await self.workers(alive=True)
        return locate_repo([*alive, *self.registry.workers()], caller.name, repo_path, cli)

    async def look_for_local_server(self) -> None:
        if self.pool:
            await self.pool.detect_local()
            await self.registry.register(self.pool.info)

    async def look_for_new_keys(self) -> None:
        if self.pool and (gained := await self.pool.reread_keys()):
            if self.celery and self.pool.owner is None:
                self.celery.start_consuming(self.pool.name, gained)
            await self.registry.register(self.pool.info)

    async def quality_report(self) -> dict[str, ModelQuality]:
        if self.chats:
            await self.chats.usage_buffer.settle()
        return await self.quality.report(self.engine.recent_samples)

    async def degraded(self) -> dict[str, str]:
        """Each part that is not working, and why."""
        faults = {}
        checks = {
            "database": self.database.read(lambda sql: sql.scalar(select(literal(1)))),
            "redis": self.redis.call(self.redis.client.ping),
        }
        for part, check in checks.items():
            try:
                await asyncio.wait_for(check, TIMEOUT_S)
            except Unavailable, TimeoutError:
                faults[part] = "does not answer"
        if "redis" not in faults and not await self.workers(alive=True):
            faults["workers"] = "none is alive, so steps stay queued"
        return faults

    async def check_providers(self, worker: str) -> list[CheckResult] | None:
        """A worker's own check of its providers; None if it does not answer in time."""
        if self.pool and worker == self.pool.name:
            return await check_providers(self.catalog, self.pool)
        reply_key = f"modelyard:checkup:{secrets.token_hex(8)}"
        if self.celery:
            self.celery.request_checkup(worker, reply_key)
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * PROBE_TIMEOUT_S + TIMEOUT_S):
                get = self.redis.client.get
                while not (reply := await self.redis.call(lambda: get(reply_key))):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                return _FINDINGS.validate_json(reply)
        return None

    async def answer_checkup(self, reply_key: str) -> None:
        if self.pool:
            reply = _FINDINGS.dump_json(await check_providers(self.catalog, self.pool))
            await self.redis.best_effort(lambda: self.redis.client.set(reply_key, reply, ex=60))

    async def _join_cluster(self, redis_url: str) -> None:

        self.celery = CeleryDispatcher(create_celery(redis_url), self.registry)
        self._stack.push_async_callback(self.celery.aclose)
        stream = EventStream(self.redis)
        self._stack.push_async_callback(stream.flush)
        self.engine.after_commit += [self.celery.send, stream.send]
        await self.registry.refresh()
        self._keep(stream.keep_writing())
        self._keep(every(TICK_S, self.registry.refresh))
        if not self._role.is_worker:
            self._keep(stream.keep_reading(self.engine.listeners))
        if self._role.long_lived:
            self.celery.warm_up()

    async def _run_steps(self, pool: ProviderPool) -> None:
        gateway = Gateway(self.catalog, pool, self.registry, self.admission)
        self.executor = Executor(self.engine, gateway, self.quality, self.redis)
        if not self.embedded:
            self._keep(self.admission.keep_listening())
        upkeep = Maintenance(self.engine, self.executor, adopts=self._role.long_lived)
        if self.embedded:
            dispatcher = LocalDispatcher(self.engine, self.executor)
            self.engine.after_commit.append(dispatcher.send)
            self._stack.push_async_callback(self._leave)
            self._stack.push_async_callback(dispatcher.aclose)
        await asyncio.gather(upkeep.beat(), self.look_for_local_server())
        self._keep(every(TICK_S, upkeep.beat))
        self._keep(every(TICK_S, upkeep.sweep))
        self._keep(every(TICK_S, self._show_presence))
        self._keep(every(TICK_S, self.look_for_new_keys))
        self._keep(every(_DETECT_EVERY_S, self.look_for_local_server))
        if pool.host.is_open:
            await asyncio.to_thread(pool.host.worktrees.remove_leftovers)
            self._keep(every(_DETECT_EVERY_S, pool.host.tidy))
        if self._role.long_lived:
            self._keep(every(_PRUNE_EVERY_S, upkeep.prune))
        # Last on the stack, so first to run: leases are renewed for as long as steps drain.
        self._stack.push_async_callback(self.executor.drain, self._role.drain_s)

    async def _show_presence(self) -> None:
        if self.pool:
            await self.registry.register(self.pool.info)
        await self.admission.renew_slots()
        if not self.embedded and await self.redis.bind(self._database_id):
            log.warning("redis_was_wiped")
            await self.engine.transact(sweep.republish_all, "maintenance")

    async def _leave(self) -> None:
        """Lets another process adopt this one's runs at once."""
        with suppress(Unavailable):
            await self.engine.transact(sweep.mark_executor_gone)

    def _keep(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)

        async def stop() -> None:
            # A cancellation can be swallowed by a timeout that fires at the same moment.
            while task.cancel():
                await asyncio.wait([task], timeout=0.1)

        self._stack.push_async_callback(stop)


@asynccontextmanager
async def open_service(config: AppConfig, role: ProcessRole) -> AsyncIterator[Service]:
    async with AsyncExitStack() as stack:
        service = Service(config, role, stack)
        await service.start()
        yield service
