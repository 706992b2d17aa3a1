"""The one adapter for every provider that speaks OpenAI's chat protocol."""

import asyncio
from dataclasses import replace
from typing import Any

import aiohttp
import httpx
from httpx_aiohttp import HttpxAiohttpClient
from pydantic_core import to_json

from modelyard import __version__
from modelyard.catalog.schema import Effort, Timeouts
from modelyard.providers import failures
from modelyard.providers.endpoint import Endpoint
from modelyard.providers.messages import Completion, Prompt
from modelyard.providers.replies import read_completion
from modelyard.text import one_line

MAX_REPLY_BYTES = 64 * 1024 * 1024
_LOOPBACK = ("all://127.0.0.1", "all://localhost", "all://[::1]")


class OpenAIChat:
    def __init__(self, timeouts: Timeouts) -> None:
        self._timeouts = timeouts
        # httpx's own pool is quadratic in its connections; aiohttp's is not.
        self._http = HttpxAiohttpClient(
            timeout=httpx.Timeout(None, connect=timeouts.connect_s),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=30),
            headers={"User-Agent": f"modelyard/{__version__}"},
            # What is meant for this machine never goes through the environment's proxy.
            mounts=dict.fromkeys(_LOOPBACK),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def complete(
        self, endpoint: Endpoint, model: str, prompt: Prompt, max_tokens: int, effort: Effort | None
    ) -> Completion:
        """Make one attempt. Raises a `ProviderFailure`, whose text never holds the key."""
        provider = endpoint.provider
        body: dict[str, Any] = {
            "model": model,
            "messages": prompt.messages(),
            "max_tokens": max_tokens,
            **provider.body,
            **(provider.effort.get(effort, {}) if effort else {}),
        }
        if provider.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        try:
            response, content = await self.fetch(
                endpoint, "/chat/completions", self._timeouts.attempt_s, to_json(body)
            )
            completion = read_completion(
                response.status_code, response.headers, content, provider.error_codes
            )
        except failures.ProviderFailure as failure:
            printable = endpoint.redact(failure.message).encode(errors="replace").decode()
            failure.message = one_line(printable.replace("\0", " "), 400)
            raise
        if endpoint.truncates_silently:
            _check_prompt_was_read(prompt, completion)
        return replace(completion, text=endpoint.redact(completion.text))

    async def fetch(
        self, endpoint: Endpoint, path: str, deadline_s: float, json_body: bytes | None = None
    ) -> tuple[httpx.Response, bytes]:
        """GET or POST under one total deadline, which keep-alive bytes cannot extend."""
        method, headers = "GET", endpoint.headers
        if json_body is not None:
            method, headers = "POST", headers | {"Content-Type": "application/json"}
        response, content = None, bytearray()
        try:
            async with (
                asyncio.timeout(deadline_s),
                self._http.stream(
                    method, endpoint.base_url + path, headers=headers, content=json_body
                ) as response,
            ):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise failures.BrokenReply("the reply is over the limit of 64 MB")
        except TimeoutError:
            raise failures.TimedOut(f"no complete reply within {deadline_s:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError) as error:
            cause = endpoint.redact(str(error)) or type(error).__name__
            if response is None:
                raise failures.ConnectionFailed(f"cannot connect: {cause}") from None
            raise failures.BrokenReply(f"the reply broke off: {cause}") from None
        return response, bytes(content)


def _check_prompt_was_read(prompt: Prompt, completion: Completion) -> None:
    """Ollama drops what its context cannot hold, and only the token count gives it away."""
    usage = completion.usage
    # Text runs to about four bytes a token, and no context is smaller than a thousand tokens.
    if usage and 1000 <= usage.input_tokens < prompt.byte_count() / 8:
        raise failures.PromptTooLong(
            f"the server read only {usage.input_tokens} tokens of the prompt; "
            "raise OLLAMA_CONTEXT_LENGTH",
            usage=usage,
        )
