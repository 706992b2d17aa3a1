"""Server-sent events: split a stream into events, read one, and write one."""

import json
import re

_BOUNDARY = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class EventSplitter:
    """Splits a stream into events, however its bytes are divided into chunks."""

    def __init__(self) -> None:
        self._unread: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that `chunk` completes."""
        self._unread.append(chunk)
        if b"\n" not in chunk and b"\r" not in chunk:
            return []
        data = b"".join(self._unread)
        *events, rest = _BOUNDARY.split(data) if b"\r" in data else data.split(b"\n\n")
        self._unread = [rest]
        return events


def event_data(event: bytes) -> bytes:
    """An event's data, which is empty for a comment."""
    lines = [line[5:] for line in event.splitlines() if line.startswith(b"data:")]
    return b"\n".join(lines).strip()


def as_event(value: object) -> bytes:
    return b"data: %b\n\n" % json.dumps(value).encode()
