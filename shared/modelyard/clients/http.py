"""Call a team server's operations over HTTP."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError
from socksio import SOCKSError

from modelyard.base.errors import ConfigError, ModelyardError, Unavailable, error_for
from modelyard.base.proxies import Proxies
from modelyard.base.validation import Strict
from modelyard.domain.runs import ACTIVE, RunEvent
from modelyard.operations.base import Operation

_RECONNECTS = 30


class HttpClient:
    """A client that sends each operation to a team server, and raises its errors here."""

    def __init__(self, url: str, token: str | None) -> None:
        if token is None:
            raise ConfigError(
                "MODELYARD_URL is set but MODELYARD_TOKEN is not; ask an admin for one"
            )
        self._url = url.removesuffix("/mcp")
        # httpx's own reading of the proxy variables stops at forms that other programs take.
        self._proxy = Proxies().for_url(self._url)
        self._http = httpx.AsyncClient(
            trust_env=False,
            proxy=self._proxy.url if self._proxy else None,
            verify=_trusted_authorities(),
            base_url=self._url,
            headers={"Authorization": f"Bearer {token}"},
            # The server sends a comment on an idle event stream every 15 s.
            timeout=httpx.Timeout(60, connect=10),
            limits=httpx.Limits(max_connections=None),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def call[Request: Strict, Response: BaseModel](
        self, operation: Operation[Request, Response], request: Request
    ) -> Response:
        fields = request.model_dump(mode="json", exclude_defaults=True)
        path = operation.path.format(
            **{name: quote(fields.pop(name), safe="") for name in operation.path_fields}
        )
        with self._outages_translated():
            if operation.method == "GET":
                reply = await self._http.get(path, params=fields)
            else:
                reply = await self._http.post(path, json=fields)
        if not reply.is_success:
            raise self._error_in(reply)
        try:
            return operation.response.model_validate_json(reply.content)
        except ValidationError:
            raise self._error_in(reply) from None

    async def events(self, run_id: str) -> AsyncGenerator[RunEvent]:
        """The run's state, then its events. It reconnects, so that a wait outlasts a deploy."""
        failures = 0
        while True:
            try:
                with self._outages_translated():
                    async with self._http.stream("GET", f"/v1/runs/{run_id}/events") as reply:
                        if not reply.is_success:
                            await reply.aread()
                            raise self._error_in(reply)
                        async for line in reply.aiter_lines():
                            if line.startswith("data:"):
                                event = RunEvent.model_validate_json(line.removeprefix("data:"))
                                failures = 0
                                yield event
                                if event.type == "run" and event.status not in ACTIVE:
                                    return
                raise Unavailable(f"{self._url} closed the event stream")
            except Unavailable as error:
                failures += 1
                if failures > _RECONNECTS:
                    raise Unavailable(f"{error}; run {run_id} goes on without us") from None
            await asyncio.sleep(1)

    @contextmanager
    def _outages_translated(self) -> Iterator[None]:
        try:
            yield
        except (httpx.TransportError, SOCKSError) as error:
            cause = str(error) or type(error).__name__
            if self._proxy:
                cause = f"through {self._proxy}: {self._proxy.redact(cause)}"
            raise Unavailable(f"cannot reach {self._url}: {cause}; check MODELYARD_URL") from None

    def _error_in(self, reply: httpx.Response) -> ModelyardError:
        try:
            return error_for(**reply.json()["error"])
        except ValueError, LookupError, TypeError:
            return Unavailable(
                f"{self._url} answered HTTP {reply.status_code}, but not as Modelyard would; "
                "check MODELYARD_URL"
            )


def _trusted_authorities() -> ssl.SSLContext:
    """httpx's own list, and the system's, which is where a company adds its authority."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context
