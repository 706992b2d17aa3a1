"""Find the credentials in a file's text, and replace them before it goes into a prompt.

A credential is known by its own shape, or by the name that it is given. In a file of settings, any
literal value of such a name is one. Code and prose are full of such names, so there the value must
also look random, unless it is a password that is written into code.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Literal

from modelyard.base.credential_patterns import (
    ASSIGNMENTS,
    CODE_START,
    CODE_SUFFIXES,
    EXAMPLE,
    LOGINS,
    LONE_TOKEN,
    NAMES_A_PASSWORD,
    PASSWORD_NAME,
    PLACEHOLDER,
    POINTER_NAME,
    PRIVATE_KEY,
    PROSE_SUFFIXES,
    REFERENCE,
    SECRET_NAME,
    TABLE_HEADER,
    TEST_PATH,
    VAGUE_NAME,
    VALUE,
    VENDOR_TOKEN,
)

# It has no character that means anything in JSON, YAML, TOML or a shell.
REDACTED = "REDACTED_CREDENTIAL"

type Span = tuple[int, int]
type Kind = Literal["settings", "code", "prose"]

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_VARIABLE_LINE = re.compile(r"[-+ ]?(?:export )?[A-Z][A-Z0-9_]*=")
_PUBLIC_NAME = re.compile("ID$|SHA|HASH|PUB")
_SCHEME = re.compile(r"(?:bearer|basic|token|api-?key) +", re.I)
_KEY_MATERIAL = re.compile(r"(?:(?<![\\\w])|(?<=\\n))[A-Za-z0-9/][A-Za-z0-9+/=]{15,}")
_WORD = re.compile(r"[A-Za-z0-9]+")
_MORE_WORDS = re.compile(r"[,;]? +[\w(]")
_WORD_BEFORE = re.compile(r"(?<=[A-Za-z] )")
_ODD_SYMBOL = re.compile(r"[!@#$%^&*=+]")
_LINE = re.compile(r"[^\r\n]+")
_HEADER_WITHIN_CHARS = 2000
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
    kind = _kind_of(text, path)
    spans = [*_private_keys(text), *_vendor_tokens(text), *_logins(text, kind)]
    spans += _named_values(text, kind)
    spans += _columns(text) if kind == "settings" else ()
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


def _kind_of(text: str, path: str | None) -> Kind:
    """What a file holds. Tests count as prose, since their passwords are made up."""
    suffix = PurePosixPath(path).suffix.lower() if path else ".md"
    if suffix in CODE_SUFFIXES or CODE_START.match(text):
        kind: Kind = "prose" if TEST_PATH.search(path or "") else "code"
    else:
        kind = "prose" if suffix in PROSE_SUFFIXES else "settings"
    return "settings" if suffix != ".ipynb" and _looks_like_settings(text) else kind


def _looks_like_settings(text: str) -> bool:
    """Whether a text is a list of variables or a JSON object, whatever its file's name says."""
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


def _logins(text: str, kind: Kind) -> Iterator[Span]:
    for pattern in LOGINS:
        for login in pattern.finditer(text):
            if _is_secret("password", login["value"], kind):
                yield login.span("value")


def _named_values(text: str, kind: Kind) -> Iterator[Span]:
    for pattern in ASSIGNMENTS:
        read_to = 0
        for assignment in pattern.finditer(text):
            name, at = assignment["name"], assignment.end()
            if SECRET_NAME.search(name) and not POINTER_NAME.search(name):
                if at >= read_to and (value := VALUE.match(text, at)):
                    # A quoted value can hold pairs of its own. A bare one is read only once.
                    read_to = value.end() if value["bare"] else at
                    yield from _credential_in(value, assignment, kind)
            elif kind == "settings" and _VARIABLE.fullmatch(name) and not _PUBLIC_NAME.search(name):
                yield from _random_token(LONE_TOKEN.match(text, at))


def _columns(text: str) -> Iterator[Span]:
    """The credentials in a table, such as the CSV file that a password manager exports."""
    for header in TABLE_HEADER.finditer(text, 0, _HEADER_WITHIN_CHARS):
        names = [
            name.strip('" ').replace(" ", "_") for name in header[0].split(header["separator"])
        ]
        if any(map(SECRET_NAME.search, names)):
            yield from _secret_cells(text, header, names)
            return


