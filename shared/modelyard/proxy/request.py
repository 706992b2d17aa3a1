"""A chat request. Only what routing needs is checked; the rest is the provider's to judge."""

from dataclasses import dataclass
from typing import Any, get_args

from pydantic_core import from_json

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import printable_name
from modelyard.domain.rungs import Ability, Effort
from modelyard.providers.openai_codec import parts_of, text_of

AUTO = "auto"

_EFFORTS = get_args(Effort)
_TYPES: frozendict[str, tuple[type, ...]] = frozendict(
    {
        "model": (str,),
        "stream": (bool,),
        "stream_options": (dict,),
        "max_tokens": (int,),
        "max_completion_tokens": (int,),
        "n": (int,),
        "context": (str,),
        "effort": (str,),
        "local_only": (bool,),
        "max_cost_usd": (float, int),
    }
)
_TYPE_NAMES = frozendict(
    {str: "text", bool: "true or false", dict: "an object", int: "a whole number"}
)
_ENOUGH_TO_ROUTE_BY = 80


@dataclass(slots=True)
class ChatRequest:
    """A parsed chat request.

    `body` is what goes to a provider: the caller's, less the fields that are Modelyard's own, and
    less the token limit, which goes under the name that each provider takes.
    """

    body: dict[str, Any]
    model: str
    effort: Effort | None
    local_only: bool | None
    max_cost_usd: float | None
    needs: tuple[Ability, ...]
    max_tokens: int | None
    # In bytes, as the caller sent it.
    size: int

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    def task(self) -> str:
        """The text to route by: the last user message, and earlier ones if that is short.

        A follow-up such as "why?" says nothing to route by.
        """
        text = ""
        for message in reversed(self.body["messages"]):
            if message["role"] == "user" and len(text) < _ENOUGH_TO_ROUTE_BY:
                text = f"{text_of(message)}\n{text}" if text else text_of(message)
        return text


def parse_chat_request(raw: bytes) -> ChatRequest:
    try:
        body = from_json(raw.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidRequest(f"the request's body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise InvalidRequest("the request's body should be a JSON object")
    _check_types(body)

    last_question = _last_question(body.get("messages"))
    if context := body.pop("context", None):
        _put_before(last_question, context)
    if (effort := body.pop("effort", None)) not in (None, *_EFFORTS):
        raise InvalidRequest(f"effort should be one of {', '.join(_EFFORTS)}", param="effort")
    model = _model(body)
    local_only = body.pop("local_only", None)
    max_cost_usd = body.pop("max_cost_usd", None)
    limit = max(body.pop("max_tokens", None) or 0, body.pop("max_completion_tokens", None) or 0)
    return ChatRequest(
        body, model, effort, local_only, max_cost_usd, _needs(body), limit or None, len(raw)
    )


def _model(body: dict[str, Any]) -> str:
    try:
        return printable_name(body.get("model") or AUTO)
    except ValueError as error:
        raise InvalidRequest(f"model {error}", param="model") from None


def _check_types(body: dict[str, Any]) -> None:
    for name, value in body.items():
        if (kinds := _TYPES.get(name)) and value is not None:
            if type(value) not in kinds:
                raise InvalidRequest(
                    f"{name} should be {_TYPE_NAMES.get(kinds[0], 'a number')}", param=name
                )
            if int in kinds and not 0 <= value < 2**31:
                raise InvalidRequest(f"{name} is out of range", param=name)


def _last_question(messages: Any) -> dict[str, Any]:
    found = None
    for number, message in enumerate(messages if isinstance(messages, list) else ()):
        if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
            raise InvalidRequest(f"messages[{number}] should have a role", param="messages")
        if message["role"] == "user":
            found = message
    if found is None:
        raise InvalidRequest(
            "messages should be a list with a user message in it", param="messages"
        )
    return found


def _put_before(message: dict[str, Any], context: str) -> None:
    if isinstance(content := message.get("content"), list):
        content.insert(0, {"type": "text", "text": context})
    else:
        message["content"] = f"{context}\n\n{text_of(message)}"


def _needs(body: dict[str, Any]) -> tuple[Ability, ...]:
    needs: list[Ability] = []
    if body.get("tools") or body.get("functions"):
        needs.append("tools")
    kinds = {str(part.get("type")) for part in parts_of(body)} - {"text", "refusal"}
    if "image_url" in kinds:
        needs.append("images")
    if kinds or body.get("response_format") or (body.get("n") or 1) > 1:
        needs.append("options")
    return tuple(needs)
