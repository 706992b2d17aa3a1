"""Recognise errors about a request's size, and work out the token limit that would have done."""

import re
from typing import NamedTuple

from modelyard.providers.failures import (
    LimitMisnamed,
    LimitTooHigh,
    ModelQuotaSpent,
    PromptTooLong,
    ProviderFailure,
    RanOut,
)

# With less room than this for an answer, it is the prompt that has to give way.
_LEAST_ROOM = 1024
# A smaller number in an error is not a model's highest limit.
_LOWEST_CEILING = 256
# Fewer than usual, so that a guess at a prompt's tokens errs high.
_BYTES_PER_TOKEN = 3

_THOUSANDS = re.compile(r"(?<![\d\[])\d{1,3}(,\d{3})+(?!\d)")
# Not the digits in a model's name or a request's id.
_NUMBER = re.compile(r"(?<![\w./-])(?<!\w:)\d{3,9}(?![\w/-]|\.\d)", re.ASCII)
_EXCLUSIVE_END = re.compile(r"\d{1,9}(?= \(exclusive\))|(?<=less than )\d{1,9}")

_AFFORDABLE = re.compile(r"(?:can only afford|capacity required,) (\d{1,9})")
_PER_MINUTE = re.compile(r"limit:? (\d{1,9}),? \(?requested:? (\d{1,9})")
_CONTEXT = re.compile(
    r"(?:context[ _](?:length|window|size)(?: is only| is| of|:| \()? ?"
    r"|max_(?:model_len|total_tokens|seq_len)(?:=| \(| is )|model token limit: "
    r"|max_new_tokens` must (?:be <=|not exceed) (?=\d+\. given: \d+ `inputs`)"
    r"|\d \+ \d{1,9} > )(\d{1,9})"
)
_PROMPT_TOKENS = re.compile(
    r"(?<!\d)(?<!at least )(?<!bound for )(\d{1,9})"
    r"(?: `?inputs?`? tokens| in (?:the messages|your prompt)| tokens from the input| \+ \d+ > )"
    r"|input_tokens: (\d{1,9})"
)
_TOTAL = re.compile(r"requested:? (?:tokens \()?(\d{1,9})")
_TOTAL_AND_OUTPUT = re.compile(r"requested about (\d{1,9}) tokens .{0,200}?(\d{1,9}) in the output")

_NAMES_THE_LIMIT = re.compile(
    r"max(imum)?[ _]?((new|completion|output)[ _]?)?tokens"
    r"|output tokens|completion tokens|messages or completion|model token limit"
)
_TOO_HIGH = re.compile(
    r"too (large|high|big|many)|exceed|less than|at most|above|limited to|range|between|reduce"
    r"|or (fewer|less|lower)|be over|maximum (is|of)|up to"
    r"|(be|not) (greater|larger|more) than (?!.{0,12}think)|<=|≤|>|\[\d"
)
_INVALID = re.compile(r"(invalid|illegal) \W?max_\w*tokens|max_\w*tokens\W{0,2}(is invalid|参数)")
_TOO_LOW = re.compile(
    r"below minimum|must be (greater than|at least)(?!.{0,30}(less than|at most))"
)
_MISNAMED = re.compile(
    r"(unsupported|unrecognized|unknown|unexpected|extra_forbidden)[^.]{0,40}max_\w*tokens"
    r"|max_\w*tokens\W{1,4}(is |are )?(not (supported|permitted|allowed)|unsupported|instead)"
    r"|max_\w*tokens.{0,30}extra inputs are not permitted"
)
_RAN_OUT = re.compile(r"output limit was reached|higher max_tokens")
_OVER_THE_CONTEXT = re.compile(r"context[ _](length|size|window|limit)|max_model_len")
_TOO_LONG = re.compile(
    r"too long|too many tokens|token count.{0,40}exceeds|(prompt|input) length|reduce the length"
    r"|token limit|(request|payload|entity)[ _]too[ _]large"
)


