"""Which workers there are and what each serves, so that front-ends need no provider keys.

modelyard:workers        a hash from each worker's name to its newest `WorkerInfo`
modelyard:workers-since  when anybody first looked for them
"""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import CALLER, GIT, LOCAL, Effort, Rung
from modelyard.domain.workers import LocalServer, WorkerInfo, WorkerRequirements
from modelyard.routing.router import RoutingConditions
from modelyard.storage.redis import RedisStore

ALIVE_S = 5.0
_FRESH_S = 0.2
_REGISTER_AGAIN_S = 2.5
_WORKERS = "modelyard:workers"
_SINCE = "modelyard:workers-since"


class Unserved(NamedTuple):
    """Why no worker serves a rung, and what to do about it if anything can be done."""

    cause: str
    remedy: str | None = None

    def __str__(self) -> str:
        return f"{self.cause}: {self.remedy}" if self.remedy else self.cause


class WorkerRegistry:
    """The workers that have registered in Redis, and what each of them serves.

    Each process remembers what it has read, so a wiped Redis does not mean that there are none.
    """

    def __init__(self, catalog: Catalog, redis: RedisStore) -> None:
        self._catalog = catalog
        self._redis = redis
        self._known: dict[str, tuple[WorkerInfo, float]] = {}
        self._read_at = self._complete_at = -_FRESH_S
        self._remembered_s = catalog.runs.absent_after_s

    async def register(self, worker: WorkerInfo) -> None:
        async def send() -> None:
            stamped = worker.model_copy(update={"sent_at": await self._redis.now()})
            await self._redis.client.hset(_WORKERS, worker.name, stamped.model_dump_json())

        self._known[worker.name] = (worker, time.monotonic())
        await self._redis.best_effort(send)

    async def refresh(self, max_age_s: float = _FRESH_S) -> None:
        if time.monotonic() - self._read_at >= max_age_s:
            self._read_at = time.monotonic()
            await self._redis.best_effort(self._read)

    @property
    def is_complete(self) -> bool:
        """Whether every live worker has had time to register, as is not so just after a wipe."""
        return time.monotonic() >= self._complete_at

    def workers(self, *, alive: bool = False) -> list[WorkerInfo]:
        """The workers that are remembered, or only those that are `alive`. Redis is not read."""
        max_age_s = min(ALIVE_S, self._remembered_s) if alive else self._remembered_s
        since = time.monotonic() - max_age_s
        return [worker for worker, heard_at in self._known.values() if heard_at >= since]

    async def alive(self) -> list[WorkerInfo]:
        """The workers that have registered in the last few seconds, freshly read."""
        await self.refresh()
        return self.workers(alive=True)

    async def routing_conditions(
        self,
        user: str,
        *,
        local_only: bool | None = None,
        unattended: bool = False,
        effort: Effort | None = None,
    ) -> RoutingConditions:
        """What routing needs to know: the user's wishes, and what workers can call for them."""
        await self.refresh()
        workers = [worker for worker in self.workers() if worker.takes_steps_of(user)]
        servers = self.local_servers(user).values()
        providers = {*worker.providers for worker in workers}
        providers |= {*worker.clis for worker in workers if worker.is_open_to(user)}
        if servers:
            providers.add(LOCAL)
        return RoutingConditions(
            providers=tuple(sorted(providers)),
            local_models=tuple(model.id for server in servers for model in server.models),
            local_only=local_only,
            unattended=unattended,
            effort=effort,
        )

    def serving(self, rung: Rung | None, requirements: WorkerRequirements) -> list[WorkerInfo]:
        """The workers that can take a step at `rung`, or a step with no model if that is None.

        They are those that are alive if any is, and otherwise those that are remembered.
        """
        for alive in (True, False):
            found = [
                worker
                for worker in self.workers(alive=alive)
                if (worker.serves(rung, requirements) if rung else worker.meets(requirements))
            ]
            if found:
                return found
        return []

    def first_served(self, rungs: Iterable[Rung], requirements: WorkerRequirements) -> Rung | None:
        """The first rung that a worker serves, unless a hand-back comes before it."""
        for rung in rungs:
            if rung.provider == CALLER:
                break
            if self.serving(rung, requirements):
                return rung
        return None

    def local_servers(self, user: str | None) -> dict[str, LocalServer]:
        usable = (worker for worker in self.workers() if worker.takes_steps_of(user))
        return {worker.name: worker.local for worker in usable if worker.local}

    def why_unserved(self, rung: Rung | None, requirements: WorkerRequirements) -> Unserved:
        provider = self._catalog.providers.get(rung.provider) if rung else None
        location = requirements.location
        if location and (rung is None or (provider and provider.cli)):
            name = rung.provider if rung else GIT
            return Unserved(f"no worker on {location.host} serves {name} in {location.repo}")
        if rung is None:
            return Unserved(f"the worker {requirements.worker} has gone")
        if provider is None:
            return Unserved(f"{rung.provider} is not in this worker's config file")
        if not provider.enabled:
            return Unserved(f"{rung.provider} is disabled in the config file")
        if rung.provider == LOCAL:
            if self.local_servers(requirements.owner):
                return Unserved(f"no local server lists {rung.model or 'a chat model'}")
            return Unserved("no local server was found", "start one, or set LOCAL_MODEL_BASE_URL")
        if provider.cli:
            command = provider.command or provider.cli
            return self._why_no_cli(rung.provider, command, requirements.owner)
        if provider.api_key_env:
            return Unserved(f"{rung.provider} has no key", f"set {provider.api_key_env}")
        return Unserved(f"no worker serves {rung.provider}")

    def _why_no_cli(self, name: str, command: str, user: str | None) -> Unserved:
        if any(worker.embedded and worker.is_open_to(user) for worker in self.workers()):
            return Unserved(
                f"{name} is not installed", f"put `{command}` on PATH, and log in to it"
            )
        start = f"modelyard worker --providers {name} --owner {user or 'USER'}"
        return Unserved(f"no worker runs {name} for you", f"start `{start}` where it is logged in")

    async def _read(self) -> None:
        redis = self._redis.client
        pipeline = redis.pipeline(transaction=False).time().hgetall(_WORKERS).get(_SINCE)
        (seconds, microseconds), entries, since = await pipeline.execute()
        redis_now = seconds + microseconds / 1e6
        now = time.monotonic()

        if since is None:
            await redis.set(_SINCE, redis_now, nx=True)
        self._complete_at = now + _REGISTER_AGAIN_S - (redis_now - float(since or redis_now))

        for name, entry in entries.items():
            worker = WorkerInfo.model_validate_json(entry)
            if (age := redis_now - worker.sent_at) > self._remembered_s:
                await redis.hdel(_WORKERS, name)
            # A jump of Redis's clock makes every entry look old, until it is written again.
            _, heard_at = self._known.get(name, (worker, -math.inf))
            self._known[name] = (worker, max(heard_at, now - age))
        oldest = now - self._remembered_s
        self._known = {name: seen for name, seen in self._known.items() if seen[1] > oldest}
