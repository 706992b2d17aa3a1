"""HTTP for every provider: endpoints, one shared session, deadlines and size limits."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from io import BytesIO
from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic_core import to_json
from yarl import URL

from modelyard import __version__
from modelyard.base.text import one_line, storable, without_key
from modelyard.base.validation import Json
from modelyard.catalog.schema import Provider, Timeouts
from modelyard.domain.messages import Completion
from modelyard.providers import failures

type ResponseReader[T] = Callable[[aiohttp.ClientResponse], Awaitable[T]]

MAX_REPLY_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Endpoint:
    """A provider's address and key, as this process calls it."""

    provider: Provider
    base_url: str
    key: str | None = field(default=None, repr=False)
    truncates_silently: bool = False

    @cached_property
    def headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return {**self.provider.headers, **bearer}

    def redact[Text: (str, bytes)](self, text: Text) -> Text:
        return without_key(text, self.key)

    def check_prompt_was_read(
        self, prompt_bytes: Callable[[], int], completion: Completion
    ) -> None:
        """Raise `PromptTooLong` if the server read only part of the prompt.

        Ollama drops what its context cannot hold, and only the token count gives it away.
        """
        usage = completion.usage
        # Text runs to about four bytes a token, and no context is smaller than a thousand tokens.
        if self.truncates_silently and usage and 1000 <= usage.input_tokens < prompt_bytes() / 8:
            raise failures.PromptTooLong(
                f"the server read only {usage.input_tokens} tokens of the prompt; "
                "raise OLLAMA_CONTEXT_LENGTH",
                usage=usage,
            )


class HttpTransport:
    """The one HTTP session through which a process calls every provider."""

    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        self._proxies = getproxies()
        # Looked up once: aiohttp's own look at the environment takes a thread for each call.
        self._url_and_proxy = cache(self._find_url_and_proxy)
        self._session: aiohttp.ClientSession | None = None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def post(
        self, endpoint: Endpoint, path: str, body: Json, read: ResponseReader[Completion]
    ) -> Completion:
        """Make one attempt. Raises a `ProviderFailure`, whose text never holds the key."""
        try:
            return await self.fetch(endpoint, path, self._timeouts.attempt_s, read, to_json(body))
        except failures.ProviderFailure as failure:
            failure.message = one_line(storable(endpoint.redact(failure.message)), 400)
            raise

    async def fetch[T](
        self,
        endpoint: Endpoint,
        path: str,
        deadline_s: float,
        read: ResponseReader[T],
        json_body: bytes | None = None,
    ) -> T:
        """GET or POST under one total deadline, which keep-alive bytes cannot extend."""
        response = None
        try:
            url, proxy = self._url_and_proxy(endpoint.base_url + path)
            async with asyncio.timeout(deadline_s):
                response = await (self._session or self._open_session()).request(
                    "GET" if json_body is None else "POST",
                    url,
                    headers=endpoint.headers,
                    data=json_body and _payload(json_body),
                    proxy=proxy,
                    allow_redirects=False,
                )
                return await read(response)
        except (aiohttp.ClientError, ValueError) as error:
            cause = endpoint.redact(str(error)) or type(error).__name__
            if response is None:
                raise failures.ConnectionFailed(f"cannot connect: {cause}") from None
            raise failures.BrokenReply(f"the reply broke off: {cause}") from None
        except TimeoutError:
            raise failures.TimedOut(f"no complete reply within {deadline_s:g} s") from None
        finally:
            if response is not None:  # this closes the connection of a reply that is left unread
                response.release()

    def _open_session(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            timeout=aiohttp.ClientTimeout(total=None, connect=self._timeouts.connect_s),
            headers={"User-Agent": f"modelyard/{__version__}", "Content-Type": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self._session

    def _find_url_and_proxy(self, address: str) -> tuple[URL, str | None]:
        url = URL(address)
        host = url.host or ""
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or _is_loopback(host) or proxy_bypass(host):
            return url, None
        return url, proxy if "://" in proxy else f"http://{proxy}"


async def read_body(response: aiohttp.ClientResponse) -> bytes:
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


def _payload(body: bytes) -> bytes | aiohttp.BytesIOPayload:
    # aiohttp wants a large body in pieces, so that sending it does not hold up the loop.
    return body if len(body) < 2**20 else aiohttp.BytesIOPayload(BytesIO(body))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
