"""Read a verifier's reply. A pass counts only if what it quotes is really in the output."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, ValidationError

from modelyard.validation import brief, explain

_START_OF_OBJECT = re.compile(r'\{\s*"')
_MOST_OBJECTS = 200
# Shorter than this, a quote such as "def" or "}" would fit almost any output.
_TELLING_CHARS = 12


def _as_texts(value: Any) -> Any:
    items = value if isinstance(value, list) else [value] if value else []
    return [item if isinstance(item, str) else json.dumps(item) for item in items]


Texts = Annotated[list[str], BeforeValidator(_as_texts)]


class Judgement(BaseModel):
    passed: StrictBool
    confidence: float = Field(ge=0, le=1)
    summary: str | None = None
    issues: Texts = Field(default_factory=list)
    suggestions: Texts = Field(default_factory=list)
    evidence: Texts = Field(default_factory=list)


class UnusableVerdict(Exception):
    pass


def read_judgement(reply: str, output: str) -> Judgement:
    # An object that the output holds itself is the verifier quoting it, and never the verdict.
    quoted = [each for each in _objects_in(output) if "passed" in each]
    found = [each for each in _objects_in(reply) if "passed" in each and each not in quoted]
    if not found:
        raise UnusableVerdict('it holds no JSON object with "passed"')
    if any(each["passed"] != found[0]["passed"] for each in found):
        raise UnusableVerdict("it holds verdicts that disagree")
    try:
        return Judgement.model_validate(found[-1])
    except ValidationError as error:
        raise UnusableVerdict(explain(error)) from None


def check_evidence(judgement: Judgement, output: str) -> None:
    text = _squeezed(output)
    quotes = [_find(quote, text) for quote in judgement.evidence]
    if max(map(len, quotes), default=0) < max(1, min(_TELLING_CHARS, len(text))):
        raise UnusableVerdict("it passes the output without quoting a whole line of it as evidence")


def _find(quote: str, text: str) -> str:
    whole = _squeezed(quote)
    for form in (whole, whole.strip("`\"'\u201c\u201d")):
        if form in text:
            return form
    raise UnusableVerdict(f"its evidence {brief(quote)} is not in the output")


def _squeezed(text: str) -> str:
    return " ".join(text.split())


def _objects_in(text: str) -> Iterator[dict[str, Any]]:
    decoder, position = json.JSONDecoder(strict=False), 0
    for _ in range(_MOST_OBJECTS):
        if not (start := _START_OF_OBJECT.search(text, position)):
            return
        try:
            found, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position = start.end()
        else:
            yield found
