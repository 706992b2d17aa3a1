"""Read a chat completion, whole or streamed. Only a finished, non-empty answer counts as one."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, field_validator

from modelyard.providers import failures
from modelyard.providers.error_bodies import classify, find_error
from modelyard.providers.messages import Completion, Usage

_FAILING_FINISHES: dict[str, type[failures.ProviderFailure]] = {
    "error": failures.BrokenReply,
    "abort": failures.BrokenReply,
    "network_error": failures.BrokenReply,
    "insufficient_system_resource": failures.BrokenReply,
    "model_context_window_exceeded": failures.PromptTooLong,
    **dict.fromkeys(
        ["content_filter", "sensitive", "safety", "recitation", "blocklist", "prohibited_content"],
        failures.Refused,
    ),
    "spii": failures.Refused,
}
# Local servers without a reasoning parser leave the model's thoughts at the head of the content.
_LEADING_THOUGHTS = re.compile(r"\A\s*<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_EVENT_BOUNDARY = re.compile(rb"\r\n\r\n|\n\n|\r\r")

_Count = Annotated[int, Field(ge=0, lt=2**31)]


class _Content(BaseModel):
    content: Any = None
    refusal: Any = None

    @field_validator("content")
    @classmethod
    def _as_text(cls, content: Any) -> str:
        if isinstance(content, list):
            parts = (part for part in content if isinstance(part, dict))
            return "".join(
                str(part.get("text", "")) for part in parts if part.get("type") == "text"
            )
        if content is None or isinstance(content, str):
            return content or ""
        raise ValueError("content is not text")


class _Choice(BaseModel):
    message: _Content | None = None
    delta: _Content | None = None
    finish_reason: str | None = None


class _Chunk(BaseModel):
    choices: list[_Choice] | None = None


class _CachedTokens(BaseModel):
    cached_tokens: _Count | None = None


class _Usage(BaseModel):
    prompt_tokens: _Count
    completion_tokens: _Count = 0
    total_tokens: _Count = 0
    prompt_tokens_details: _CachedTokens | None = None
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)


def read_completion(
    status: int, headers: Mapping[str, str], body: bytes, error_codes: Mapping[str, str]
) -> Completion:
    # MiniMax answers a request for a stream with plain JSON when it fails, so ask the reply.
    streamed = status == 200 and headers.get("content-type", "").startswith("text/event-stream")
    pieces: list[str] = []
    finish_reason, usage, has_choice = None, None, False
    for payload in _event_payloads(body) if streamed else [body]:
        decoded = _decode(payload)
        usage = _usage_in(decoded) or usage
        error = find_error(decoded)
        if error or status != 200:
            failure = classify(
                status,
                error or {"message": payload[:20_000].decode(errors="replace")},
                retry_after=headers.get("retry-after"),
                error_codes=error_codes,
            )
            failure.usage = usage
            raise failure
        if choice := _first_choice(decoded, usage):
            has_choice = True
            finish_reason = choice.finish_reason or finish_reason
            part = choice.message or choice.delta or _Content()
            if part.refusal:
                raise failures.Refused(f"the model refused: {part.refusal}", usage=usage)
            pieces.append(part.content or "")
    if streamed and not finish_reason:
        raise failures.BrokenReply("the stream closed before the answer was finished", usage=usage)
    if not has_choice:
        raise failures.BrokenReply("the reply has no choices", usage=usage)
    return _judge("".join(pieces), (finish_reason or "stop").lower(), usage)


def _judge(content: str, finish_reason: str, usage: Usage | None) -> Completion:
    # Gemini appends its own category, as in "content_filter: RECITATION".
    if kind := _FAILING_FINISHES.get(finish_reason.partition(":")[0]):
        raise kind(f"the model stopped with reason {finish_reason!r}", usage=usage)
    # A stream may split a surrogate pair between chunks, and a token limit may leave half of one.
    content = content.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _LEADING_THOUGHTS.sub("", content)
    cut_short = finish_reason in ("length", "max_tokens")
    if not text.strip():
        cause = "; its reasoning used every token, so raise max_tokens" if cut_short else ""
        raise failures.EmptyAnswer(f"the model gave no answer{cause}", usage=usage)
    return Completion(text, cut_short, usage)


def _event_payloads(body: bytes) -> Iterator[bytes]:
    for event in _EVENT_BOUNDARY.split(body):
        lines = (line[5:] for line in event.splitlines() if line.startswith(b"data:"))
        if (payload := b"\n".join(lines).strip()) and payload != b"[DONE]":
            yield payload


def _decode(payload: bytes) -> Any:
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return None


def _first_choice(decoded: Any, usage: Usage | None) -> _Choice | None:
    try:
        choices = _Chunk.model_validate(decoded).choices
    except ValidationError:
        raise failures.BrokenReply("the reply is not a chat completion", usage=usage) from None
    return choices[0] if choices else None


def _usage_in(decoded: Any) -> Usage | None:
    """Unreadable usage is no reason to throw a paid answer away: it is estimated instead."""
    if not (isinstance(decoded, dict) and decoded.get("usage")):
        return None
    try:
        usage = _Usage.model_validate(decoded["usage"])
    except ValidationError:
        return None
    details = usage.prompt_tokens_details or _CachedTokens()
    return Usage(
        input_tokens=usage.prompt_tokens,
        # Gemini bills its thinking, but counts it only in the total.
        output_tokens=max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens),
        cached_tokens=min(details.cached_tokens or 0, usage.prompt_tokens),
        cost_usd=usage.cost,
    )
