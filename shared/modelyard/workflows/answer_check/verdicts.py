"""Read a verifier's reply. A pass counts only if what it quotes is really in the output."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StrictBool, ValidationError

from modelyard.base.text import encodable
from modelyard.base.validation import explain, short_repr
from modelyard.workflows.json_replies import UnusableReply, own_objects

# Shorter than this, a quote such as "def" or "}" would fit almost any output.
_TELLING_CHARS = 12


def _as_texts(value: Any) -> Any:
    items = value if isinstance(value, list) else [value] if value else []
    return [item if isinstance(item, str) else json.dumps(item) for item in items]


Text = Annotated[str, AfterValidator(encodable)]
Texts = Annotated[list[Text], BeforeValidator(_as_texts)]


class Judgement(BaseModel):
    """A verifier's verdict on an output."""

    passed: StrictBool
    confidence: float = Field(ge=0, le=1)
    summary: Text | None = None
    issues: Texts = Field(default_factory=list)
    suggestions: Texts = Field(default_factory=list)
    evidence: Texts = Field(default_factory=list)


def read_judgement(reply: str, output: str) -> Judgement:
    found = own_objects(reply, "passed", output)
    if not found:
        raise UnusableReply('it holds no JSON object with "passed"')
    if any(each["passed"] != found[0]["passed"] for each in found):
        raise UnusableReply("it holds verdicts that disagree")
    try:
        return Judgement.model_validate(found[-1])
    except ValidationError as error:
        raise UnusableReply(explain(error)) from None


def check_evidence(judgement: Judgement, output: str) -> None:
    """Raise `UnusableReply` unless every quote is in the output, and one is long enough to tell."""
    text = _squeezed(output)
    quotes = [_find(quote, text) for quote in judgement.evidence]
    if max(map(len, quotes), default=0) < max(1, min(_TELLING_CHARS, len(text))):
        raise UnusableReply("it passes the output without quoting a whole line of it as evidence")


def _find(quote: str, text: str) -> str:
    whole = _squeezed(quote)
    for form in (whole, whole.strip("`\"'\u201c\u201d")):
        if form in text:
            return form
    raise UnusableReply(f"its evidence {short_repr(quote)} is not in the output")


def _squeezed(text: str) -> str:
    return " ".join(text.split())
