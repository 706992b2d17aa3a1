"""The most input tokens that a caller's own chat request can be billed for."""

import re
from typing import Any

from pydantic_core import to_json

from modelyard.base.validation import Json
from modelyard.providers.openai_codec import parts_of

# An image's bytes say nothing of its tokens. Providers scale one down to fewer than this.
_IMAGE_TOKENS = 17_000
# Only the model's context limits what a file can hold.
_LARGEST_CONTEXT_TOKENS = 2_000_000
# Providers add instructions of their own to a request that has tools.
_TOOL_PROMPT_TOKENS = 1000
_IMAGE_URL = re.compile(r"data:image/|[^?#]*\.(png|jpe?g|gif|webp)($|[?#])", re.I)


def most_input_tokens(body: Json) -> int:
    """A token for each byte of text, which no tokenizer exceeds, and a bound for all the rest."""
    encoded = to_json(body)
    tokens = len(encoded) + (_TOOL_PROMPT_TOKENS if body.get("tools") else 0)
    for part in parts_of(body):
        if is_file(part):
            return _LARGEST_CONTEXT_TOKENS
        if part.get("type") == "image_url":
            tokens += _IMAGE_TOKENS - len(to_json(part))
    # A cache entry that is kept for longer than usual costs twice the input price.
    return 2 * tokens if b'"ttl":' in encoded else tokens


def is_file(part: Json) -> bool:
    """Whether a content part brings in a document. Some providers take one as an `image_url`."""
    if part.get("type") == "image_url":
        image: Any = part.get("image_url")
        url = image.get("url") if isinstance(image, dict) else image
        return not _IMAGE_URL.match(str(url))
    return part.get("type") == "file"
