"""Refuse, under a budget, whatever in a chat request could raise its price past its reservation.

Providers keep adding paid options, so this lists what is known to be free, and refuses the rest.
"""

from collections.abc import Iterator
from typing import Any

from modelyard.accounting.prices import is_free
from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Json, short_repr
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import Rung
from modelyard.providers.openai_codec import parts_of

_RESERVED_FOR = "model messages max_tokens max_completion_tokens n tools functions cache_control"
_SAMPLING = (
    "temperature top_p top_k min_p top_a seed stop presence_penalty frequency_penalty "
    "repetition_penalty logit_bias reasoning_effort enable_thinking verbosity"
)
_FORM_OF_THE_REPLY = (
    "stream stream_options response_format tool_choice function_call parallel_tool_calls "
    "logprobs top_logprobs usage include_reasoning reasoning_split"
)
_LABELS = "user safety_identifier metadata store session_id prompt_cache_key prompt_cache_retention"
_FREE_FIELDS = frozenset(f"{_RESERVED_FOR} {_SAMPLING} {_FORM_OF_THE_REPLY} {_LABELS}".split())
# Fields that are free with only these keys, or with only these values.
_FREE_KEYS = frozendict(
    reasoning=("effort", "enabled", "exclude", "summary"), thinking=("type", "clear_thinking")
)
_FREE_VALUES: frozendict[str, tuple[Any, ...]] = frozendict(
    service_tier=("auto", "default", "flex"), modalities=(["text"],)
)
_BOUNDED_PARTS = ("text", "refusal", "image_url", "file")


def refuse_surcharges(catalog: Catalog, chain: list[Rung], body: Json) -> None:
    """Raise `InvalidRequest` for the first thing that a paid rung could charge extra for."""
    for field, what in _unpriced(body):
        for rung in chain:
            if not (
                is_free(catalog, rung) or field in catalog.providers[rung.provider].free_fields
            ):
                raise InvalidRequest(
                    f"{what} could raise the price at {rung.provider} by an unknown amount, so no "
                    "budget could be held to it; drop it",
                    param=field,
                )


def _unpriced(body: Json) -> Iterator[tuple[str, str]]:
    """Each top-level field that no reservation covers, and what in it is the cause."""
    for field, value in body.items():
        if field in _FREE_FIELDS or value is None or value in _FREE_VALUES.get(field, ()):
            continue
        if field in _FREE_KEYS and isinstance(value, dict):
            others = (key for key in value if key not in _FREE_KEYS[field])
            yield from ((field, short_repr(f"{field}.{key}")) for key in others)
        else:
            yield field, short_repr(field)

    tools = body.get("tools")
    for tool in tools if isinstance(tools, list) else ():
        # The caller runs these two kinds. A provider runs the others, such as searches, for a fee.
        if isinstance(tool, dict) and tool.get("type") not in ("function", "custom"):
            yield "tools", f"the tool {short_repr(str(tool.get('type', tool)))}"
    for part in parts_of(body):
        if part.get("type") not in _BOUNDED_PARTS:
            yield "messages", f"a content part of type {short_repr(str(part.get('type')))}"
    for media in ("audio", "images"):
        if any(message.get(media) for message in body["messages"]):
            yield "messages", f"a message's {media}"
