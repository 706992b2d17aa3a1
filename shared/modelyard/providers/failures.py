"""How an attempt can fail. The chain loop reads these types and fields, never their text.

ProviderFailure
├── RateLimited          retried after a wait
├── ConnectionFailed     retried after a wait
│   └── ConnectionLost
├── ProviderUnavailable
├── TimedOut
├── BrokenReply
├── AuthFailed
│   └── ModelDenied
├── NoBalance
│   └── ModelQuotaSpent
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

from typing import ClassVar, Literal

from modelyard.domain.messages import TokenUsage

# The most that a failure can affect, and so the widest breaker that it may open.
Scope = Literal["provider", "model", "request"]


class ProviderFailure(Exception):
    """A failed attempt. `outcome` is the name under which it is recorded."""

    outcome: ClassVar[str]
    scope: ClassVar[Scope] = "model"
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
    """No connection to the provider could be made."""

    outcome = "connection_error"
    scope: ClassVar[Scope] = "provider"


class ConnectionLost(ConnectionFailed):
    """The connection broke after the request was sent, which one request can cause."""

    scope = "model"
    may_be_billed = True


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
    scope: ClassVar[Scope] = "provider"


class ModelDenied(AuthFailed):
    """The key may not use this model, or the host behind an aggregator refused its own key."""

    scope = "model"


class NoBalance(ProviderFailure):
    """The account's credit or quota is used up."""

    outcome = "no_balance"
    scope: ClassVar[Scope] = "provider"


class ModelQuotaSpent(NoBalance):
    """One model's quota is used up, or the credit that is left is too little for that model."""

    scope = "model"


class CallerFault(ProviderFailure):
    """The attempt failed because of its request, so it does not count against the provider."""

    outcome = "rejected"
    scope = "request"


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
