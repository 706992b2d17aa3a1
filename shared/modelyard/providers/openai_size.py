"""The most input tokens that a caller's own chat request can be billed for."""

import re
from typing import Any

from modelyard.base.validation import Json
from modelyard.providers.openai_codec import parts_of

# An image's bytes say nothing of its tokens. Providers scale one down to fewer than this.
_IMAGE_TOKENS = 17_000
# Only the model's context limits what a file can hold.
_LARGEST_CONTEXT_TOKENS = 2_000_000
# Providers add instructions of their own to a request that has tools.
_TOOL_PROMPT_TOKENS = 1000
_IMAGE_URL = re.compile(r"data:image/|[^?#]*\.(png|jpe?g|gif|webp)($|[?#])", re.I)


def most_input_tokens(body: Json, size: int) -> int:
    """A token for each of the request's `size` bytes, and a bound for each image or file."""
    tools = body.get("tools")
    tokens = size + (_TOOL_PROMPT_TOKENS if tools else 0)
    parts = list(parts_of(body))
    for part in parts:
        url = _image_url(part)
        if url is not None and _IMAGE_URL.match(url):
            tokens += _IMAGE_TOKENS - len(url)
        elif url is not None or part.get("type") == "file":  # some take a document as an image
            return _LARGEST_CONTEXT_TOKENS
    # A cache entry that is kept for longer than usual costs twice the input price.
    cacheable = (body, *body["messages"], *parts, *(tools if isinstance(tools, list) else ()))
    return 2 * tokens if any(map(_has_cache_ttl, cacheable)) else tokens


def _image_url(part: Json) -> str | None:
    if part.get("type") != "image_url":
        return None
    image = part.get("image_url")
    return str(image.get("url") if isinstance(image, dict) else image)


def _has_cache_ttl(item: Any) -> bool:
    marker = item.get("cache_control") if isinstance(item, dict) else None
    return isinstance(marker, dict) and "ttl" in marker
