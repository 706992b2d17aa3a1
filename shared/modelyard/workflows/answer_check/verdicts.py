"""Read a verifier's reply. A pass counts only if what it quotes is really in the output."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StrictBool, ValidationError

from modelyard.base.text import encodable
from modelyard.base.validation import Json, explain, short_repr
from modelyard.workflows.json_replies import objects_in

# Shorter than this, a quote such as "def" or "}" would fit almost any output.
_TELLING_CHARS = 12


def _as_texts(value: Any) -> Any:
    items = value if isinstance(value, list) else [value] if value else []
    return [item if isinstance(item, str) else json.dumps(item) for item in items]


Text = Annotated[str, AfterValidator(encodable)]
Texts = Annotated[list[Text], BeforeValidator(_as_texts)]


class Judgement(BaseModel):
    passed: StrictBool
    confidence: float = Field(ge=0, le=1)
    summary: Text | None = None
    issues: Texts = Field(default_factory=list)
    suggestions: Texts = Field(default_factory=list)
    evidence: Texts = Field(default_factory=list)


class UnusableVerdict(Exception):
    pass


def read_judgement(reply: str, output: str) -> Judgement:
    found = _own_verdicts(reply, output)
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


def _own_verdicts(reply: str, output: str) -> list[Json]:
    """An object that the output holds itself is the verifier quoting it, and never the verdict."""
    found = [each for each in objects_in(reply) if "passed" in each.value]
    if '"passed"' in output:
        text, held = "".join(output.split()), [each.value for each in objects_in(output)]
        found = [
            each
            for each in found
            if each.value not in held and "".join(each.source.split()) not in text
        ]
    return [each.value for each in found]


def _find(quote: str, text: str) -> str:
    whole = _squeezed(quote)
    for form in (whole, whole.strip("`\"'\u201c\u201d")):
        if form in text:
            return form
    raise UnusableVerdict(f"its evidence {short_repr(quote)} is not in the output")


def _squeezed(text: str) -> str:
    return " ".join(text.split())
