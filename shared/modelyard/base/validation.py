"""How requests, plans and configuration are checked, and how their faults are worded."""

import difflib
from collections.abc import Collection
from functools import cache
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from modelyard.base.errors import TooLarge

MAX_REQUEST_BYTES = 10 * 1024 * 1024
_FAULTS_SHOWN = 5

Json = dict[str, Any]


class Strict(BaseModel):
    """The base model for input from a person or an agent.

    A mistyped key is an error, and null means "not given".
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        # Measuring a string makes pydantic refuse lone surrogates, which nothing downstream takes.
        str_max_length=MAX_REQUEST_BYTES,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = _keys_of(cls)
        for key in data:
            if key not in known:
                raise ValueError(f"unknown key {short_repr(key)}; {suggest(str(key), known)}")
        return {key: value for key, value in data.items() if value is not None}


@cache
def _keys_of(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in model.model_fields.items())


def _not_blank(text: str) -> str:
    if not text or text.isspace():
        raise ValueError("is empty; say what to do")
    return text


def printable_name(name: str) -> str:
    name = name.strip()
    if not (0 < len(name) <= 300 and name.isprintable()):
        raise ValueError("should be a name of 1 to 300 printable characters")
    return name


def url_with_scheme(*schemes: str) -> AfterValidator:
    """A validator for URLs that start with one of these schemes."""
    prefixes = tuple(f"{scheme}://" for scheme in schemes)

    def check(url: str) -> str:
        if not url.startswith(prefixes):
            raise ValueError(f"must start with {' or '.join(prefixes)}")
        return url

    return AfterValidator(check)


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lowered)
Text = Annotated[str, AfterValidator(_not_blank)]
ModelName = Annotated[str, AfterValidator(printable_name)]

HttpUrl = Annotated[str, url_with_scheme("http", "https"), AfterValidator(lambda u: u.rstrip("/"))]


def check_size(size: int, what: str) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLarge(f"{what} is over the limit of 10 MB; send less, or split the work")


def short_repr(value: object) -> str:
    """Quote a user's value in a message without letting it swamp the message."""
    quoted = repr(value)
    return quoted if len(quoted) <= 80 else f"{quoted[:76]}...{quoted[-1]}"


def suggest(typed: str, choices: Collection[str]) -> str:
    """Advice for a name that is not among `choices`: the closest one, or else a list of them."""
    if close := difflib.get_close_matches(typed[:100].lower(), choices, n=1, cutoff=0.6):
        return f"did you mean {close[0]!r}?"
    if not choices:
        return "none is taken here"
    shown = list(choices)[:25]
    return f"use one of {', '.join(shown)}{', ...' if len(choices) > len(shown) else ''}"


def explain(error: ValidationError) -> str:
    """A validation error as one line for a user, with the path of each faulty field."""
    faults = [_describe(fault) for fault in error.errors()[:_FAULTS_SHOWN]]
    if (hidden := error.error_count() - _FAULTS_SHOWN) > 0:
        faults.append(f"and {hidden} more")
    return "; ".join(faults)


def _describe(fault: ErrorDetails) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    path = path.lstrip(".")[:200].encode(errors="replace").decode()
    if fault["type"] == "missing":
        return f"{path} is required"
    if fault["type"] == "model_type":
        cause = "should be an object with named fields"
    elif fault["type"] == "frozen_dict_type":
        cause = "Input should be a valid dictionary"
    else:
        cause = fault["msg"].removeprefix("Value error, ")
    return f"{path}: {cause}" if path else cause


def omitted_if(default: object) -> Any:
    """A field with this default, which is left out of the model's JSON while it has that value."""
    return Field(default, exclude_if=lambda value: value == default)


def to_stored(model: BaseModel) -> Json:
    """A model as it is kept in a JSON column."""
    return model.model_dump(exclude_none=True)
