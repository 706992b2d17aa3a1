"""Read the error in a provider's reply: its cause, and whom it can affect.

Errors quote the request. So words that would shut a provider for everybody count only if they are
the provider's own.
"""

import math
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any

from pydantic_core import to_json

from modelyard.base.text import encodable, json_or_none
from modelyard.base.validation import Json
from modelyard.providers import failures
from modelyard.providers.failures import ProviderFailure
from modelyard.providers.limit_errors import RequestSize, size_failure

type Kind = type[ProviderFailure]

_MOST_CHARS = 4000
_DEEPEST = 6

_MONEY = r"(balance|credits?|funds|wallet)"
_NO_BALANCE = re.compile(
    rf"(insufficient|not[ _]enough|out[ _]of|\bno|have any|used (up )?all|negative|need positive)"
    rf"[ _]((account|user|ai|api|available|usable|remaining|prepaid|more|your)[ _]){{0,2}}{_MONEY}"
    rf"|{_MONEY}[ _]((is|are|has|have)[ _])?(been[ _])?"
    r"(too[ _]low|insufficient|not[ _]enough|exhausted|depleted|used up|run out|empty)"
    r"|insufficient[ _]?(user_)?(quota|balance)|exceeded_current_quota|key limit exceeded"
    r"|arrear|account[ _]?overdue|overdue (balance|payment|account)|in good standing"
    r"|billing[ _](hard[ _]limit|not[ _]active)|specified \w+ usage limits"
    r"|(budget has been|credit limit) exceeded|payment[ _]required"
    r"|(subscription|trial) (has )?(expired|ended)|(余额|额度)(不足|已?用[完尽]|已?耗尽)|欠费"
)
# Vendors also say these of a rate limit that paying would raise.
_ADVICE_TO_PAY = re.compile(
    r"spend(ing)?[ -](limit|cap)|no payment method|(recharge|top up) your"
    r"|add (more )?(funds|credits|money)|请充值"
)
_ABOUT_RATE = re.compile(r"\brate\b|too many requests|throttl|per min|\b[rt]pm\b")
_ABOUT_MONEY = re.compile(
    rf"\b({_MONEY}|billing|payments?|invoices?|quota|top.?up|prepaid|unpaid|saldo)\b"
)
# The rest of such an error is what a server of the caller's choice answered.
_FAILED_DOWNLOAD = re.compile(r"\b(download|fetch|retriev)\w* .{0,30}?(image|file|url|https?:)")
_BAD_KEY = re.compile(
    r"api[ _]key[ _](is |was |has |has been )?"
    r"(invalid|not valid|expired|revoked|disabled|suspended|blocked|reported as leaked)"
    r"|(valid|incorrect|wrong|expired)[ _]api[ _-]?key|consumer_suspended"
    r"|(account|organization)[ _](is |was |has been )?(deactivated|suspended|disabled)"
)
_QUOTED = re.compile(r"(?<!\w)(['\"`]).*?\1(?!\w)")
_OF_ONE_MODEL = re.compile(
    r"this request|(this|the|for|access|invoke) model|per.?model|free.(models|tier)"
    r"|estimated cost|required:? \$?\d|missing scopes"
)
_DAILY_QUOTA = re.compile(r"perday|requests per day|free-models-per-day")
# Alibaba gives its tokens-per-minute limit the code that OpenAI gives an empty account.
_PER_MINUTE = re.compile(r"allocated quota|#token-limit")
_MODERATION = re.compile(r"moderation|flagged|content[ _](filter|policy)|data_inspection")
_ABOUT_EFFORT = re.compile(r"reasoning|effort|\bthink")
_DELAY = re.compile(r"(?:retrydelay|try again in) ([\d.]{1,12})s\b")

# Where an error repeats the caller's text, or what the model wrote for them.
_ECHOES = frozenset({"input", "flagged_input", "failed_generation"})
_BY_CONFIGURED_NAME: frozendict[str, Kind] = frozendict(
    rate_limited=failures.RateLimited,
    no_balance=failures.NoBalance,
    auth_error=failures.AuthFailed,
    model_denied=failures.ModelDenied,
    refused=failures.Refused,
    too_long=failures.PromptTooLong,
)
_FOR_ONE_MODEL: frozendict[Kind, Kind] = frozendict(
    {failures.NoBalance: failures.ModelQuotaSpent, failures.AuthFailed: failures.ModelDenied}
)


class ErrorReply(ProviderFailure):
    """An error in a reply, before it has been read beside its request by `classify`."""

    outcome = "unavailable"

    def __init__(
        self,
        status: int,
        error: Mapping[str, Any],
        *,
        retry_after: str | None,
        error_codes: Mapping[str, str],
    ) -> None:
        code = error.get("code")
        label = f"HTTP {status}" + (f", code {code}" if code and code != status else "")
        is_an_http_code = isinstance(code, int) and 400 <= code < 600
        self.status: int = code if status == 200 and code and is_an_http_code else status
        self.error = error
        self.configured = error_codes.get(str(code)) or error_codes.get(str(self.status))
        super().__init__(
            f"{label}: {_cause(error) or 'no reason given'}",
            retry_after=parse_retry_after(retry_after),
        )

    def classify(self, request: Json) -> ProviderFailure:
        """The failure that this is. The catalog's `error_codes` overrule the usual signs."""
        reading = _Reading(self, request)
        failure = reading.failure()
        failure.usage = self.usage
        failure.retry_after = self.retry_after
        if self.retry_after is None and (delay := _DELAY.search(reading.words)):
            failure.retry_after = parse_retry_after(delay[1])
        return failure