class RequestSize(NamedTuple):
    """A request's length in bytes, and its token limit if it has one."""

    byte_count: int
    limit: int | None


def size_failure(
    status: int, words: str, sent: RequestSize, message: str
) -> ProviderFailure | None:
    """The failure with `message`, if an error's `words`, in lower case, are about size."""
    words = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), words)
    if affordable := _AFFORDABLE.search(words):
        allowed = int(affordable[1])
        return LimitTooHigh(message, allowed=allowed) if allowed else ModelQuotaSpent(message)
    if "prompt tokens limit exceeded" in words:  # OpenRouter, when the credit does not cover it
        return PromptTooLong(message)
    if (room := _stated_room(words, sent)) is not None:
        return _with_room(room, message)
    if status == 402 and _NAMES_THE_LIMIT.search(words):
        can_be_lowered = sent.limit is None or sent.limit > _LEAST_ROOM
        return LimitTooHigh(message) if can_be_lowered else ModelQuotaSpent(message)
    if status in (401, 402, 403, 429):
        return None
    if _RAN_OUT.search(words):
        return RanOut(message)
    if failure := _about_the_limit(status, words, sent, message):
        return failure
    # A gateway's 504 also says "too long", of the time.
    is_too_long = status == 413 or (status < 500 and _TOO_LONG.search(words))
    return PromptTooLong(message) if is_too_long or _OVER_THE_CONTEXT.search(words) else None


def _stated_room(words: str, sent: RequestSize) -> int | None:
    """The tokens that the prompt leaves for an answer, if the error's figures tell."""
    if (quota := _PER_MINUTE.search(words)) and (excess := int(quota[2]) - int(quota[1])) > 0:
        counts_the_limit = sent.limit and int(quota[2]) >= sent.limit
        return (sent.limit or 0) - excess if counts_the_limit else 0
    if not (context := _CONTEXT.search(words)):
        return None
    if parts := _TOTAL_AND_OUTPUT.search(words):
        return int(context[1]) - (int(parts[1]) - int(parts[2]))
    if prompt := _PROMPT_TOKENS.search(words):
        return int(context[1]) - int(prompt[1] or prompt[2])
    if total := _TOTAL.search(words):
        prompt_tokens = int(total[1]) - (sent.limit or 0)
        if 0 < prompt_tokens <= sent.byte_count:
            return int(context[1]) - prompt_tokens
    if sent.limit and sent.limit > _LEAST_ROOM and _NAMES_THE_LIMIT.search(words):
        # vLLM stops counting at the first token too many, so "at least N" is not the length.
        guess = int(context[1]) - sent.byte_count // _BYTES_PER_TOKEN
        return max(_LEAST_ROOM, guess if guess < sent.limit else sent.limit // 2)
    return 0


def _with_room(room: int, message: str) -> ProviderFailure:
    return LimitTooHigh(message, allowed=room) if room >= _LEAST_ROOM else PromptTooLong(message)


def _about_the_limit(
    status: int, words: str, sent: RequestSize, message: str
) -> ProviderFailure | None:
    if not (sent.limit and _NAMES_THE_LIMIT.search(words)) or _TOO_LOW.search(words):
        return None
    is_too_high = _TOO_HIGH.search(words)
    words = _EXCLUSIVE_END.sub(lambda end: str(int(end[0]) - 1), words)
    numbers = map(int, _NUMBER.findall(words))
    lower = [number for number in numbers if _LOWEST_CEILING <= number < sent.limit]
    if is_too_high and (allowed := max(set(lower) - {status}, default=None)):
        return LimitTooHigh(message, allowed=allowed)
    if _MISNAMED.search(words):
        return LimitMisnamed(message)
    may_be_too_high = is_too_high or _INVALID.search(words)
    return LimitTooHigh(message) if may_be_too_high and sent.limit > _LEAST_ROOM else None
