"""Find the credentials in a file's text, and replace them before it goes into a prompt.

A credential is known by its own shape, or by the name that it is given. In a file of settings, any
literal value of such a name is one. Code and prose are full of such names, so there the value must
also look random.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from modelyard.base.credential_patterns import (
    ASSIGNMENTS,
    CODE_OR_PROSE_SUFFIXES,
    EXAMPLE,
    LOGINS,
    LONE_TOKEN,
    PASSWORD_NAME,
    PLACEHOLDER,
    POINTER_NAME,
    PRIVATE_KEY,
    REFERENCE,
    SECRET_NAME,
    VALUE,
    VENDOR_TOKEN,
)

# It has no character that means anything in JSON, YAML, TOML or a shell.
REDACTED = "REDACTED_CREDENTIAL"

type Span = tuple[int, int]

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_VARIABLE_LINE = re.compile(r"[-+ ]?(?:export )?[A-Z][A-Z0-9_]*=")
_PUBLIC_NAME = re.compile("ID$|SHA|HASH|PUB")
_SCHEME = re.compile(r"(?:bearer|basic|token|api-?key) +", re.I)
_KEY_MATERIAL = re.compile(r"(?:(?<![\\\w])|(?<=\\n))[A-Za-z0-9/][A-Za-z0-9+/=]{15,}")
_WORD = re.compile(r"[A-Za-z0-9]+")
_MORE_WORDS = re.compile(r"[,;]? +[\w(]")
_ODD_SYMBOL = re.compile(r"[!@#$%^&*=+]")
_LINES_NAMED = 10


@dataclass(frozen=True)
class Redaction:
    """A text without its credentials, and the numbers of the lines that had them."""

    text: str
    lines: tuple[int, ...]

    def note(self, name: str) -> str:
        """What to tell the user and the model about the file of this name."""
        numbers = ", ".join(map(str, self.lines[:_LINES_NAMED]))
        more = " and more" if len(self.lines) > _LINES_NAMED else ""
        lines = "line" if len(self.lines) == 1 else "lines"
        return f"{REDACTED} stands for a credential in {name}, on {lines} {numbers}{more}."


def redact(text: str, path: str | None) -> Redaction:
    """Replace each credential in the text of a file. Every line keeps its number.

    With no `path`, the text is taken for prose.
    """
    in_settings = _holds_settings(text, path)
    spans = [*_private_keys(text), *_vendor_tokens(text), *_logins(text, in_settings)]
    spans += _named_values(text, in_settings)
    spans += _random_token(LONE_TOKEN.fullmatch(text.rstrip()))

    parts, lines = [], []
    done, line = 0, 1
    for start, end in sorted(spans):
        if start >= done:
            line += text.count("\n", done, start)
            parts += [text[done:start], REDACTED]
            lines.append(line)
        done = max(done, end)
    return Redaction("".join([*parts, text[done:]]), tuple(dict.fromkeys(lines)))


def _holds_settings(text: str, path: str | None) -> bool:
    """Whether this is a file of settings, which may have been given the name of something else."""
    if path and PurePosixPath(path).suffix.lower() not in CODE_OR_PROSE_SUFFIXES:
        return True
    stripped = (line.strip() for line in text[:4000].splitlines())
    lines = [line for line in stripped if line and not line.startswith("#")]
    variables = sum(bool(_VARIABLE_LINE.match(line)) for line in lines)
    return variables > 0.8 * len(lines) or bool(re.match(r'\s*\{\s*"', text))


def _private_keys(text: str) -> Iterator[Span]:
    for key in PRIVATE_KEY.finditer(text):
        pieces = list(_KEY_MATERIAL.finditer(text, *key.span("value")))
        # Code that parses keys has the same markers, with no such line between them.
        if any(len(piece[0]) >= 40 and _looks_random(piece[0]) for piece in pieces):
            yield from (piece.span() for piece in pieces)


def _vendor_tokens(text: str) -> Iterator[Span]:
    for token in VENDOR_TOKEN.finditer(text):
        value = token["value"]
        is_real = _has_digit(value) or _looks_random(value)
        if is_real and not EXAMPLE.search(value):
            yield token.span("value")


def _logins(text: str, in_settings: bool) -> Iterator[Span]:
    for pattern in LOGINS:
        for login in pattern.finditer(text):
            if _is_secret("password", login["value"], in_settings):
                yield login.span("value")


def _named_values(text: str, in_settings: bool) -> Iterator[Span]:
    for pattern in ASSIGNMENTS:
        read_to = 0
        for assignment in pattern.finditer(text):
            name, at = assignment["name"], assignment.end()
            if SECRET_NAME.search(name) and not POINTER_NAME.search(name):
                if at >= read_to and (value := VALUE.match(text, at)):
                    # A quoted value can hold pairs of its own. A bare one is read only once.
                    read_to = value.end() if value["bare"] else at
                    yield from _credential_in(value, assignment, in_settings)
            elif in_settings and _VARIABLE.fullmatch(name) and not _PUBLIC_NAME.search(name):
                yield from _random_token(LONE_TOKEN.match(text, at))


def _credential_in(
    value: re.Match[str], assignment: re.Match[str], in_settings: bool
) -> Iterator[Span]:
    """The part of a value that is a credential, if any is."""
    text = value.string
    start, end = value.span(value.lastgroup or 0)
    end = start + len(text[start:end].rstrip())
    if scheme := _SCHEME.match(text, start, end):
        start = scheme.end()
    if value["bare"]:
        if _is_code(assignment[0], text[start:end], in_settings):
            return
        if "=" not in assignment[0] and _MORE_WORDS.match(text, end):  # it is in a sentence
            in_settings = False
    if _is_secret(assignment["name"], text[start:end], in_settings):
        yield start, end


def _random_token(token: re.Match[str] | None) -> Iterator[Span]:
    """A key that no name gives away. It has both cases of letter, which a hash does not."""
    value = token["value"] if token else ""
    if token and value not in (value.lower(), value.upper()) and _looks_random(value):
        yield token.span("value")


def _is_code(assignment: str, value: str, in_settings: bool) -> bool:
    """Whether an unquoted value is an expression. After a shell's `NAME=`, it never is."""
    if _VARIABLE_LINE.fullmatch(assignment):
        return False
    if not in_settings and len(value) < 32 and value.rstrip(")]}:").isidentifier():
        return True
    return assignment.lower().startswith(value.lower()) or bool(REFERENCE.fullmatch(value))


