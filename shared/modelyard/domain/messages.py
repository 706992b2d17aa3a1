"""What is sent to a model, and what comes back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, JsonValue

from modelyard.base.text import fenced, paragraphs
from modelyard.base.validation import Json

_SHORTEST_CUT = 500


class TextPart(BaseModel):
    """Plain text in a message."""

    type: Literal["text"] = "text"
    text: str


class ImagePart(BaseModel):
    """An image, given by its address or as a `data:` URL."""

    type: Literal["image"] = "image"
    url: str


class ToolCallPart(BaseModel):
    """A model's request to run a tool. `arguments` is JSON text, as the model wrote it."""

    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str


class ToolResultPart(BaseModel):
    """What a tool returned, for the call with `call_id`."""

    type: Literal["tool_result"] = "tool_result"
    call_id: str
    content: str


class ReasoningPart(BaseModel):
    """A model's reasoning. `state` is opaque, and goes back to its provider unchanged."""

    type: Literal["reasoning"] = "reasoning"
    text: str
    state: JsonValue = None


Part = Annotated[
    TextPart | ImagePart | ToolCallPart | ToolResultPart | ReasoningPart,
    Field(discriminator="type"),
]
MessageRole = Literal["system", "user", "assistant"]


class Message(BaseModel):
    """One turn of a conversation, in no protocol's own form. Tool results are in a user's turn."""

    role: MessageRole
    parts: tuple[Part, ...]

    @classmethod
    def of_text(cls, role: MessageRole, text: str) -> Self:
        return cls(role=role, parts=(TextPart(text=text),))

    @property
    def text(self) -> str:
        return _text_in(self.parts)


class ToolSpec(BaseModel):
    """A tool that a model may call. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


@dataclass(frozen=True)
class Attachment:
    """An earlier step's output. It is the only part of a prompt that may be cut to fit."""

    title: str
    body: str
    cut: bool = False
    caveats: tuple[str, ...] = ()

    def __str__(self) -> str:
        notice = " (the end is cut off to fit)" if self.cut else ""
        caveats = "\n".join(self.caveats)
        concerns = f"\nConcerns about it:\n{fenced(caveats)}" if caveats else ""
        return f"{self.title}{notice}:\n{fenced(self.body)}{concerns}"


@dataclass(frozen=True)
class Prompt:
    """The parts from which a call's messages are built."""

    text: str
    system: str = ""
    context: str = ""
    history: tuple[Message, ...] = ()
    attachments: tuple[Attachment, ...] = ()

    def user_text(self) -> str:
        return paragraphs(self.context, *map(str, self.attachments), self.text)

    def messages(self) -> list[Message]:
        system = [Message.of_text("system", self.system)] if self.system else []
        return [*system, *self.history, Message.of_text("user", self.user_text())]

    def byte_count(self) -> int:
        return text_bytes(self.messages())

    def shortened(self) -> Self | None:
        """This prompt with its longest attachments halved, or None if there is nothing to cut."""
        limit = max((len(item.body) for item in self.attachments), default=0) // 2
        if limit < _SHORTEST_CUT:
            return None
        attachments = tuple(
            replace(item, body=item.body[:limit], cut=True) if len(item.body) > limit else item
            for item in self.attachments
        )
        return replace(self, attachments=attachments)


class TokenUsage(NamedTuple):
    """The tokens that one attempt used.

    Of the input tokens, `cached_tokens` were read from the provider's cache, and
    `cache_write_tokens` were written to it. `cost_usd` is the provider's own figure, if any.
    """

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cost_usd: float | None = None
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Completion:
    """A model's or an agent's finished reply. `usage` is None if none was reported."""

    parts: tuple[Part, ...]
    cut_short: bool
    usage: TokenUsage | None
    # What goes into the step's details, such as the commit that an agent's work became.
    details: Json = field(default_factory=dict)
    # The id that the provider chose, if it was left to choose and says so.
    model: str = ""

    @property
    def text(self) -> str:
        return _text_in(self.parts)

    def with_text(self, text: str) -> Self:
        others = (part for part in self.parts if not isinstance(part, TextPart))
        return replace(self, parts=(TextPart(text=text), *others))


def conversation_text(messages: Sequence[Message]) -> str:
    """A conversation as one text, without its system prompt, for a reader that takes no turns."""
    *earlier, last = (message for message in messages if message.role != "system")
    turns = (f"Earlier, the {turn.role} wrote:\n{fenced(turn.text)}" for turn in earlier)
    return "\n\n".join([*turns, last.text])


def text_bytes(messages: Iterable[Message]) -> int:
    return sum(len(message.text.encode()) for message in messages)


def _text_in(parts: Iterable[Part]) -> str:
    return "".join([part.text for part in parts if isinstance(part, TextPart)])
