"""Read a chat completion, whole or as it streams. Only a finished, non-empty answer counts."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from modelyard.base.text import encodable, json_or_none
from modelyard.domain.messages import (
    Completion,
    Message,
    Part,
    ReasoningPart,
    TextPart,
    TokenUsage,
    ToolCallPart,
)
from modelyard.providers import failures
from modelyard.providers.error_replies import ErrorReply, as_error, find_error
from modelyard.providers.openai_dialects import (
    StreamStandardizer,
    standardize_reply,
    text_of_content,
)
from modelyard.providers.openai_usage import read_usage
from modelyard.providers.sse import EventSplitter, event_data
from modelyard.providers.thoughts import split_thoughts

_FAILING_FINISHES: frozendict[str, type[failures.ProviderFailure]] = frozendict(
    {
        "error": failures.BrokenReply,
        "abort": failures.BrokenReply,
        "network_error": failures.BrokenReply,
        "insufficient_system_resource": failures.BrokenReply,
        "model_context_window_exceeded": failures.PromptTooLong,
        **dict.fromkeys(
            [
                "content_filter",
                "sensitive",
                "safety",
                "recitation",
                "blocklist",
                "prohibited_content",
            ],
            failures.Refused,
        ),
        "spii": failures.Refused,
    }
)

_OTHER_ANSWERS = frozenset({"tool_calls", "function_call", "audio", "images"})
_THOUGHTS = frozenset({"reasoning", "reasoning_content"})
_OUTPUT = _OTHER_ANSWERS | _THOUGHTS | {"content"}

EventKind = Literal["part", "usage", "none"]


@dataclass
class _ToolCall:
    """A tool call that is being put together from a stream's fragments."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ResponseParser:
    """Reads one response into a `Completion`, or raises the `ProviderFailure` that it reports.

    With `text_only`, a reply that has nothing but tool calls counts as empty. `prompt` shows
    which tags in the reply were asked for, and so do not mark thoughts.
    """

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str],
        error_codes: Mapping[str, str],
        *,
        text_only: bool = True,
        prompt: Callable[[], Sequence[Message]] = tuple,
    ) -> None:
        # MiniMax answers a request for a stream with plain JSON when it fails, so ask the reply.
        content_type = headers.get("content-type", "")
        self.streamed = status == 200 and content_type.startswith("text/event-stream")
        self.has_content = False
        self.usage: TokenUsage | None = None
        # The last event's data, or the whole reply, in the standard form if it came in another.
        self.corrected: bytes | None = None
        self._standardize = StreamStandardizer().standardize if self.streamed else standardize_reply
        self._prompt = prompt
        self._status = status
        self._headers = headers
        self._error_codes = error_codes
        self._text_only = text_only
        self._has_other_answer = False
        self._pieces: list[str] = []
        self._thoughts: list[str] = []
        self._reasoning_state: list[Any] = []
        self._tool_calls: defaultdict[str, _ToolCall] = defaultdict(_ToolCall)
        self._finish_reason = ""

    @property
    def text(self) -> str:
        return _joined(self._pieces)

    @property
    def is_finished(self) -> bool:
        """Whether the model has stopped, so that only the usage may be left to come."""
        return bool(self._finish_reason)

    @property
    def generated(self) -> str:
        """All the output that the provider bills for: text, reasoning and tool calls."""
        arguments = [*call.arguments for call in self._tool_calls.values()]
        return self.text + encodable("".join([*self._thoughts, *arguments]))

    def parse_whole(self, body: bytes) -> Completion:
        if self.streamed:
            for event in EventSplitter().feed(body + b"\n\n"):
                self.parse_event(event)
        else:
            self._take(body)
        return self.finish()

    def parse_event(self, event: bytes) -> EventKind:
        """Take in one event of a stream, and say what kind it was."""
        payload = event_data(event)
        return self._take(payload) if payload and payload != b"[DONE]" else "none"

    def finish(self) -> Completion:
        """The completion, once the whole reply has been read."""
        usage = self.usage
        if self.streamed and not self._finish_reason:
            raise failures.BrokenReply(
                "the stream closed before the answer was finished", usage=usage
            )
        if not self._pieces:
            raise failures.BrokenReply("the reply has no choices", usage=usage)
        thoughts, text = split_thoughts(self.text, self._prompt_text)
        cut_short = self._finish_reason == "length"
        if not text.strip() and (self._text_only or not self._has_other_answer):
            if cut_short:
                raise failures.RanOut(
                    "the model gave no answer; its reasoning used every token", usage=usage
                )
            raise failures.EmptyAnswer("the model gave no answer", usage=usage)
        return Completion(self._parts(text, thoughts), cut_short, usage)

    def _prompt_text(self) -> str:
        return "\n".join(message.text for message in self._prompt())

    def _parts(self, text: str, thoughts_in_text: str) -> tuple[Part, ...]:
        parts: list[Part] = [TextPart(text=text)]
        thoughts = _joined(self._thoughts) + thoughts_in_text
        if thoughts or self._reasoning_state:
            state = self._reasoning_state or None
            parts.append(ReasoningPart.model_construct(text=thoughts, state=state))
        for call in self._tool_calls.values():
            parts.append(
                ToolCallPart(id=call.id, name=call.name, arguments=_joined(call.arguments))
            )
        return tuple(parts)

    def _take(self, payload: bytes) -> EventKind:
        reply = json_or_none(payload)
        reported = reply.get("usage") if isinstance(reply, dict) else None
        if reported:
            self.usage = read_usage(reported) or self.usage
        if (error := find_error(reply)) or self._status != 200:
            raise self._error_reply(error or as_error(reply, payload))

        try:
            self.corrected = json.dumps(reply).encode() if self._standardize(reply) else None
            choices = reply.get("choices") or ()
            for choice in choices:
                self._take_choice(choice)
                # A total from earlier in the stream says nothing of what has come since.
                if self.usage and not reported and any(map(choice["delta"].get, _OUTPUT)):
                    self.usage = None
        except AttributeError, TypeError:
            raise failures.BrokenReply(
                "the reply is not a chat completion", usage=self.usage
            ) from None
        return "usage" if reported and not choices else "part"

    def _error_reply(self, error: dict[str, Any]) -> ErrorReply:
        # Not built where it is raised: a variable there would make a cycle that holds the prompt.
        retry_after = self._headers.get("retry-after")
        failure = ErrorReply(
            self._status, error, retry_after=retry_after, error_codes=self._error_codes
        )
        failure.usage = self.usage
        return failure

    def _take_choice(self, choice: dict[str, Any]) -> None:
        part = (
            choice["delta"] if self.streamed else choice.get("message") or choice.get("delta") or {}
        )
        if refusal := part.get("refusal"):
            raise failures.Refused(f"the model refused: {refusal}", usage=self.usage)
        if reason := choice.get("finish_reason"):
            # Gemini appends its own category, as in "content_filter: RECITATION".
            if kind := _FAILING_FINISHES.get(reason.partition(":")[0]):
                raise kind(f"the model stopped with reason {reason!r}", usage=self.usage)
            self._finish_reason = reason

        text = text_of_content(part.get("content"))
        self._pieces.append(text)
        if not text or len(part) > 1:
            self._has_other_answer = self._has_other_answer or any(map(part.get, _OTHER_ANSWERS))
            self._take_non_text(part)
        self.has_content = (
            self.has_content
            or bool(text.strip())
            or self._has_other_answer
            or any(map(part.get, _THOUGHTS))
        )

    def _take_non_text(self, part: dict[str, Any]) -> None:
        if thought := part.get("reasoning") or part.get("reasoning_content"):
            self._thoughts.append(str(thought))
        if isinstance(state := part.get("reasoning_details"), list):
            self._reasoning_state += state
        for position, fragment in enumerate(part.get("tool_calls") or ()):
            # A stream numbers each call's fragments. A whole reply only lists its calls.
            call = self._tool_calls[str(fragment.get("index") if self.streamed else position)]
            function = fragment.get("function") or {}
            call.id = str(fragment.get("id") or call.id)
            call.name += str(function.get("name") or "")
            call.arguments.append(str(function.get("arguments") or ""))


def _joined(pieces: list[str]) -> str:
    # A stream may split a surrogate pair between chunks, and a token limit may leave half.
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