def _is_secret(name: str, value: str, in_settings: bool) -> bool:
    """Whether the value of a name such as `password` is a credential."""
    if PLACEHOLDER.search(value) or REDACTED in value:
        return False
    is_password = bool(PASSWORD_NAME.search(name))
    is_variable = bool(_VARIABLE.fullmatch(name))
    if " " in value:
        return in_settings and is_password and is_variable
    if not in_settings:
        is_random = len(value) >= (10 if is_password else 16) and _looks_random(value)
        is_constant = is_password and is_variable and len(value) >= 8 and _has_digit(value)
        return (is_random or is_constant) and not EXAMPLE.search(value)
    if name.lower() in ("key", "auth"):  # these name much else
        return len(value) >= 16 and _looks_random(value)
    # A label in a form or a translation, and not a value.
    is_label = not is_variable and value.isalpha() and value.istitle()
    return len(value) >= (4 if is_password else 8) and (_looks_random(value) or not is_label)


def _looks_random(value: str) -> bool:
    """Whether digits, symbols, small letters and capitals alternate more often than in words."""
    changes = len(_ODD_SYMBOL.findall(value[:200])) if _has_digit(value) else 0
    size = 0
    for word in _WORD.findall(value[:200]):
        size += len(word)
        changes += sum(
            before.isdigit() != after.isdigit() or (before.islower() and after.isupper())
            for before, after in pairwise(word)
        )
    return changes >= max(3, size * (0.2 if _has_digit(value) else 0.3))


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))
