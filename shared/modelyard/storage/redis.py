"""Redis, or its in-process stand-in. No run depends on it, so no caller waits long for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any, Protocol

import structlog
from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
lazy from fakeredis import FakeAsyncRedis, FakeServer

from modelyard.base.errors import ConfigError, Unavailable

Script = Callable[..., Awaitable[Any]]

TIMEOUT_S = 2.0
_RETRY_AFTER_S = 1.0
_PING_AFTER_S = 1.0
_DATABASE_ID = "modelyard:database"

log = structlog.get_logger()


class SubscriptionCallback(Protocol):
    """A function that is told when a subscription starts or stops."""

    async def __call__(self, *, is_listening: bool) -> None: ...


class RedisStore:
    """A Redis client that fails fast during an outage. With no URL, it is an in-process fake."""

    def __init__(self, url: str | None) -> None:
        self.client: Any = _connect(url) if url else _in_process()
        self._next_try_at: float | None = None

    def script(self, name: str) -> Script:
        """Register one of the Lua scripts in `scripts/`."""
        source = files(__package__).joinpath("scripts", f"{name}.lua").read_text("utf-8")
        script: Script = self.client.register_script(source)
        return script

    async def call[T](self, work: Callable[[], Awaitable[T]]) -> T:
        """The result of `work`. Raises `Unavailable` if Redis is down or frozen."""
        if self._next_try_at is not None:
            if time.monotonic() < self._next_try_at:
                raise Unavailable("Redis is unavailable")
            # During an outage this caller finds out whether it is over, and the rest go on.
            self._next_try_at = time.monotonic() + TIMEOUT_S
        try:
            value = await work()
        except (RedisError, OSError) as error:
            if self._next_try_at is None:
                log.warning("redis_unavailable", cause=str(error))
            self._next_try_at = time.monotonic() + _RETRY_AFTER_S
            raise Unavailable(f"Redis is unavailable: {error}") from None
        self._next_try_at = None
        return value

    async def best_effort[T](self, work: Callable[[], Awaitable[T]]) -> T | None:
        """The result of `work`, or None if Redis is down or frozen."""
        try:
            return await self.call(work)
        except Unavailable:
            return None

    async def listen(
        self,
        channel: str,
        on_message: Callable[[str], None],
        on_change: SubscriptionCallback | None = None,
    ) -> None:
        """Pass on a channel's messages until cancelled, and reconnect after an outage.

        `on_change` is told each time that listening starts, and stops.
        """
        while True:
            with suppress(RedisError, OSError, Unavailable):
                async with self.client.pubsub() as subscription:
                    await subscription.subscribe(channel)
                    silences = 0
                    while silences < 2:
                        message = await subscription.get_message(timeout=_PING_AFTER_S)
                        silences = 0 if message else silences + 1
                        if message is None:  # a connection can die without a word
                            await subscription.ping()
                        elif message["type"] == "message":
                            on_message(message["data"])
                        elif message["type"] == "subscribe" and on_change:  # a reconnect too
                            await on_change(is_listening=True)
            if on_change:
                await on_change(is_listening=False)
            await asyncio.sleep(_RETRY_AFTER_S / 4)

    async def now(self) -> float:
        """Redis's clock, which all replicas share."""
        seconds, microseconds = await self.client.time()
        return float(seconds + microseconds / 1e6)

    async def bind(self, database_id: str) -> bool:
        """Tie this Redis to one database. True if it was tied to none, as after a wipe."""
        if await self.call(lambda: self.client.set(_DATABASE_ID, database_id, nx=True)):
            return True
        if await self.call(lambda: self.client.get(_DATABASE_ID)) not in (database_id, None):
            raise ConfigError(
                "this Redis serves another Modelyard database; give every process the same "
                "MODELYARD_DATABASE_URL, or use another Redis database number"
            )
        return False

    async def aclose(self) -> None:
        await self.client.aclose()


def _connect(url: str) -> Redis:
    try:
        pool = BlockingConnectionPool.from_url(
            url,
            decode_responses=True,
            max_connections=32,
            timeout=TIMEOUT_S,
            socket_timeout=TIMEOUT_S,
            socket_connect_timeout=TIMEOUT_S,
            # Once, for a connection that died in the pool.
            retry=Retry(NoBackoff(), 1, supported_errors=(RedisConnectionError,)),
        )
    except ValueError:
        raise ConfigError("MODELYARD_REDIS_URL should look like redis://HOST:6379/0") from None
    return Redis.from_pool(pool)


def _in_process() -> Redis:
    return FakeAsyncRedis(server=FakeServer(), decode_responses=True, max_connections=100_000)
