"""What is sent to a model, and what comes back."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel

from modelyard.base.text import fenced

_SHORTEST_CUT = 500


class Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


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
        doubts = f"\nConcerns about it:\n{fenced(caveats)}" if caveats else ""
        return f"{self.title}{notice}:\n{fenced(self.body)}{doubts}"


@dataclass(frozen=True)
class Prompt:
    text: str
    system: str = ""
    context: str = ""
    history: tuple[Message, ...] = ()
    attachments: tuple[Attachment, ...] = ()

    def user_text(self) -> str:
        attached = map(str, self.attachments)
        return "\n\n".join(filter(None, [self.context, *attached, self.text]))

    def messages(self) -> list[Message]:
        system = [Message(role="system", content=self.system)] if self.system else []
        return [*system, *self.history, Message(role="user", content=self.user_text())]

    def transcript(self) -> str:
        """The whole conversation as one text, for a caller who takes the work over."""
        turns = (
            f"Earlier, the {turn.role} wrote:\n{fenced(turn.content)}" for turn in self.history
        )
        return "\n\n".join([*turns, self.user_text()])

    def byte_count(self) -> int:
        return sum(len(message.content.encode()) for message in self.messages())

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
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cost_usd: float | None = None


@dataclass(frozen=True)
class Completion:
    text: str
    cut_short: bool
    usage: TokenUsage | None
    details: dict[str, Any] = field(default_factory=dict)
    # The id that the provider chose, if it was left to choose and says so.
    model: str = ""