@dataclass
class _Reading:
    """An error, and the request that it answers."""

    reply: ErrorReply
    request: Json

    @cached_property
    def words(self) -> str:
        """All that the error says, in lower case."""
        return " ".join(_words_in(self.reply.error, _DEEPEST))[:_MOST_CHARS].lower()

    @cached_property
    def cause(self) -> str:
        """The error's message, in lower case."""
        return _cause(self.reply.error).lower()

    @cached_property
    def sent(self) -> bytes:
        return to_json(self.request).lower()

    def failure(self) -> ProviderFailure:
        reply = self.reply
        if reply.configured:
            return _BY_CONFIGURED_NAME[reply.configured](reply.message)
        limit = self.request.get("max_tokens") or self.request.get("max_completion_tokens")
        size = RequestSize(len(self.sent), limit if isinstance(limit, int) else None)
        # A vendor's numeric code would pass for a count of tokens.
        words = re.sub(r"\bcode \d+", "", self.words)
        if failure := size_failure(reply.status, words, size, reply.message):
            return failure
        kind = self._kind()
        return (_FOR_ONE_MODEL.get(kind, kind) if self._is_of_one_model() else kind)(reply.message)

    def _kind(self) -> Kind:
        status = self.reply.status
        if status == 402 and self.reply.retry_after is not None:
            return failures.RateLimited
        if status in (400, 422) and _FAILED_DOWNLOAD.search(self.words):
            return failures.CallerFault
        if status == 429 and _PER_MINUTE.search(self.words):
            return failures.RateLimited
        if status == 429 and _DAILY_QUOTA.search(self.words):
            return failures.ModelQuotaSpent
        if kind := self._said(_NO_BALANCE, failures.NoBalance):
            return kind
        is_about_rate = _ABOUT_RATE.search(self.cause)
        if not is_about_rate and (kind := self._said(_ADVICE_TO_PAY, failures.NoBalance)):
            return kind
        if status == 429:
            return failures.RateLimited
        if status == 402:
            return failures.NoBalance
        if status == 401:
            return failures.AuthFailed
        if kind := self._said(_BAD_KEY, failures.AuthFailed):
            return kind
        if _MODERATION.search(self.words):
            return failures.Refused
        if status in (408, 498) or not 400 <= status < 500:  # 498 is Groq's "no capacity"
            return failures.ProviderUnavailable
        if self._said(_ABOUT_MONEY, failures.NoBalance):  # in other words, so it is less sure
            return failures.ModelQuotaSpent
        if status == 403:
            return failures.ModelDenied
        is_about_effort = _ABOUT_EFFORT.search(self.words)
        return failures.EffortUnsupported if is_about_effort else failures.CallerFault

    def _said(self, signs: re.Pattern[str], kind: Kind) -> Kind | None:
        """`kind`, if the provider itself gives these signs of it, in a code or in its message."""
        error = self.reply.error
        codes = (error.get(field) for field in ("code", "type", "reason"))
        if signs.search(" ".join(code for code in codes if isinstance(code, str)).lower()):
            return kind
        if self.reply.status in (404, 422):  # these are about what was sent, and repeat it
            return None
        if all(found[0].encode() in self.sent for found in signs.finditer(self.cause)):
            return None
        # What is quoted was said by somebody else: a gateway's upstream, or the model.
        return kind if signs.search(_QUOTED.sub("", self.cause)) else _FOR_ONE_MODEL[kind]

    def _is_of_one_model(self) -> bool:
        match self.reply.error:
            case {"metadata": {"raw": _} | {"provider_name": str()}} | {"origin": "provider"}:
                return True  # an aggregator passes on the error of the host behind one model
        model = str(self.request.get("model", "")).lower()
        named = re.findall(r"\w[\w./:@-]*\w", self.cause)
        return model in named or bool(_OF_ONE_MODEL.search(self.words))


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


def as_error(body: Any, payload: bytes) -> dict[str, Any]:
    """The error of a failed reply that holds no error object: the reply is the error."""
    if isinstance(body, dict) and _cause(body):
        return body
    return {"message": payload[:20_000].decode(errors="replace")}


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


def _cause(error: Any, depth: int = _DEEPEST) -> str:
    """An error's message. An aggregator's is followed by that of the host that it called."""
    if not (isinstance(error, Mapping) and depth):
        return " ".join(_words_in(error, depth))[:_MOST_CHARS]
    said = next(filter(None, map(error.get, ("message", "detail", "msg", "error"))), None)
    parts = [_cause(said, depth - 1)]
    match error:
        case {"metadata": {"raw": raw} as metadata} if raw:
            decoded = json_or_none(raw) if isinstance(raw, str) else raw
            upstream = _cause(find_error(decoded) or decoded, depth - 1)
            parts += [_cause(metadata.get("provider_name"), 1), upstream or _cause(str(raw), 1)]
        case {"param": str(param)} if " " in param:  # Xiaomi puts the cause there
            parts.append(_cause(param, 1))
    return ": ".join(filter(None, parts))


def _words_in(value: Any, depth: int) -> Iterator[str]:
    """The keys and the scalars in a decoded value."""
    if depth and isinstance(value, Mapping):
        for key, inner in value.items():
            if key not in _ECHOES:
                yield encodable(key)
                yield from _words_in(inner, depth - 1)
    elif depth and isinstance(value, list):
        for inner in value:
            yield from _words_in(inner, depth - 1)
    elif isinstance(value, str | int | float):
        yield encodable(str(value)[:_MOST_CHARS])
