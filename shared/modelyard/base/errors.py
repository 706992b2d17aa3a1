"""Every error that a user is meant to see. Each front-end has one table from these to its own form.

A message names the cause and, where there is one, the remedy.
"""

from typing import ClassVar


class ModelyardError(Exception):
    """The base of all errors that are shown to a user.

    `facts` are for a program that acts on the error, and go wherever its message goes.
    """

    code: ClassVar[str] = "error"

    def __init__(self, message: str, /, **facts: object) -> None:
        super().__init__(message)
        self.facts = facts


class ConfigError(ModelyardError):
    """The environment, the config file or a command's options are wrong."""

    code = "bad_config"


class InvalidRequest(ModelyardError):
    """The request is malformed, or names something that cannot be used."""

    code = "invalid_request"


class TooLarge(ModelyardError):
    """A request or a file is over a size limit."""

    code = "too_large"


class Unauthorized(ModelyardError):
    """The caller's token is missing, unknown or revoked."""

    code = "unauthorized"


class Forbidden(ModelyardError):
    """The caller may not do this."""

    code = "forbidden"


class NotFound(ModelyardError):
    """What the request names does not exist, or belongs to another user."""

    code = "not_found"


class Conflict(ModelyardError):
    """The request is well formed, but does not fit the present state of what it names."""

    code = "conflict"


class BudgetExceeded(ModelyardError):
    """A run's cost cap or a user's monthly budget does not cover the call."""

    code = "budget_exceeded"


class Unavailable(ModelyardError):
    """The database, Redis or the team server cannot be reached. Trying again may work."""

    code = "unavailable"


def error_for(code: str, message: str, **facts: object) -> ModelyardError:
    """Rebuild an error that was stored with a run or sent by a team server."""
    kinds = {kind.code: kind for kind in ModelyardError.__subclasses__()}
    return kinds.get(code, ModelyardError)(message, **facts)
