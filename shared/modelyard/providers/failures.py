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

from typing import ClassVar

from modelyard.providers.messages import Usage


class ProviderFailure(Exception):
    outcome: ClassVar[str]
    # Whether the provider may have done the work, and so may bill it, without telling us the usage.
    may_be_billed: ClassVar[bool] = False

    def __init__(
        self, message: str, *, usage: Usage | None = None, retry_after: float | None = None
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
