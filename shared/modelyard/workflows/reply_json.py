"""Find the JSON objects in a model's reply, whatever prose is around them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from modelyard.runs.model import Json

_DECODER = json.JSONDecoder(strict=False)
_START_OF_OBJECT = re.compile(r'\{\s*+"')
# Each failure costs a pass over the text before it.
_MOST_FALSE_STARTS = 200


@dataclass(frozen=True)
class Found:
    value: Json
    source: str
    fenced: bool


def objects_in(reply: str) -> Iterator[Found]:
    position = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (
        opening := _START_OF_OBJECT.search(reply, position)
    ):
        try:
            value, position = _DECODER.raw_decode(reply, opening.start())
        except (ValueError, RecursionError):
            position, false_starts = opening.end(), false_starts + 1
        else:
            fenced = reply[position : position + 20].lstrip().startswith("```")
            yield Found(value, reply[opening.start() : position], fenced)
