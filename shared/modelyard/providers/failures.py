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
    └── EmptyAnswer
"""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, ClassVar

from modelyard.domain.messages import TokenUsage
from modelyard.providers import failures

_NO_BALANCE = re.compile(r"insufficient_quota|'quotaId': '[^']*PerDay")
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|valid API key", re.I)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too long|too many tokens|token count.{0,40}exceeds", re.I
)
_MODERATION = re.compile(r"moderation|flagged|content[ _](filter|policy)", re.I)
_ABOUT_EFFORT = re.compile(r"reasoning|effort|\bthink", re.I)
_GOOGLE_RETRY_DELAY = re.compile(r"'retryDelay': '([\d.]+)s'")


class ProviderFailure(Exception):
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
    outcome = "rate_limited"


class ConnectionFailed(ProviderFailure):
    outcome = "connection_error"


class ProviderUnavailable(ProviderFailure):
    outcome = "unavailable"


class TimedOut(ProviderFailure):
    outcome = "timeout"
    may_be_billed = True


class BrokenReply(ProviderFailure):
    outcome = "broken_reply"
    may_be_billed = True


class AuthFailed(ProviderFailure):
    outcome = "auth_error"


class NoBalance(ProviderFailure):
    outcome = "no_balance"


class CallerFault(ProviderFailure):
    outcome = "rejected"


class PromptTooLong(CallerFault):
    outcome = "too_long"


class EffortUnsupported(CallerFault):
    outcome = "effort_unsupported"


class Refused(CallerFault):
    outcome = "refused"


class OutOfTime(CallerFault):
    outcome = "timeout"
    may_be_billed = True


class EmptyAnswer(CallerFault):
    outcome = "empty"
    may_be_billed = True


_BY_OUTCOME: dict[str, type[ProviderFailure]] = {
    kind.outcome: kind
    for kind in (
        failures.RateLimited,
        failures.NoBalance,
        failures.AuthFailed,
        failures.Refused,
        failures.PromptTooLong,
    )
}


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
        return failures.NoBalance
    if status == 429 or (status == 402 and has_retry_after):
        return failures.RateLimited
    if status == 402:
        return failures.NoBalance
    if status == 401 or _BAD_KEY.search(details):
        return failures.AuthFailed
    if _MODERATION.search(details):
        return failures.Refused
    if status == 403:
        return failures.AuthFailed
    if status == 408 or not 400 <= status < 500:
        return failures.ProviderUnavailable
    if status == 413 or _TOO_LONG.search(details):
        return failures.PromptTooLong
    return failures.EffortUnsupported if _ABOUT_EFFORT.search(details) else failures.CallerFault
