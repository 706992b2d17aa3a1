"""HTTP for every provider: endpoints, one shared session, deadlines and size limits."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from io import BytesIO
from typing import Protocol, override

import aiohttp
import aiohttp_socks
from aiohttp.abc import AbstractStreamWriter
from pydantic_core import to_json
from yarl import URL

from modelyard import __version__
from modelyard.base.errors import ConfigError
from modelyard.base.proxies import Proxies, Proxy
from modelyard.base.text import one_line, storable, without_key
from modelyard.base.timeouts import TimeoutWhileAwake
from modelyard.base.validation import Json
from modelyard.catalog.schema import Provider, Timeouts
from modelyard.domain.messages import Completion
from modelyard.providers import failures
from modelyard.providers.error_replies import ErrorReply

type ResponseReader[T] = Callable[[ModelResponse], Awaitable[T]]

MAX_REPLY_BYTES = 64 * 1024 * 1024

_TRANSPORT_ERRORS = (
    aiohttp.ClientError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
    ConfigError,
    EOFError,
    ValueError,
)


class ResponseBody(Protocol):
    """A response's body, read as it arrives."""

    def at_eof(self) -> bool: ...

    async def readany(self) -> bytes: ...


class ModelResponse(Protocol):
    """A provider's response: aiohttp's own, or one that is converted while it is read."""

    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    @property
    def content(self) -> ResponseBody: ...


@dataclass(frozen=True)
class Endpoint:
    """A provider's address and key, as this process calls it."""

    provider: Provider
    base_url: str
    key: str | None = field(default=None, repr=False)

    @cached_property
    def headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return {**self.provider.headers, **bearer}

    def redact[Text: (str, bytes)](self, text: Text) -> Text:
        return without_key(text, self.key)


class HttpTransport:
    """The HTTP sessions through which a process calls every provider."""

    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        self._proxies = Proxies()
        # Looked up once: aiohttp's own look at the environment takes a thread for each call.
        self._url_and_proxy = cache(self._find_url_and_proxy)
        # One for each proxy, and one for direct calls.
        self._sessions: dict[Proxy | None, aiohttp.ClientSession] = {}

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def post(
        self,
        endpoint: Endpoint,
        path: str,
        body: Json,
        read: ResponseReader[Completion],
        deadline_s: float,
        on_sent: Callable[[], None],
    ) -> Completion:
        """Make one attempt. Raises a `ProviderFailure`, whose text never holds the key."""
        try:
            return await self.fetch(endpoint, path, deadline_s, read, to_json(body), on_sent)
        except ErrorReply as reply:
            raise _fit_to_show(reply.classify(body), endpoint) from None
        except failures.ProviderFailure as failure:
            _fit_to_show(failure, endpoint)
            raise

    async def fetch[T](
        self,
        endpoint: Endpoint,
        path: str,
        deadline_s: float,
        read: ResponseReader[T],
        json_body: bytes | None = None,
        on_sent: Callable[[], None] | None = None,
    ) -> T:
        """GET or POST under one total deadline, which keep-alive bytes cannot extend.

        `on_sent` is called once there is a connection and the request begins to go out on it.
        """
        response = proxy = None
        try:
            url, proxy = self._url_and_proxy(endpoint.base_url + path)
            async with TimeoutWhileAwake(deadline_s):
                response = await (self._sessions.get(proxy) or self._open_session(proxy)).request(
                    "GET" if json_body is None else "POST",
                    url,
                    headers=endpoint.headers,
                    data=json_body and _payload(json_body, on_sent),
                    allow_redirects=False,
                )
                return await read(response)
        except _TRANSPORT_ERRORS as error:
            cause = endpoint.redact(str(error)) or type(error).__name__
            if proxy:
                cause = f"through {proxy}: {proxy.redact(cause)}"
            if response is None and _was_connected(error):
                raise failures.ConnectionLost(f"the connection was lost: {cause}") from None
            if response is None:
                raise failures.ConnectionFailed(f"cannot connect: {cause}") from None
            raise failures.BrokenReply(f"the reply broke off: {cause}") from None
        except TimeoutError:
            raise failures.TimedOut(f"no complete reply within {deadline_s:g} s") from None
        finally:
            if response is not None:  # this closes the connection of a reply that is left unread
                response.release()

    def _open_session(self, proxy: Proxy | None) -> aiohttp.ClientSession:
        pool: Json = {"limit": 0, "keepalive_timeout": 30}
        connector: aiohttp.TCPConnector
        if proxy and proxy.is_socks:
            connector = aiohttp_socks.ProxyConnector.from_url(proxy.url, **pool)
        else:
            connector = aiohttp.TCPConnector(**pool)
        self._sessions[proxy] = aiohttp.ClientSession(
            connector=connector,
            proxy=proxy.url if proxy and not proxy.is_socks else None,
            timeout=aiohttp.ClientTimeout(total=None, connect=self._timeouts.connect_s),
            headers={"User-Agent": f"modelyard/{__version__}", "Content-Type": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self._sessions[proxy]

    def _find_url_and_proxy(self, address: str) -> tuple[URL, Proxy | None]:
        return URL(address), self._proxies.for_url(address)


async def read_body(response: ModelResponse) -> bytes:
    """A response's whole body, within the size limit of a reply."""
    chunks = []
    size = 0
    while not response.content.at_eof():
        chunk = await response.content.readany()
        size += len(chunk)
        check_reply_size(size)
        chunks.append(chunk)
    return b"".join(chunks)


def check_reply_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise failures.BrokenReply("the reply is over the limit of 64 MB")


def _fit_to_show(failure: failures.ProviderFailure, endpoint: Endpoint) -> failures.ProviderFailure:
    failure.message = one_line(storable(endpoint.redact(failure.message)), 400)
    return failure


def _was_connected(error: Exception) -> bool:
    """Whether an error that came before any response came after the connection was made."""
    after = (
        aiohttp.ServerDisconnectedError,
        aiohttp.ClientOSError,
        aiohttp.ClientConnectionResetError,
    )
    return isinstance(error, after) and not isinstance(error, aiohttp.ClientConnectorError)


class _Body(aiohttp.Payload):
    """A request's body that says when it begins to go out. aiohttp's tracing costs far more."""

    on_sent: Callable[[], None] | None = None

    @override
    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        if self.on_sent:
            self.on_sent()
        await super().write_with_length(writer, content_length)


class _SmallBody(_Body, aiohttp.BytesPayload):
    pass


class _LargeBody(_Body, aiohttp.BytesIOPayload):
    pass


def _payload(body: bytes, on_sent: Callable[[], None] | None) -> _Body:
    # aiohttp wants a large body in pieces, so that sending it does not hold up the loop.
    payload = _SmallBody(body) if len(body) < 2**20 else _LargeBody(BytesIO(body))
    payload.on_sent = on_sent
    return payload
