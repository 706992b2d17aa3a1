"""Read the files that a user names, so that an agent need not paste them."""

from collections.abc import Iterable
from pathlib import Path

import structlog

from modelyard.base.credentials import redact
from modelyard.base.errors import InvalidRequest
from modelyard.base.secret_files import refuse_secret_file
from modelyard.base.text import fenced, read_text
from modelyard.base.validation import check_size, short_repr

log = structlog.get_logger()


def attach(names: Iterable[str]) -> str:
    """The named files as one text for a prompt, each in a fence, with no credentials."""
    sections = []
    size = 0
    for name in dict.fromkeys(names):
        text = _read(name)
        size += len(text)
        check_size(size, "the text of the files")
        redaction = redact(text, name)
        sections.append(f"File {name}:\n{fenced(redaction.text)}")
        if redaction.lines:
            sections.append(redaction.note(name))
            log.warning("credentials_redacted", file=name, lines=redaction.lines)
    return "\n\n".join(sections)


def _read(name: str) -> str:
    try:
        named = Path(name).expanduser()
        real = named.resolve(strict=True)
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidRequest(f"cannot read {short_repr(name)} from {Path.cwd()}: {cause}") from None
    refuse_secret_file(named)
    if not real.is_file():
        raise InvalidRequest(f"{short_repr(name)} is not a file; name each file that you want read")
    if "\0" in (text := read_text(real)):
        raise InvalidRequest(f"{short_repr(name)} is not UTF-8 text; save it as UTF-8")
    return text
