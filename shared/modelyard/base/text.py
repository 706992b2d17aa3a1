"""Helpers for text that came from a user or a model, and must stay text."""

import json
import re
from pathlib import Path
from typing import Any

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import MAX_REQUEST_BYTES, check_size

_BACKTICK_RUNS = re.compile(r"```+")  # a literal start is found much faster than a repeat

# A shorter key is a placeholder such as "none", and would match ordinary words.
_SHORTEST_KEY = 8


def fenced(text: str, language: str = "") -> str:
    """Wrap `text` in a Markdown fence that nothing inside it can close."""
    fence = "`" * (1 + max(map(len, _BACKTICK_RUNS.findall(text)), default=2))
    return f"{fence}{language}\n{text}\n{fence}"


def one_line(text: str, limit: int) -> str:
    """`text` with its whitespace collapsed, cut to `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def paragraphs(*parts: str | None) -> str:
    """The parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 model" and "2 models"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def encodable(text: str) -> str:
    """`text` with its lone surrogates replaced.

    JSON and file names can hold them, and nothing downstream takes them.
    """
    return text.encode(errors="replace").decode()


def read_text(path: Path) -> str:
    """Read a user's UTF-8 file, within the size limit of a request."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_REQUEST_BYTES + 1)
    except UnicodeDecodeError:
        raise InvalidRequest(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
    check_size(len(text), str(path))
    return text


def dollars(usd: float) -> str:
    """An amount of money, with more decimals the smaller it is."""
    if 0 < usd < 0.001:
        return f"${usd:.6f}"
    return f"${usd:.4f}" if usd < 1 else f"${usd:,.2f}"


def without_key[Text: (str, bytes)](text: Text, key: str | None) -> Text:
    """`text` with a provider's key blanked out."""
    if not key or len(key) < _SHORTEST_KEY:
        return text
    if isinstance(text, bytes):
        return text.replace(key.encode(), b"[key]")
    return text.replace(key, "[key]")


def storable(text: str) -> str:
    """`text` made safe for a SQL text column: PostgreSQL refuses NUL."""
    return encodable(text).replace("\0", " ")


def json_or_none(payload: bytes | str) -> Any:
    """The parsed value, or None if `payload` is not JSON."""
    try:
        return json.loads(payload if isinstance(payload, str) else payload.decode())
    except ValueError, RecursionError:
        return None
