"""The one adapter for every provider that speaks OpenAI's chat protocol."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache
from io import BytesIO
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic_core import to_json
from yarl import URL

from modelyard import __version__
from modelyard.base.text import one_line, storable
from modelyard.catalog.schema import Timeouts
from modelyard.domain.messages import Completion, Prompt
from modelyard.domain.rungs import Effort
from modelyard.providers import failures
from modelyard.providers.http import Endpoint
from modelyard.providers.openai_replies import ResponseParser

T = TypeVar("T")
Reader = Callable[[aiohttp.ClientResponse], Awaitable[T]]

MAX_REPLY_BYTES = 64 * 1024 * 1024
STREAMING = {"stream": True, "stream_options": {"include_usage": True}}


class OpenAIChat:
    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        self._proxies = getproxies()
        self._address = cache(self._find_address)
        self._session: aiohttp.ClientSession | None = None

    def _open(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            timeout=aiohttp.ClientTimeout(total=None, connect=self._timeouts.connect_s),
            headers={"User-Agent": f"modelyard/{__version__}", "Content-Type": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self._session

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def complete(
        self, endpoint: Endpoint, model: str, prompt: Prompt, max_tokens: int, effort: Effort | None
    ) -> Completion:
        async def read(response: aiohttp.ClientResponse) -> Completion:
            parser = ResponseParser(
                response.status, response.headers, endpoint.provider.error_codes
            )
            completion = parser.whole(await read_body(response))
            endpoint.check_prompt_was_read(prompt.byte_count, completion)
            return replace(completion, text=endpoint.redact(completion.text))

        body = {"messages": prompt.messages(), "max_tokens": max_tokens}
        streaming = STREAMING if endpoint.provider.stream else {}
        return await self.attempt(endpoint, model, body | streaming, effort, read)

    async def attempt(
        self,
        endpoint: Endpoint,
        model: str,
        body: dict[str, Any],
        effort: Effort | None,
        read: Reader[Completion],
    ) -> Completion:
        """Make one attempt. Raises a `ProviderFailure`, whose text never holds the key."""
        provider = endpoint.provider
        effort_fields = provider.effort.get(effort, {}) if effort else {}
        sent = to_json({**provider.body, **effort_fields, **body, "model": model})
        try:
            return await self.fetch(
                endpoint, "/chat/completions", self._timeouts.attempt_s, read, sent
            )
        except failures.ProviderFailure as failure:
            failure.message = one_line(storable(endpoint.redact(failure.message)), 400)
            raise

    async def fetch(
        self,
        endpoint: Endpoint,
        path: str,
        deadline_s: float,
        read: Reader[T],
        json_body: bytes | None = None,
    ) -> T:
        """GET or POST under one total deadline, which keep-alive bytes cannot extend."""
        response = None
        try:
            url, proxy = self._address(endpoint.base_url + path)
            async with asyncio.timeout(deadline_s):
                response = await (self._session or self._open()).request(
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

    def _find_address(self, address: str) -> tuple[URL, str | None]:
        """Looked up once: aiohttp's own look at the environment takes a thread for each call."""
        url = URL(address)
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        is_direct = not proxy or _is_loopback(url.host or "") or proxy_bypass(url.host or "")
        return url, None if is_direct else proxy if "://" in str(proxy) else f"http://{proxy}"


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    parts, size = [], 0
    while not response.content.at_eof():
        parts.append(await response.content.readany())
        check_reply_size(size := size + len(parts[-1]))
    return b"".join(parts)


def check_reply_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise failures.BrokenReply("the reply is over the limit of 64 MB")


def _payload(body: bytes) -> bytes | aiohttp.BytesIOPayload:
    """aiohttp wants a large body in pieces, so that sending it does not hold up the loop."""
    return body if len(body) < 2**20 else aiohttp.BytesIOPayload(BytesIO(body))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
