"""Escape a model's or a file's text for Markdown, and build the blocks that hold it.

The text may keep its emphasis, lists and code. It cannot make a heading, pose as one of our labels,
or leave a fence or an HTML block open over what follows.
"""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator

from modelyard.base.text import fenced, paragraphs

_FENCE = re.compile(r"(?P<indent>\s*)(?P<mark>`{3,}(?!.*`)|~{3,})[ \t]*(?P<language>[\w+#-]*)")
# What may stand before a block's own first character: indentation, quote marks and list marks.
_CONTAINERS = r"(?P<containers>[\s>*+\-\d.)]*+)"
_HEADING = re.compile(rf"{_CONTAINERS}#+(?!\S)(?P<title>.*)")
_UNDERLINE = re.compile(r"[\s>]*+(=+|-+)\s*")
_OPENS_HTML = re.compile(rf"^{_CONTAINERS}<")
_STRUCTURAL_TAG = re.compile(r"<(?=/?(?:h[1-6]|details|div|table|pre|!--))", re.IGNORECASE)
_OUR_LABEL = re.compile(r"\*\*(Note|Decision|Confidence|Rationale|Dissent)\*\*:")
_INLINE_MARKUP = re.compile(r"[\\*<|\[]|#(?![^\s#])|`(?=`)|(?<=`)`|~(?=~)")


def inline(text: str) -> str:
    """Escape text onto one line, with no markup but code spans."""
    return _INLINE_MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def block(text: str) -> str:
    """Escape text of several lines, keeping its emphasis, lists and code."""
    return "\n".join(_lines(iter(text.splitlines()))).strip("\n")


def verbatim(text: str, language: str = "") -> str:
    """Show text exactly as it is, in a code fence."""
    fence = fenced(text, language)
    # A reader takes the one space off again, but a search for our headings is not misled.
    return textwrap.indent(fence, " ") if re.search(r"^##", text, re.MULTILINE) else fence


def json_block(value: object) -> str:
    # With its backticks spelt out, no text inside needs a longer fence than readers look for.
    return fenced(json.dumps(value, ensure_ascii=False, indent=1).replace("`", r"\u0060"), "json")


def note(sentences: Iterable[str]) -> str:
    text = " ".join(map(inline, sentences))
    return text and f"> **Note**: {text}"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def section(title: str, *parts: str) -> str:
    """A heading with its parts, or nothing if they are all empty."""
    return paragraphs(f"### {title}", *parts) if any(parts) else ""


def _lines(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if opening := _FENCE.match(line):
            # Fenced anew at the margin, so that what we take for code is code to every reader.
            code = "\n".join(_code(lines, opening["mark"], opening["indent"]))
            yield verbatim(code, opening["language"])
        elif heading := _HEADING.match(line):
            title = inline(heading["title"].strip().strip("#*"))
            yield heading["containers"] + (title and f"**{title}**")
        elif _UNDERLINE.fullmatch(line):
            yield f"\n{line}"
        else:
            line = _OPENS_HTML.sub(r"\g<containers>&lt;", line)
            yield _OUR_LABEL.sub(r"\1:", _STRUCTURAL_TAG.sub("&lt;", line))


def _code(lines: Iterator[str], mark: str, indent: str) -> Iterator[str]:
    for line in lines:
        if line.strip().startswith(mark) and not line.strip().strip(mark[0]):
            return
        yield line.removeprefix(indent)
