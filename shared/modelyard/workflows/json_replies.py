"""The one reader for JSON in a model's reply, whatever prose is around it.

A reply may quote JSON from the text that the model was shown. Taking that for the model's own
would let reviewed code write its own verdict, so `own_objects` leaves it out.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from modelyard.base.text import encodable
from modelyard.base.validation import Json
from modelyard.domain.runs import StepResult

_DECODER = json.JSONDecoder(strict=False)
# As text, an id such as 1.10 stays apart from 1.1.
_LITERAL_DECODER = json.JSONDecoder(parse_float=str, strict=False)
_START_OF_OBJECT = re.compile(r'\{\s*+"')
_START_OF_DOCUMENT = re.compile(r'\{\s*"\w+"\s*:|\[\s*\{')
# Each failure costs a pass over the text before it.
_MOST_FALSE_STARTS = 200

Vote = Literal["approved", "rejected"]

_EMPTY_FENCE = re.compile(r"```(?:json)?\s*```", re.IGNORECASE)
_NUMBER = re.compile(r"(?P<amount>\d{1,3}(?:\.\d+)?) ?(?P<unit>%|/ ?10)?")
_SPACES_AND_LINE_NUMBERS = re.compile(r"^\d+\||\s", re.MULTILINE)
_VOTES: frozendict[str, Vote] = frozendict(
    {
        **dict.fromkeys(["approved", "approve", "pass"], "approved"),
        **dict.fromkeys(["rejected", "reject", "fail"], "rejected"),
    }
)


@dataclass(frozen=True)
class FoundObject:
    """A JSON object in a reply, with its text there and whether a code fence follows it."""

    value: Json
    source: str
    fenced: bool


def objects_in(reply: str) -> Iterator[FoundObject]:
    """The outermost JSON objects in a reply, in order."""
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
    """A reply that lacks the JSON that was asked for.

    The message completes "the reply cannot be used: ...".
    """


def finished_text(reply: StepResult) -> str:
    """A reply's text, unless it was cut short: its JSON may then be a draft or a quotation."""
    if reply.cut_short:
        raise UnusableReply("it ran out of tokens")
    return reply.output or ""


def own_objects(reply: str, key: str, shown: str) -> list[Json]:
    """The reply's objects that have `key`, less those that it quotes from the `shown` text."""
    found = [each for each in objects_in(reply) if key in each.value]
    if found and f'"{key}"' in shown:
        shown_text = _squeezed(shown)
        shown_values = [each.value for each in objects_in(shown)]
        found = [
            each
            for each in found
            if each.value not in shown_values and _squeezed(each.source) not in shown_text
        ]
    if found and f'"{key}"' not in shown:
        after_the_last = reply.rpartition(found[-1].source)[2]
        if re.search(rf'[{{,]\s*"{key}"\s*:', after_the_last):
            raise UnusableReply(f'its last JSON object with "{key}" is broken')
    return [each.value for each in found]


def own_object(reply: str, key: str, shown: str) -> Json:
    """The one object among the reply's `own_objects`. It may be there more than once."""
    if not (own := own_objects(reply, key, shown)):
        raise UnusableReply(f'it holds no JSON object of its own with "{key}"')
    if any(other != own[0] for other in own[1:]):
        raise UnusableReply(f'it holds JSON objects with "{key}" that differ')
    return own[0]


def documents_in(reply: str) -> Iterator[Json | list[Any]]:
    """The objects, and lists of objects, in a reply that is to be JSON alone.

    If one is broken, no other is taken in its place: neither one inside it, nor an earlier draft.
    """
    position = 0
    while start := _START_OF_DOCUMENT.search(reply, position):
        try:
            document, position = _LITERAL_DECODER.raw_decode(reply, start.start())
        except (ValueError, RecursionError) as error:
            raise UnusableReply(f"its JSON is broken ({error})") from None
        yield document


def prose_of(reply: str) -> str:
    """A reply's text without its last JSON object."""
    if objects := list(objects_in(reply)):
        reply = reply.replace(objects[-1].source, "")
    return _EMPTY_FENCE.sub("", reply).strip()


def number_in(value: Any, low: float, high: float) -> float | None:
    """A number within a range, or None. Models also write "8", "8/10" and "80%"."""
    if isinstance(value, str) and (written := _NUMBER.fullmatch(value.strip())):
        amount, unit = float(written["amount"]), written["unit"]
        out_of = 100 if unit == "%" else 10
        value = amount * high / out_of if unit else amount
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and low <= value <= high else None


def text_in(value: Any) -> str:
    return encodable(value).strip() if isinstance(value, str) else ""


def vote_in(value: Any) -> Vote | None:
    return _VOTES.get(text_in(value).lower())


def _squeezed(text: str) -> str:
    return _SPACES_AND_LINE_NUMBERS.sub("", text)