def _secret_cells(text: str, header: re.Match[str], names: list[str]) -> Iterator[Span]:
    separator = header["separator"]
    cell = re.compile(rf' *+(?:"((?:[^"]|"")*+)" *+|([^{separator}]*+))(?:{separator}|$)')
    for row in _LINE.finditer(text, header.end()):
        if row[0].count(separator) < len(names) - 1:  # it is no row of this table
            continue
        for name, found in zip(names, cell.finditer(text, *row.span()), strict=False):
            value = (found[1] or found[2] or "").rstrip()
            # A column of tokens can also be one of words.
            kind: Kind = "settings" if PASSWORD_NAME.search(name) else "prose"
            if SECRET_NAME.search(name) and _is_secret(name, value.strip(), kind):
                start = found.start(found.lastindex or 0)
                yield start, start + len(value)


def _credential_in(value: re.Match[str], assignment: re.Match[str], kind: Kind) -> Iterator[Span]:
    """The part of a value that is a credential, if any is."""
    text = value.string
    start, end = value.span(value.lastgroup or 0)
    end = start + len(text[start:end].rstrip())
    if scheme := _SCHEME.match(text, start, end):
        start = scheme.end()
    if value["bare"]:
        if _is_code(assignment[0], text[start:end], kind):
            return
        if _is_in_a_sentence(assignment, end):
            kind = "prose"
    if _is_secret(assignment["name"], text[start:end], kind):
        yield start, end


def _is_in_a_sentence(assignment: re.Match[str], value_end: int) -> bool:
    """Whether words follow a bare value or, as in "unexpected token: comma", come before it."""
    text, name = assignment.string, assignment["name"]
    follows_a_word = name in ("token", "key") and _WORD_BEFORE.match(text, assignment.start())
    return "=" not in assignment[0] and bool(follows_a_word or _MORE_WORDS.match(text, value_end))


def _random_token(token: re.Match[str] | None) -> Iterator[Span]:
    """A key that no name gives away. It has both cases of letter, which a hash does not."""
    value = token["value"] if token else ""
    if token and value not in (value.lower(), value.upper()) and _looks_random(value):
        yield token.span("value")


def _is_code(assignment: str, value: str, kind: Kind) -> bool:
    """Whether an unquoted value is an expression. After a shell's `NAME=`, it never is."""
    if _VARIABLE_LINE.fullmatch(assignment):
        return False
    if kind != "settings" and len(value) < 32 and value.rstrip(")]}:").isidentifier():
        return True
    return assignment.lower().startswith(value.lower()) or bool(REFERENCE.fullmatch(value))


def _is_secret(name: str, value: str, kind: Kind) -> bool:
    """Whether the value of a name such as `password` is a credential."""
    if REDACTED in value:
        return False
    if _is_generated(value):
        return not EXAMPLE.search(value)
    if PLACEHOLDER.search(value):
        return False
    is_vague = bool(VAGUE_NAME.fullmatch(name))
    is_password = bool(PASSWORD_NAME.search(name)) and not is_vague
    is_variable = bool(_VARIABLE.fullmatch(name))
    if " " in value:
        return kind == "settings" and is_password and is_variable
    if kind == "settings" and not is_vague:
        # A label in a form or a translation, and not a value.
        is_label = not is_variable and value.isalpha() and (value.istitle() or not value.isascii())
        return len(value) >= (4 if is_password else 8) and (_looks_random(value) or not is_label)
    if EXAMPLE.search(value):
        return False
    if len(value) >= (10 if is_password else 16) and _looks_random(value):
        return True
    return is_password and _is_weak_password(name, value, kind)


def _is_weak_password(name: str, value: str, kind: Kind) -> bool:
    """Whether code or prose holds a password that a person chose, and not a field's name."""
    is_constant = bool(_VARIABLE.fullmatch(name))
    if is_constant and len(value) >= 8 and _has_digit(value):
        return True
    is_chosen = len(value) >= 6 and not NAMES_A_PASSWORD.search(value)
    return kind == "code" and is_chosen and (_has_digit(value) or name.endswith("PASSWORD"))


def _is_generated(value: str) -> bool:
    """Whether this is a long key with symbols, such as Django's, which can resemble a template."""
    if len(value) < 48 or value.count(" ") > 6 or len(set(_ODD_SYMBOL.findall(value))) < 2:
        return False
    return len(set(value)) >= (26 if _looks_random(value) else 38)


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
