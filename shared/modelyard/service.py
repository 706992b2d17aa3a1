"""Put the parts together. Embedded and cluster mode differ only in the dispatcher."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog
from pydantic import TypeAdapter
from sqlalchemy import literal, select

from modelyard.audit import Audit
from modelyard.callers import ADMIN, Caller
from modelyard.catalog.schema import LOCAL, Effort
from modelyard.chat.by_worker import ByWorker
from modelyard.chat.completions import Completions
from modelyard.chat.tabs import Tabs
from modelyard.errors import Unavailable
from modelyard.gateway.chain import Gateway
from modelyard.gateway.checkup import PROBE_TIMEOUT_S, check_providers
from modelyard.gateway.chunks import Chunks
from modelyard.gateway.gate import Gate
from modelyard.gateway.offer import Offer
from modelyard.gateway.placing import find_place
from modelyard.gateway.quality import Quality
from modelyard.gateway.reach import Reach
from modelyard.gateway.reports import Advert, Finding, ModelQuality
from modelyard.gateway.roster import Roster
from modelyard.repos.git import repository_at
from modelyard.repos.jobs import Place
from modelyard.runs import sweep
from modelyard.runs.engine import Engine
from modelyard.runs.events import EventStream
from modelyard.runs.executor import Executor
from modelyard.runs.local_dispatch import LocalDispatcher
from modelyard.runs.upkeep import TICK_S, Upkeep, every
from modelyard.startup import Duty, Setup
from modelyard.storage import schema
from modelyard.storage.database import Database, database_url
from modelyard.storage.volatile import TIMEOUT_S, Volatile
from modelyard.users import Users
from modelyard.workflows import analysis, chat, codex, consult, council, plan
from modelyard.workflows.router import Conditions
from modelyard.workflows.verification import persistent

if TYPE_CHECKING:
    from modelyard.runs.celery_dispatch import CeleryDispatcher

_CLUSTER = "cluster"
_DETECT_EVERY_S = 15.0
_PRUNE_EVERY_S = 60.0
_FINDINGS = TypeAdapter(list[Finding])

log = structlog.get_logger()


class Service:
    def __init__(self, setup: Setup, duty: Duty, stack: AsyncExitStack) -> None:
        self.settings, self.catalog, self.router = setup.settings, setup.catalog, setup.router
        self.embedded = self.settings.redis_url is None
        self._duty, self._stack = duty, stack
        self._database_id = ""

        self.reach: Reach | None = None
        if self.embedded or duty.is_worker:
            offer = replace(duty.offer, owner=ADMIN.name) if self.embedded else duty.offer
            self.reach = Reach(self.catalog, self.settings, offer)
            stack.push_async_callback(self.reach.chat.aclose)
        self.database = Database(database_url(self.settings))
        stack.callback(self.database.close)
        self.volatile = Volatile(self.settings.redis_url)
        stack.push_async_callback(self.volatile.aclose)

        self.users = Users(self.database)
        self.audit = Audit(self.database)
        self.roster = Roster(self.catalog, self.volatile)
        self.gate = Gate(self.catalog, self.volatile, shared=not self.embedded)
        self.quality = Quality(self.volatile, shared=not self.embedded)
        self.engine = Engine(
            self.database,
            self.reach.name if self.reach and self.embedded else _CLUSTER,
            self.catalog.runs,
            {
                chat.KIND: chat.ChatRun(),
                consult.KIND: consult.Consult(),
                analysis.KIND: analysis.Analysis(self.router),
                plan.KIND: plan.PlanRun(self.router),
                persistent.KIND: persistent.VerifiedConsult(self.router),
                **dict.fromkeys(codex.KINDS, codex.CodexJob()),
                **council.workflows(),
            },
        )
        self.executor: Executor | None = None
        self.chats: Completions | None = None
        self.celery: CeleryDispatcher | None = None

    async def start(self) -> None:
        self._database_id = await schema.prepare(self.database)
        await self.volatile.bind(self._database_id)
        if self.settings.redis_url:
            await self._join_cluster(self.settings.redis_url)
        if self.reach:
            await self._run_steps(self.reach)

    def open_chats(self) -> Completions:
        """A front-end of a cluster serves the hosted providers that it has keys for itself."""
        chunks, reach = Chunks(self.volatile), self.reach
        if reach is None:
            reach = Reach(self.catalog, self.settings, Offer())
            self._stack.push_async_callback(reach.chat.aclose)
            self._keep(self.gate.keep_listening())
            self._keep(chunks.keep_listening())
            self._keep(every(TICK_S, self.gate.renew_slots))
            self._keep(every(TICK_S, reach.reread_keys))
        completions = Completions(
            self.router,
            self.conditions,
            Gateway(self.catalog, reach, self.roster, self.gate),
            Tabs(self.engine, self.quality, reach.name),
            ByWorker(self.engine, chunks, self.roster),
        )
        self.chats = completions
        self._stack.push_async_callback(completions.tabs.close)
        self._keep(every(TICK_S, completions.keep_up))
        return completions

    async def workers(self, *, alive: bool = False) -> list[Advert]:
        await self.roster.refresh()
        return self.roster.workers(alive=alive)

    async def conditions(
        self,
        local_only: bool = False,
        unattended: bool = False,
        effort: Effort | None = None,
        *,
        caller: Caller | None = None,
    ) -> Conditions:
        """What routing needs to know: the caller's wishes, and what workers can reach for them."""
        user = caller.name if caller else None
        workers = [worker for worker in await self.workers() if worker.takes_steps_of(user)]
        servers = self.roster.local_servers(user).values()
        names = {name for worker in workers for name in worker.providers}
        names |= {name for worker in workers if worker.is_open_to(user) for name in worker.clis}
        return Conditions(
            providers=tuple(sorted(names | {LOCAL} if servers else names)),
            local_models=tuple(model.id for server in servers for model in server.models),
            local_only=local_only,
            unattended=unattended,
            effort=effort,
        )

    async def place(self, caller: Caller, repo_path: str, cli: str | None = None) -> Place:
        """The host that lets `caller` work in a repository, with `cli` if one is named."""
        if self.reach and self._duty.on_site:
            repo = await asyncio.to_thread(repository_at, Path(repo_path))
            workers = [self.reach.advert.model_copy(update={"repos": [str(repo)]})]
            return find_place(workers, caller.name, str(repo), cli)
        alive = await self.workers(alive=True)
        return find_place([*alive, *self.roster.workers()], caller.name, repo_path, cli)

    async def look_for_local_server(self) -> None:
        if self.reach:
            await self.reach.detect_local()
            await self.roster.advertise(self.reach.advert)

    async def look_for_new_keys(self) -> None:
        if self.reach and (gained := await self.reach.reread_keys()):
            if self.celery and self.reach.owner is None:
                self.celery.start_consuming(self.reach.name, gained)
            await self.roster.advertise(self.reach.advert)

    async def quality_report(self) -> dict[str, ModelQuality]:
        if self.chats:
            await self.chats.tabs.settle()
        return await self.quality.report(self.engine.recent_samples)

    async def degraded(self) -> dict[str, str]:
        """Each part that is not working, and why."""
        faults = {}
        checks = {
            "database": self.database.read(lambda sql: sql.scalar(select(literal(1)))),
            "redis": self.volatile.require(self.volatile.redis.ping),
        }
        for part, check in checks.items():
            try:
                await asyncio.wait_for(check, TIMEOUT_S)
            except (Unavailable, TimeoutError):
                faults[part] = "does not answer"
        if "redis" not in faults and not await self.workers(alive=True):
            faults["workers"] = "none is alive, so steps stay queued"
        return faults

    async def check_providers(self, worker: str) -> list[Finding] | None:
        """A worker's own check of its providers; None if it does not answer in time."""
        if self.reach and worker == self.reach.name:
            return await check_providers(self.catalog, self.reach)
        reply_key = f"modelyard:checkup:{secrets.token_hex(8)}"
        if self.celery:
            self.celery.request_checkup(worker, reply_key)
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * PROBE_TIMEOUT_S + TIMEOUT_S):
                get = self.volatile.redis.get
                while not (reply := await self.volatile.require(lambda: get(reply_key))):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                return _FINDINGS.validate_json(reply)
        return None

    async def answer_checkup(self, reply_key: str) -> None:
        if self.reach:
            reply = _FINDINGS.dump_json(await check_providers(self.catalog, self.reach))
            await self.volatile.attempt(lambda: self.volatile.redis.set(reply_key, reply, ex=60))

    async def _join_cluster(self, redis_url: str) -> None:
        from modelyard.runs.celery_app import create_celery
        from modelyard.runs.celery_dispatch import CeleryDispatcher

        self.celery = CeleryDispatcher(create_celery(redis_url), self.roster)
        self._stack.push_async_callback(self.celery.aclose)
        stream = EventStream(self.volatile)
        self._stack.push_async_callback(stream.flush)
        self.engine.after_commit += [self.celery.send, stream.send]
        await self.roster.refresh()
        self._keep(stream.keep_writing())
        self._keep(every(TICK_S, self.roster.refresh))
        if not self._duty.is_worker:
            self._keep(stream.keep_reading(self.engine.listeners))
        if self._duty.stays_up:
            self.celery.warm_up()

    async def _run_steps(self, reach: Reach) -> None:
        gateway = Gateway(self.catalog, reach, self.roster, self.gate)
        self.executor = Executor(self.engine, gateway, self.quality, self.volatile)
        if not self.embedded:
            self._keep(self.gate.keep_listening())
        upkeep = Upkeep(self.engine, self.executor, adopts=self._duty.stays_up)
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
        if reach.host.is_open:
            await asyncio.to_thread(reach.host.worktrees.remove_leftovers)
            self._keep(every(_DETECT_EVERY_S, reach.host.tidy))
        if self._duty.stays_up:
            self._keep(every(_PRUNE_EVERY_S, upkeep.prune))
        # Last on the stack, so first to run: leases are renewed for as long as steps drain.
        self._stack.push_async_callback(self.executor.drain, self._duty.drain_s)

    async def _show_presence(self) -> None:
        if self.reach:
            await self.roster.advertise(self.reach.advert)
        await self.gate.renew_slots()
        if not self.embedded and await self.volatile.bind(self._database_id):
            log.warning("redis_was_wiped")
            await self.engine.change(sweep.republish_all, "upkeep")

    async def _leave(self) -> None:
        """Lets another process adopt this one's runs at once."""
        with suppress(Unavailable):
            await self.engine.change(sweep.mark_host_gone)

    def _keep(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)

        async def stop() -> None:
            # A cancellation can be swallowed by a timeout that fires at the same moment.
            while task.cancel():
                await asyncio.wait([task], timeout=0.1)

        self._stack.push_async_callback(stop)


@asynccontextmanager
async def open_service(setup: Setup, duty: Duty) -> AsyncIterator[Service]:
    async with AsyncExitStack() as stack:
        service = Service(setup, duty, stack)
        await service.start()
        yield service
