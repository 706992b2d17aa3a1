"""Bring a provider's dialect of a chat completion into the form that OpenAI's clients expect.

Those clients join a stream by adding each string to the one before, at each fragment's index. So
an index that is missing or reused breaks them, and so does a role, id or name that is repeated.
"""

import json
import secrets
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from modelyard.base.text import json_or_none
from modelyard.base.validation import Json

_CHUNK = "chat.completion.chunk"
_NO_ARGUMENTS = "{}"
_FINISH_REASONS = frozendict(
    max_tokens="length",
    model_length="length",
    **dict.fromkeys(["end_turn", "stop_sequence", "eos", "eos_token", "complete"], "stop"),
    **dict.fromkeys(["tool_use", "tool_call"], "tool_calls"),
)
_PLAIN_KEYS = frozenset({"content", "reasoning", "reasoning_content"})


def text_of_content(content: Any) -> str:
    """The text of a message's content, which may be a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError("content is not text")
    parts = (part for part in content if isinstance(part, dict))
    return "".join(str(part.get("text", "")) for part in parts if part.get("type") == "text")


def standardize_reply(reply: Json) -> bool:
    """Correct a whole reply's tool calls in place, and say whether anything changed."""
    changed = False
    for choice in reply.get("choices") or ():
        message = choice.get("message") or {}
        ids: set[str] = set()
        calls = [_whole_call(call, ids) for call in message.get("tool_calls") or ()]
        reason = _finish_reason(choice.get("finish_reason"), has_calls=bool(calls))
        if calls:
            changed |= _set(message, "tool_calls", calls)
        changed |= _set(choice, "finish_reason", reason)
    return changed


class StreamStandardizer:
    """Corrects the chunks of one stream, in order."""

    def __init__(self) -> None:
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

    def standardize(self, chunk: Json) -> bool:
        """Correct a chunk in place, and say whether anything changed."""
        choices = chunk.get("choices")
        changed = False
        if choices is None:
            choices = chunk["choices"] = []
            changed = True
        if chunk.get("object") != _CHUNK and (choices or chunk.get("usage")):
            chunk["object"] = _CHUNK  # a client passes over any other
            changed = True
        for position, choice in enumerate(choices):
            if choice.get("index") is None:
                choice["index"] = position
                changed = True
            changed |= self._choices[choice["index"]].standardize(choice)
        return changed


@dataclass
class _Call:
    """A streamed tool call, as far as the client has been given it."""

    index: int
    id: str
    # The id that the provider gave, which may be none, or another call's too.
    given_id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    # It opened with `{}`, which is held back: some providers send the real arguments after it.
    has_placeholder: bool = False

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def is_complete(self) -> bool:
        if not self.pieces:
            return self.has_placeholder
        return self.pieces[-1].rstrip().endswith("}") and json_or_none(self.arguments) is not None

    def is_repeated_by(self, arguments: str) -> bool:
        return self.is_complete and json_or_none(arguments) == json_or_none(self.arguments)


