"""Carry runs' events to whoever waits on them. Events can be lost, so waiters also ask SQL.

modelyard:events  a capped stream; each entry is a JSON list of events
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pydantic import TypeAdapter

from modelyard.base.errors import Unavailable
from modelyard.domain.runs import RunEvent
from modelyard.storage.redis import TIMEOUT_S, RedisStore

_STREAM = "modelyard:events"
_STREAM_LENGTH = 5_000
_BACKLOG = 20_000
_EVENTS = TypeAdapter(list[RunEvent])


class Listeners:
    """Hands each run's events to those in this process who wait on that run."""

    def __init__(self) -> None:
        self._queues: dict[str, set[asyncio.Queue[RunEvent]]] = defaultdict(set)

    @contextmanager
    def listen(self, run_id: str) -> Iterator[asyncio.Queue[RunEvent]]:
        queue: asyncio.Queue[RunEvent] = asyncio.Queue(_BACKLOG)
        self._queues[run_id].add(queue)
        try:
            yield queue
        finally:
            self._queues[run_id].remove(queue)
            if not self._queues[run_id]:
                del self._queues[run_id]

    def deliver(self, events: Sequence[RunEvent]) -> None:
        for event in events:
            for queue in self._queues.get(event.run_id, ()):
                with suppress(asyncio.QueueFull):
                    queue.put_nowait(event)


class EventStream:
    """Carries events between a cluster's processes, through a Redis stream."""

    def __init__(self, redis: RedisStore) -> None:
        self._redis = redis
        self._unsent: list[RunEvent] = []
        self._has_unsent = asyncio.Event()

    def send(self, events: Sequence[RunEvent]) -> None:
        self._unsent += events
        self._has_unsent.set()

    async def keep_writing(self) -> None:
        while await self._has_unsent.wait():
            await self.flush()

    async def flush(self) -> None:
        events, self._unsent = self._unsent, []
        self._has_unsent.clear()
        if events:
            entry = {"events": _EVENTS.dump_json(events, exclude_none=True)}
            redis = self._redis.client
            await self._redis.best_effort(lambda: redis.xadd(_STREAM, entry, maxlen=_STREAM_LENGTH))

    async def keep_reading(self, listeners: Listeners) -> None:
        position = None
        while True:
            try:
                position = position or f"{int(await self._redis.call(self._now_ms)) - 1}-0"
                for entry_id, entry in await self._read_after(position):
                    position = entry_id
                    listeners.deliver(_EVENTS.validate_json(entry["events"]))
            except Unavailable:
                position = None
                await asyncio.sleep(0.25)

    async def _now_ms(self) -> float:
        return await self._redis.now() * 1000

    async def _read_after(self, position: str) -> list[tuple[str, dict[str, str]]]:
        block_ms = int(TIMEOUT_S * 1000 / 2)  # the socket's timeout also covers a blocking read
        streams = await self._redis.call(
            lambda: self._redis.client.xread({_STREAM: position}, count=500, block=block_ms)
        )
        return [*entries for _, entries in streams or ()]
