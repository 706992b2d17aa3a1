"""Keep keys out of whatever a provider or a CLI says."""

from typing import AnyStr

from modelyard.text import encodable

# A shorter key is a placeholder such as "none", and would match ordinary words.
_SHORTEST_KEY = 8


def without_key(text: AnyStr, key: str | None) -> AnyStr:
    if not key or len(key) < _SHORTEST_KEY:
        return text
    if isinstance(text, bytes):
        return text.replace(key.encode(), b"[key]")
    return text.replace(key, "[key]")


def storable(text: str) -> str:
    """PostgreSQL's text refuses NUL."""
    return encodable(text).replace("\0", " ")
