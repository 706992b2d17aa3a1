"""Carry a streamed reply from the worker that gets it to the front-end whose caller waits for it.

modelyard:chunks:PROCESS  a channel; each message is a JSON list: stream id, number, rung, events
"""

import asyncio
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pydantic_core import to_json

from modelyard.domain.calls import ChatDetails, ChatPayload
from modelyard.providers.passthrough import Passthrough
from modelyard.storage.redis import RedisStore


class Chunk(NamedTuple):
    """Some whole events of a streamed reply.

    Chunks are numbered from 0, so that a lost one, or a step that has started over, shows.
    """

    number: int
    rung: str
    events: str


class StreamSubscriber:
    """A front-end's end of the chats that workers stream to it: one queue for each stream."""

    def __init__(self, redis: RedisStore) -> None:
        self._redis = redis
        self._channel = f"modelyard:chunks:{secrets.token_hex(8)}"
        self._waiting: dict[str, asyncio.Queue[Chunk | None]] = {}

    async def keep_listening(self) -> None:
        await self._redis.listen(self._channel, self._deliver)

    @contextmanager
    def expect(self) -> Iterator[tuple[tuple[str, str], asyncio.Queue[Chunk | None]]]:
        """An address for a worker to stream to, and the queue in which its chunks arrive."""
        stream_id = secrets.token_hex(8)
        self._waiting[stream_id] = asyncio.Queue()
        try:
            yield (self._channel, stream_id), self._waiting[stream_id]
        finally:
            del self._waiting[stream_id]

    def _deliver(self, message: str) -> None:
        stream_id, *chunk = json.loads(message)
        if stream_id in self._waiting:
            self._waiting[stream_id].put_nowait(Chunk(*chunk))


class StreamPublisher(Passthrough):
    """A worker's end of a chat that a front-end could not serve itself."""

    def __init__(self, chat: ChatPayload, redis: RedisStore) -> None:
        sink = self._publish if chat.stream_to else None
        super().__init__(chat.body, len(to_json(chat.body)), sink)
        self._address = chat.stream_to
        self._redis = redis
        self._sent = 0

    def details(self) -> ChatDetails:
        return ChatDetails(chunks=self._sent, reply=self.reply.decode())

    async def _publish(self, rung: str, events: bytes) -> None:
        if self._address:
            channel, stream_id = self._address
            message = json.dumps([stream_id, self._sent, rung, events.decode(errors="replace")])
            self._sent += 1
            await self._redis.best_effort(lambda: self._redis.client.publish(channel, message))
