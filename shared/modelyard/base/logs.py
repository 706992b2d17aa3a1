"""Set up structured logging on standard error; standard output belongs to results and to MCP.

Libraries' records take the same form as ours. Neither may carry a prompt or a key.
"""

import logging
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from modelyard.base.errors import ModelyardError

# Any other exception may quote the data that it choked on, so only its type and place are logged.
_SAFE_TO_LOG = (ModelyardError, OSError, AttributeError, ImportError, NameError, TypeError)
_BROKER_LIBRARIES = ("redis.", "kombu.")
# Libraries put Pydantic's errors into their messages, and those show the value that was refused.
_REFUSED_VALUE = re.compile(r"input_value=.*, (?=input_type=)")


class _StderrLogger:
    """Writes records to standard error, and drops those that it cannot, as on a full disk."""

    def __init__(self) -> None:
        self._logger = structlog.WriteLogger(sys.stderr)

    def _write(self, record: str) -> None:
        with suppress(OSError):
            self._logger.msg(record)

    debug = info = warning = error = critical = exception = _write


def configure_logging(level: int | str, *, as_json: bool = False) -> None:
    render: Processor = structlog.processors.JSONRenderer(default=str)
    if not as_json:
        render = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_exceptions,
    ]
    structlog.configure(
        processors=[*processors, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StderrLogger(),
        cache_logger_on_first_use=True,
    )

    libraries = logging.StreamHandler(sys.stderr)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            render, foreign_pre_chain=[structlog.stdlib.add_logger_name, _redact, *processors]
        )
    )
    # Never below warnings, where libraries log whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[libraries])
    logging.captureWarnings(capture=True)


def _redact(_: object, __: str, event: EventDict) -> EventDict:
    event["event"] = _REFUSED_VALUE.sub("", event["event"]).strip()
    return event


def _describe_exceptions(_: object, __: str, event: EventDict) -> EventDict:
    raised = event.pop("exc_info", None)
    if raised is True:
        raised = sys.exception()
    elif isinstance(raised, tuple):
        raised = raised[1]
    if isinstance(raised, BaseException):
        event["exception"] = "\n".join(map(_trace, reversed(list(_with_causes(raised)))))
    return {k: _describe(v) if isinstance(v, BaseException) else v for k, v in event.items()}


def _with_causes(error: BaseException, depth: int = 5) -> Iterator[BaseException]:
    yield error
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for inner in (*members, cause):
        if inner is not None and depth:
            yield from _with_causes(inner, depth - 1)


def _trace(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{_describe(error)}"


def _describe(error: BaseException) -> str:
    kind = type(error)
    is_safe = isinstance(error, _SAFE_TO_LOG) or kind.__module__.startswith(_BROKER_LIBRARIES)
    return f"{kind.__name__}: {error}" if is_safe else kind.__name__
