"""The texts that a run's steps share, its context and their outputs, each held and stored once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from pydantic import BaseModel

from modelyard.domain.runs import SettledStep

# A stored prompt refers to its shared texts once they are over this many characters, and a copy
# for each step would also be more than a request may hold.
_FEWEST_CHARS = 8_000
_MOST_CHARS_IN_COPIES = 10_000_000

_CONTEXT = "the run's context"
_REFERENCE = re.compile(r"\[Left out here: ([^\n]+?)\. get_run with this step has it\.\]")


@dataclass(frozen=True)
class RunTexts:
    """A run's input and context, and its steps' outputs, for as long as a claim holds them."""

    input: BaseModel
    context: str
    # Only of steps that have succeeded, which no resume changes.
    outputs: WeakValueDictionary[str, SettledStep] = field(default_factory=WeakValueDictionary)


def name_shared(context: str, outputs: Mapping[str, str | None]) -> dict[str, str]:
    """A run's context, and some outputs by their steps' ids, under the names that refer to them."""
    named = {f"the output of task {step_id}": output or "" for step_id, output in outputs.items()}
    return {_CONTEXT: context} | named


def with_references(prompt: str, shared: Mapping[str, str], steps_total: int) -> str:
    """A prompt as it is stored. In a big run, references take the place of its shared texts."""
    chars = sum(map(len, shared.values()))
    if chars <= _FEWEST_CHARS or chars * steps_total <= _MOST_CHARS_IN_COPIES:
        return prompt
    for name, text in shared.items():
        reference = f"[Left out here: {name}. get_run with this step has it.]"
        if len(text) > len(reference):
            prompt = prompt.replace(text, reference, 1)
    return prompt


def has_references(prompt: str) -> bool:
    return bool(_REFERENCE.search(prompt))


def whole(prompt: str, shared: Mapping[str, str]) -> str:
    """A stored prompt, with the texts that it refers to put back."""
    return _REFERENCE.sub(lambda reference: shared.get(reference[1], reference[0]), prompt)
