"""How an attempt can fail. The chain loop reads these types and fields, never their text.

ProviderFailure
├── RateLimited          retried after a wait
├── ConnectionFailed     retried after a wait
├── ProviderUnavailable
├── TimedOut
├── BrokenReply
├── AuthFailed
├── NoBalance
└── CallerFault          says nothing about the provider's health
    ├── PromptTooLong
    ├── EffortUnsupported
    ├── Refused
    ├── OutOfTime        the caller's own limit
    ├── LimitTooHigh     retried with a lower token limit
    ├── LimitMisnamed    retried with the token limit's other name
    └── EmptyAnswer
        └── RanOut       retried with a higher token limit
"""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, ClassVar

from modelyard.domain.messages import TokenUsage

_NO_BALANCE = re.compile(r"insufficient_quota|'quotaId': '[^']*PerDay")
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|valid API key", re.I)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too long|too many tokens|token count.{0,40}exceeds", re.I
)
_MODERATION = re.compile(r"moderation|flagged|content[ _](filter|policy)", re.I)
_ABOUT_EFFORT = re.compile(r"reasoning|effort|\bthink", re.I)
_GOOGLE_RETRY_DELAY = re.compile(r"'retryDelay': '([\d.]+)s'")


class ProviderFailure(Exception):
    """A failed attempt. `outcome` is the name under which it is recorded."""

    outcome: ClassVar[str]
    # Whether the provider may have done the work, and so may bill it, without telling us the usage.
    may_be_billed: ClassVar[bool] = False

    def __init__(
        self, message: str, *, usage: TokenUsage | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.usage = usage
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message


class RateLimited(ProviderFailure):
    """The provider asks for fewer calls. `retry_after` is its wait, if it gave one."""

    outcome = "rate_limited"


class ConnectionFailed(ProviderFailure):
    """The connection failed before any response came."""

    outcome = "connection_error"


class ProviderUnavailable(ProviderFailure):
    """The provider reported a fault of its own, or its CLI could not do the work."""

    outcome = "unavailable"


class TimedOut(ProviderFailure):
    """No complete reply came within the time limit of an attempt."""

    outcome = "timeout"
    may_be_billed = True


class BrokenReply(ProviderFailure):
    """The reply broke off, was too large, or could not be understood."""

    outcome = "broken_reply"
    may_be_billed = True


class AuthFailed(ProviderFailure):
    """The provider refused the key or the login."""

    outcome = "auth_error"


class NoBalance(ProviderFailure):
    """The account's credit or quota is used up."""

    outcome = "no_balance"


class CallerFault(ProviderFailure):
    """The attempt failed because of its request, so it does not count against the provider."""

    outcome = "rejected"


class PromptTooLong(CallerFault):
    """The prompt does not fit the model's context."""

    outcome = "too_long"


class EffortUnsupported(CallerFault):
    """The model does not take the reasoning effort that was asked for."""

    outcome = "effort_unsupported"


class LimitTooHigh(CallerFault):
    """The token limit is more than the model, its context or the account allows.

    `allowed` is the highest limit that would do, if the provider said.
    """

    outcome = "limit_too_high"

    def __init__(self, message: str, *, allowed: int | None = None) -> None:
        super().__init__(message)
        self.allowed = allowed


class LimitMisnamed(CallerFault):
    """The model takes `max_completion_tokens` in place of `max_tokens`, or the reverse."""

    outcome = "limit_misnamed"


class Refused(CallerFault):
    """The model or a content filter declined to answer."""

    outcome = "refused"


class OutOfTime(CallerFault):
    """The caller's own time limit ran out."""

    outcome = "timeout"
    may_be_billed = True


class EmptyAnswer(CallerFault):
    """The model finished without giving an answer."""

    outcome = "empty"
    may_be_billed = True


class RanOut(EmptyAnswer):
    """The model's reasoning used its whole token limit."""


_BY_OUTCOME: frozendict[str, type[ProviderFailure]] = frozendict(
    {
        kind.outcome: kind
        for kind in (
            RateLimited,
            NoBalance,
            AuthFailed,
            Refused,
            PromptTooLong,
        )
    }
)


def find_error(body: Any) -> dict[str, Any] | None:
    """The error object in a decoded body, whatever the status said."""
    if isinstance(body, list) and body:  # Gemini wraps its errors in an array
        body = body[0]
    match body:
        case {"error": dict(error)} if error:
            return error
        case {"error": str(message)} if message:
            return {"message": message}
        case {"base_resp": {"status_code": code} as status} if code:  # MiniMax
            return {"code": code, "message": status.get("status_msg")}
        case {"choices": [{"error": dict(error)}, *_]} if error:  # OpenRouter, mid-generation
            return error
    return None


def classify(
    status: int,
    error: Mapping[str, Any],
    *,
    retry_after: str | None,
    error_codes: Mapping[str, str],
) -> ProviderFailure:
    """The failure for a provider's error. The catalog's `error_codes` overrule the usual signs."""
    code = error.get("code")
    label = f"HTTP {status}" + (f", code {code}" if code and code != status else "")
    if status == 200 and isinstance(code, int) and 400 <= code < 600:
        status = code

    details = repr(error)
    if known := error_codes.get(str(code)) or error_codes.get(str(status)):
        kind = _BY_OUTCOME[known]
    else:
        kind = _kind(status, details, retry_after is not None)

    if retry_after is None and (delay := _GOOGLE_RETRY_DELAY.search(details)):
        retry_after = delay[1]
    message = f"{label}: {error.get('message') or 'no reason given'}"
    return kind(message, retry_after=parse_retry_after(retry_after))


def parse_retry_after(value: str | None) -> float | None:
    """Seconds to wait, from either form of the header; None if it says nothing usable."""
    if value is None:
        return None
    try:
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
    except ValueError, OverflowError:
        return None
    return max(0.0, seconds) if math.isfinite(seconds) else None


def _kind(status: int, details: str, has_retry_after: bool) -> type[ProviderFailure]:
    if _NO_BALANCE.search(details):
        return NoBalance
    if status == 429 or (status == 402 and has_retry_after):
        return RateLimited
    if status == 402:
        return NoBalance
    if status == 401 or _BAD_KEY.search(details):
        return AuthFailed
    if _MODERATION.search(details):
        return Refused
    if status == 403:
        return AuthFailed
    if status == 408 or not 400 <= status < 500:
        return ProviderUnavailable
    if status == 413 or _TOO_LONG.search(details):
        return PromptTooLong
    return EffortUnsupported if _ABOUT_EFFORT.search(details) else CallerFault
