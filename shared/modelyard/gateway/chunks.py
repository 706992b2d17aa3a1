"""Carry a streamed reply from the worker that gets it to the front-end whose caller waits for it.

modelyard:chunks:PROCESS  a channel; each message is a JSON list of ticket, number, rung and events
"""

import asyncio
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from modelyard.gateway.calls import Chat
from modelyard.providers.relay import Relay
from modelyard.storage.volatile import Volatile


class Chunk(NamedTuple):
    """They are numbered from 0, so that a lost one, or a step that has started over, shows."""

    number: int
    rung: str
    events: str


class Chunks:
    def __init__(self, volatile: Volatile) -> None:
        self._volatile = volatile
        self._channel = f"modelyard:chunks:{secrets.token_hex(8)}"
        self._waiting: dict[str, asyncio.Queue[Chunk | None]] = {}

    async def keep_listening(self) -> None:
        await self._volatile.listen(self._channel, self._deliver)

    @contextmanager
    def expect(self) -> Iterator[tuple[tuple[str, str], asyncio.Queue[Chunk | None]]]:
        """An address for a worker to stream to, and the queue in which its chunks arrive."""
        ticket = secrets.token_hex(8)
        self._waiting[ticket] = asyncio.Queue()
        try:
            yield (self._channel, ticket), self._waiting[ticket]
        finally:
            del self._waiting[ticket]

    def _deliver(self, message: str) -> None:
        ticket, *chunk = json.loads(message)
        if ticket in self._waiting:
            self._waiting[ticket].put_nowait(Chunk(*chunk))


class WorkersRelay(Relay):
    """A worker's end of a chat that a front-end could not serve itself."""

    def __init__(self, chat: Chat, volatile: Volatile) -> None:
        super().__init__(chat.body, self._publish if chat.stream_to else None)
        self._address, self._volatile, self._sent = chat.stream_to, volatile, 0

    def details(self) -> dict[str, object]:
        return {"chunks": self._sent, "reply": self.reply.decode()}

    async def _publish(self, rung: str, events: bytes) -> None:
        if self._address:
            channel, ticket = self._address
            message = json.dumps([ticket, self._sent, rung, events.decode(errors="replace")])
            self._sent += 1
            await self._volatile.attempt(lambda: self._volatile.redis.publish(channel, message))
