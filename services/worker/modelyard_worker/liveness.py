"""The liveness file for container probes."""

import asyncio
from pathlib import Path
from time import monotonic
from typing import Any

from modelyard.base.errors import ConfigError
from modelyard.storage.redis import RedisStore

# Celery waits for up to 32 s between its tries to reconnect.
LONGEST_SILENCE_S = 60.0


class LivenessFile:
    """A file that is touched for as long as restarting the worker would not help.

    It is touched from the event loop that runs steps, and only while Celery's consumer runs too.
    """

    def __init__(self, file: Path, redis: RedisStore) -> None:
        self._file = file
        self._redis = redis
        self._silent_since = monotonic()
        try:
            file.touch()
        except OSError as error:
            raise ConfigError(f"--pulse-file: cannot write {file}: {error.strerror}") from None

    def on_heartbeat(self, **_: Any) -> None:
        self._silent_since = monotonic()

    async def touch(self) -> None:
        # Without Redis every consumer is silent, and a restart would only lose calls in flight.
        if not await self._redis.best_effort(self._redis.client.ping):
            self._silent_since = monotonic()
        if monotonic() - self._silent_since < LONGEST_SILENCE_S:
            await asyncio.to_thread(self._file.touch)
