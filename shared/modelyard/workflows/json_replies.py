"""Find the JSON objects in a model's reply, whatever prose is around them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from modelyard.base.text import encodable
from modelyard.base.validation import Json

_DECODER = json.JSONDecoder(strict=False)
_START_OF_OBJECT = re.compile(r'\{\s*+"')
# Each failure costs a pass over the text before it.
_MOST_FALSE_STARTS = 200

Vote = Literal["approved", "rejected"]

_EMPTY_FENCE = re.compile(r"```(?:json)?\s*```", re.IGNORECASE)
_NUMBER = re.compile(r"(?P<amount>\d{1,3}(?:\.\d+)?) ?(?P<unit>%|/ ?10)?")
_SPACES_AND_LINE_NUMBERS = re.compile(r"^\d+\||\s", re.MULTILINE)
_VOTES: dict[str, Vote] = {
    **dict.fromkeys(["approved", "approve", "pass"], "approved"),
    **dict.fromkeys(["rejected", "reject", "fail"], "rejected"),
}


@dataclass(frozen=True)
class FoundObject:
    value: Json
    source: str
    fenced: bool


def objects_in(reply: str) -> Iterator[FoundObject]:
    position = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (
        opening := _START_OF_OBJECT.search(reply, position)
    ):
        try:
            value, position = _DECODER.raw_decode(reply, opening.start())
        except ValueError, RecursionError:
            position, false_starts = opening.end(), false_starts + 1
        else:
            fenced = reply[position : position + 20].lstrip().startswith("```")
            yield FoundObject(value, reply[opening.start() : position], fenced)


class UnusableReply(Exception):
    """The message completes "the reply cannot be used: ...", and quotes none of it."""


def own_object(reply: str, key: str, shown: str) -> Json:
    """The reply's one object that has `key`. One quoted from the `shown` text is not its own."""
    material = _squeezed(shown) if f'"{key}"' in shown else ""
    own = [
        found.value
        for found in objects_in(reply)
        if key in found.value and _squeezed(found.source) not in material
    ]
    if not own:
        raise UnusableReply(f'it holds no JSON object of its own with "{key}"')
    if any(other != own[0] for other in own[1:]):
        raise UnusableReply(f'it holds JSON objects with "{key}" that differ')
    return own[0]


def prose_of(reply: str) -> str:
    """What a reply says besides the JSON object that it ends with."""
    for last in list(objects_in(reply))[-1:]:
        reply = reply.replace(last.source, "")
    return _EMPTY_FENCE.sub("", reply).strip()


def number_in(value: Any, low: float, high: float) -> float | None:
    """Models also write "8", "8/10" and "80%". What is out of range is not guessed at."""
    if isinstance(value, str) and (written := _NUMBER.fullmatch(value.strip())):
        amount, unit = float(written["amount"]), written["unit"]
        value = amount * high / (100 if unit == "%" else 10) if unit else amount
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and low <= value <= high else None


def text_in(value: Any) -> str:
    return encodable(value).strip() if isinstance(value, str) else ""


def vote_in(value: Any) -> Vote | None:
    return _VOTES.get(text_in(value).lower())


def _squeezed(text: str) -> str:
    return _SPACES_AND_LINE_NUMBERS.sub("", text)
