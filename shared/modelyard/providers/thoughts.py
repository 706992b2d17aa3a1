"""Tell a model's thoughts from its answer, when a server leaves both in a reply's content.

Tags are often missing or broken: a chat template may hold the opening tag itself, and a model may
misspell the closing one or write it twice. An answer may also be about such tags, and must lose
nothing. So a tag counts only where it stands as a marker: not in code, in quotes or in a sentence.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

_NAME = r"(?:seed:|mm:)?think(?:ing)?|thoughts?|reasoning"
_OPENING = "|".join(
    [
        rf"<(?:{_NAME}) ?(?:>|$)",
        r"\[THINK]",  # Mistral
        r"◁think▷",  # Kimi
        r"<\|(?:begin_of_thought|START_THINKING)\|>",
        r"<\|channel>thought",  # Gemma
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",  # gpt-oss
    ]
)
_CLOSING = "|".join(
    [
        rf"< ?[/\\] ?(?:{_NAME})(?: ?>|$)",
        r"<think ?/>|^/think>",
        r"\[/THINK]",
        r"◁/think▷",
        r"<\|(?:end_of_thought|END_THINKING)\|>",
        r"<channel\|>",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    ]
)
_TAG = re.compile(rf"(?P<opening>{_OPENING})|{_CLOSING}", re.IGNORECASE | re.MULTILINE)
_LITERAL = re.compile(
    r"^ *(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n(?:(?! *(?P=fence)).*+\n)*+ *(?P=fence)[`~]*+(?!\w)"
    r"|(?<!`)(?P<ticks>``?+)(?!`)[^\n]{1,500}?(?P=ticks)"
    r'|(?<!\\)"(?:[^"\\\n]|\\.)*+"'
    r"|^ *> .*|^@@ -\d.*(?:\n[ +-].*)*+"  # a quotation, and a diff with no fence
    r"|(?:(?<!\w)\.|])[*+]\??\)?<",  # a regular expression
    re.MULTILINE,
)
# What stands before and after a tag that is a word in a sentence, a list, a table or code.
_SENTENCE_BEFORE = re.compile(
    r"(?:[\w,:=>|*+#-] +|['(/\[=\u2014\u2018\u201c\u300c\uff08]|\s[*_]+|<code>|\\n"
    r"|^(?: {4,}|\t+|\d\. ))\Z",
    re.MULTILINE,
)
_SENTENCE_AFTER = re.compile(r" +[a-z]|[.,;:)?\u3001\u3002\uff0c]|\(\.|\[\\")
# Chinese and Japanese put no spaces around a word.
_UNSPACED_WORDS = re.compile(r"[\u3040-\u9fff]{2}")
_TALK_OF_TAGS = re.compile(r"\b(?:tags?|tokens?|markers?|delimiters?|blocks?|templates?)\b", re.I)
# People give sections and components these names. No model needs to be asked for `<think>`.
_SECTION_NAME = re.compile(r"(?i:thinking|thoughts?|reasoning)|Think")
_ASKS_FOR_XML = re.compile(r"\b(?:xml)\b", re.IGNORECASE)
# What a model may say before it starts to think, such as "Sure."
_GREETING = re.compile(r"\W*+(?:[^\W\d]++[\s,.!]*+){0,3}")
# Each round is a pass over the text, and a model that is stuck may repeat a tag without end.
_MOST_ROUNDS = 20
_MOST_TAGS = 1000


@dataclass(frozen=True)
class _Tag:
    """A tag in a text, with what stands around it."""

    start: int
    end: int
    opens: bool
    is_literal: bool
    follows_words: bool
    precedes_words: bool

    @property
    def is_marker(self) -> bool:
        return not (self.is_literal or self.follows_words or self.precedes_words)


def split_thoughts(text: str, prompt: Callable[[], str] = str) -> tuple[str, str]:
    """A reply's thoughts and its answer. Thoughts that never end leave no answer.

    `prompt` gives the text that the model was sent, and is called only if the reply has a tag.
    """
    if not (("<" in text or "THINK]" in text or "think" in text) and _TAG.search(text)):
        return "", text
    asked = prompt()
    thoughts: list[str] = []
    while len(thoughts) < _MOST_ROUNDS and (span := _first_thoughts(text, asked, bool(thoughts))):
        start, end = span
        before, thought, after = text[:start], text[start:end], text[end:].lstrip()
        if thoughts and not after and not _starts_with_opening(thought):
            *_, surplus = _TAG.finditer(thought)  # this is the answer, with a closing tag too many
            text = thought[: surplus.start()].rstrip()
            break
        thoughts.append(_TAG.sub("", thought).strip())
        text = before + after
    return "\n\n".join(filter(None, thoughts)), text


def _first_thoughts(text: str, prompt: str, has_thought: bool) -> tuple[int, int] | None:
    """Where the first thoughts in a text start and end, with their tags."""
    tags = list(islice(_tags_in(text, prompt), _MOST_TAGS))
    if not tags:
        return None
    first, *later = tags
    if first.opens and not text[: first.start].strip():
        end = _end_of_opened(first, later, text)
        return (0, end) if end else None

    markers = [tag for tag in tags if tag.is_marker]
    if not markers:
        return None
    marker, *later = markers
    if not marker.opens:
        return (0, marker.end) if _ends_unopened(marker, tags, text, prompt) else None

    # In mid-answer, a pair is more often an example than a round of thought.
    before = text[: marker.start]
    closing = next((tag for tag in later if not tag.opens), None)
    is_expected = marker is first and (has_thought or _GREETING.fullmatch(before))
    is_example = _TAG.search(prompt) or _TALK_OF_TAGS.search(before) or _introduces(before)
    return (marker.start, closing.end) if closing and is_expected and not is_example else None


def _ends_unopened(closing: _Tag, tags: list[_Tag], text: str, prompt: str) -> bool:
    """Whether a closing marker ends thoughts whose opening tag was in the chat template."""
    earlier = [tag for tag in tags if tag.start < closing.start and not tag.is_literal]
    if earlier and earlier[-1].opens and not earlier[-1].precedes_words:  # it ends an example
        return False
    before = text[: closing.start]
    if _TAG.search(prompt):  # tags may be the subject, so only their most usual place is believed
        has_own_line = before.endswith("\n") and text.startswith("\n\n", closing.end)
        return has_own_line and not _introduces(before)
    last_line = before.rstrip().rpartition("\n")[2]
    return not (_introduces(before) and _TALK_OF_TAGS.search(last_line))


def _introduces(text: str) -> bool:
    return text.rstrip().endswith((":", "\uff1a"))


def _end_of_opened(opening: _Tag, later: list[_Tag], text: str) -> int | None:
    """Where the thoughts end in a text that starts with a tag. None if it only speaks of it."""
    closings = [tag for tag in later if not tag.opens]
    if marker := next((tag for tag in closings if tag.is_marker), None):
        return marker.end
    if opening.precedes_words and all(tag.is_literal or tag.precedes_words for tag in closings):
        return None
    # With no closing marker, a second opening one is a closing one that has lost its slash.
    ends = [tag for tag in later if tag.is_marker] or closings
    return (
        min(ends, key=lambda tag: (tag.is_literal, tag.precedes_words)).end if ends else len(text)
    )


def _tags_in(text: str, prompt: str) -> Iterator[_Tag]:
    is_a_section = cache(partial(_is_a_section, text, prompt))
    literals = _LITERAL.finditer(text)
    literal = next(literals, None)
    for tag in _TAG.finditer(text):
        start, end = tag.span()
        while literal and literal.end() <= start:
            literal = next(literals, None)
        if (name := _SECTION_NAME.search(tag[0])) and is_a_section(name[0]):
            continue
        is_among_words = _UNSPACED_WORDS.match(text[start - 1 : start] + text[end : end + 1])
        follows_words = is_among_words or _SENTENCE_BEFORE.search(text, max(0, start - 40), start)
        yield _Tag(
            start,
            end,
            opens=bool(tag["opening"]),
            is_literal=literal is not None and literal.start() < start,
            follows_words=bool(follows_words),
            precedes_words=bool(_SENTENCE_AFTER.match(text, end)),
        )


def _is_a_section(text: str, prompt: str, name: str) -> bool:
    """Whether the tags of this name were asked for, or are elements inside a document."""
    opening = f"<{name}"
    is_asked_for = opening in prompt or (name.lower() in prompt and _ASKS_FOR_XML.search(prompt))
    return bool(is_asked_for) or (opening in text and not text.lstrip().startswith(f"{opening}>"))


def _starts_with_opening(text: str) -> bool:
    tag = _TAG.match(text.lstrip())
    return bool(tag and tag["opening"])
