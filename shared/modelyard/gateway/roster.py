"""Which workers there are and what each serves, so that front-ends need no provider keys.

modelyard:workers  a hash from each worker's name to its newest advertisement
"""

import time

from modelyard.catalog.schema import LOCAL, Catalog, Rung
from modelyard.gateway.reports import Advert
from modelyard.providers.inventory import LocalServer
from modelyard.storage.volatile import Volatile

# Long enough that a restarting worker's steps wait for it instead of falling back.
REMEMBERED_S = 60.0
ALIVE_S = 5.0
_FRESH_S = 0.2
_WORKERS = "modelyard:workers"


class Roster:
    """Each process remembers what it has read, so a wiped Redis does not mean "nobody"."""

    def __init__(self, catalog: Catalog, volatile: Volatile) -> None:
        self._catalog = catalog
        self._volatile = volatile
        self._known: dict[str, tuple[Advert, float]] = {}
        self._read_at = -_FRESH_S

    async def advertise(self, advert: Advert) -> None:
        async def send() -> None:
            stamped = advert.model_copy(update={"sent_at": await self._volatile.now()})
            await self._volatile.redis.hset(_WORKERS, advert.name, stamped.model_dump_json())

        self._known[advert.name] = (advert, time.monotonic())
        await self._volatile.attempt(send)

    async def refresh(self) -> None:
        if time.monotonic() - self._read_at >= _FRESH_S:
            await self._volatile.attempt(self._read)

    def workers(self, within_s: float = REMEMBERED_S) -> list[Advert]:
        since = time.monotonic() - within_s
        return [advert for advert, heard_at in self._known.values() if heard_at >= since]

    def serving(self, rung: Rung) -> list[Advert]:
        """The workers that serve `rung`: those that are alive if any is, else those remembered."""
        for within_s in (ALIVE_S, REMEMBERED_S):
            if found := [advert for advert in self.workers(within_s) if advert.serves(rung)]:
                return found
        return []

    def local_servers(self) -> dict[str, LocalServer]:
        return {advert.name: advert.local for advert in self.workers() if advert.local}

    def why_unserved(self, rung: Rung) -> str:
        provider = self._catalog.providers.get(rung.provider)
        if provider is None:
            return f"{rung.provider} is not in this worker's config file"
        if not provider.enabled:
            return f"{rung.provider} is disabled in the config file"
        if rung.provider == LOCAL:
            if self.local_servers():
                return f"no local server lists {rung.model or 'a chat model'}"
            return "no local server was found: start one, or set LOCAL_MODEL_BASE_URL"
        if provider.api_key_env:
            return f"{rung.provider} has no key: set {provider.api_key_env}"
        return f"no worker serves {rung.provider}"

    async def _read(self) -> None:
        redis_now = await self._volatile.now()
        entries = await self._volatile.redis.hgetall(_WORKERS)
        now = self._read_at = time.monotonic()
        for name, entry in entries.items():
            advert = Advert.model_validate_json(entry)
            if (age := redis_now - advert.sent_at) > REMEMBERED_S:
                await self._volatile.redis.hdel(_WORKERS, name)
            self._known[name] = (advert, now - age)
        self._known = {n: seen for n, seen in self._known.items() if seen[1] > now - REMEMBERED_S}