class _Choice:
    """One choice of a stream, and what the client has been given of it."""

    def __init__(self) -> None:
        self._has_role = False
        self._has_text = False
        self._calls: list[_Call] = []
        self._by_given_index: dict[Any, _Call] = {}
        self._list_lengths: Counter[str] = Counter()

    def standardize(self, choice: Json) -> bool:
        delta = choice.get("delta")
        reason = choice.get("finish_reason")
        if self._has_role and reason is None and delta and delta.keys() <= _PLAIN_KEYS:
            content = delta.get("content")
            if not isinstance(content, list):  # this is nearly every chunk
                self._has_text = self._has_text or bool(content)
                return False

        if delta is None:
            # A message in a stream is the whole reply, or else it repeats what has been sent.
            message = choice.pop("message", None) or {}
            delta = {} if self._has_text or self._calls else message
        delta = self._standard_delta(delta)
        if reason := _finish_reason(reason, has_calls=bool(self._calls)):
            unfilled = [call for call in self._calls if not call.pieces and reason != "length"]
            if fragments := _without_arguments(unfilled):
                delta["tool_calls"] = [*(delta.get("tool_calls") or ()), *fragments]
        return _set(choice, "delta", delta) | _set(choice, "finish_reason", reason)

    def _standard_delta(self, given: Json) -> Json:
        delta = dict(given)
        if not self._has_role:
            delta["role"] = "assistant"
            self._has_role = True
        elif delta.get("role"):
            del delta["role"]
        if isinstance(delta.get("content"), list):
            delta["content"] = text_of_content(delta["content"])
        self._has_text = self._has_text or bool(delta.get("content"))

        for key, value in given.items():
            if key == "tool_calls" and value:
                fragments = value if isinstance(value, list) else [value]
                delta[key] = [*self._standard_fragments(each) for each in fragments]
            elif key != "content" and isinstance(value, list):
                delta[key] = self._numbered(key, value)
        return delta

    def _numbered(self, key: str, entries: list[Any]) -> list[Any]:
        """More of another list, such as `annotations`. A client adds to it by index."""
        earlier = self._list_lengths[key]
        self._list_lengths[key] += len(entries)
        return [
            {"index": index} | entry if earlier and isinstance(entry, dict) else entry
            for index, entry in enumerate(entries, earlier)
        ]

    def _standard_fragments(self, given: Json) -> list[Json]:
        """What the client is to get for one fragment of a tool call."""
        if "custom" in given:  # only OpenAI has tools that are not functions
            return [given]
        function = given.get("function") or {}
        given_id, name = str(given.get("id") or ""), str(function.get("name") or "")
        arguments = _as_text(function.get("arguments"))
        call = self._continued_call(given, given_id, name, arguments)
        if call is None:
            return self._open_call(given, given_id, name, arguments)

        self._by_given_index[given.get("index")] = call
        if call.pieces and (given_id or name) and arguments.startswith(call.arguments):
            arguments = arguments.removeprefix(call.arguments)  # each fragment has all so far
        elif call.pieces and arguments.lstrip().startswith("{") and call.is_repeated_by(arguments):
            arguments = ""
        name = name.removeprefix(call.name)
        call.name += name
        if arguments:
            call.pieces.append(arguments)

        fragment: Json = given | {"index": call.index, "function": dict(function)}
        _replace(fragment, "id", "")
        _replace(fragment["function"], "name", name)
        _replace(fragment["function"], "arguments", arguments)
        if fragment.get("type") not in (None, "function"):
            del fragment["type"]
        return [fragment]

    def _continued_call(
        self, given: Json, given_id: str, name: str, arguments: str
    ) -> _Call | None:
        """The call that a fragment goes on with, or None if it opens one."""
        index = given.get("index")
        same_id = [call for call in self._calls if given_id and call.given_id == given_id]
        call = self._by_given_index.get(index)
        if same_id and (call is None or call.given_id != given_id):
            call = same_id[-1]
            if index is not None and name:  # calls that share an id, or one call sent twice
                return call if name == call.name and call.is_repeated_by(arguments) else None
        if call is None:
            return self._calls[-1] if self._calls and not (given_id or name) else None
        if not (name and call.name):
            return call

        has_new_id = bool(given_id) and given_id != call.given_id
        if name != call.name:
            is_rest_of_name = not (call.pieces or call.has_placeholder or given.get("type"))
            return call if is_rest_of_name and not has_new_id else None
        if has_new_id:
            return call if call.pieces and not call.is_complete else None
        is_unlabelled = index is None and not given_id
        is_another = call.is_complete and (is_unlabelled or (call.pieces and arguments.strip()))
        return None if is_another and not (given_id and call.is_repeated_by(arguments)) else call

    def _open_call(self, given: Json, given_id: str, name: str, arguments: str) -> list[Json]:
        held = [call for call in self._calls if call.has_placeholder and not call.pieces]
        call_id = _unique_id(given_id, {call.id for call in self._calls})
        call = _Call(len(self._calls), call_id, given_id, name)
        self._calls.append(call)
        self._by_given_index[given.get("index")] = call
        if arguments == _NO_ARGUMENTS:
            call.has_placeholder, arguments = True, ""
        elif arguments:
            call.pieces.append(arguments)

        function = (given.get("function") or {}) | {"name": name, "arguments": arguments}
        head = {"index": call.index, "id": call.id, "type": "function", "function": function}
        return [*_without_arguments(held), given | head]


def _without_arguments(calls: list[_Call]) -> list[Json]:
    """The fragments that end calls which have no arguments. An empty text would be no JSON."""
    for call in calls:
        call.pieces.append(_NO_ARGUMENTS)
    return [{"index": call.index, "function": {"arguments": _NO_ARGUMENTS}} for call in calls]


def _whole_call(call: Json, ids: set[str]) -> Json:
    if "custom" in call:
        return call
    function = call.get("function") or {}
    arguments = _as_text(function.get("arguments")) or _NO_ARGUMENTS
    call_id = _unique_id(str(call.get("id") or ""), ids)
    ids.add(call_id)
    return call | {
        "id": call_id,
        "type": "function",
        "function": function | {"arguments": arguments},
    }


def _finish_reason(given: str | None, *, has_calls: bool) -> str | None:
    if not given:
        return None
    reason = _FINISH_REASONS.get(given.lower(), given.lower())
    if has_calls and reason in ("stop", "function_call"):
        return "tool_calls"
    return reason


def _unique_id(given: str, taken: set[str]) -> str:
    return given if given and given not in taken else f"call_{secrets.token_hex(12)}"


def _as_text(arguments: Any) -> str:
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def _set(fields: Json, key: str, value: Any) -> bool:
    """Set a field, and say whether that changed it. A missing field is as good as null."""
    if fields.get(key) == value:
        return False
    fields[key] = value
    return True


def _replace(fields: Json, key: str, text: str) -> None:
    """Put `text` in place of a field's value, unless both are empty."""
    if text:
        fields[key] = text
    elif fields.get(key):
        del fields[key]
