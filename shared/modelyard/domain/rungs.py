"""Rungs, the choices in a fallback chain, and the provider names that the code itself knows."""

from typing import Literal, NamedTuple, Self

Effort = Literal["low", "medium", "high", "xhigh"]
Tier = Literal["cheap", "default", "frontier"]
# "options" is whatever else the chat protocol has and a CLI has not, such as response_format.
Ability = Literal["tools", "images", "options"]

LOCAL = "local"
CALLER = "caller"
# Not a provider, but the name under which git's steps are shown and counted.
GIT = "git"
CODEX = "codex"


class Rung(NamedTuple):
    """One choice in a chain: a provider and a model id. A rung of `caller` is a hand-back."""

    provider: str
    model: str

    @classmethod
    def parse(cls, text: str) -> Self:
        provider, _, model = text.partition(":")
        return cls(provider, model)

    @property
    def bare_model(self) -> str:
        """The model's name without the prefix and letter case that differ between providers."""
        return self.model.rpartition("/")[2].lower() or self.provider

    def covers(self, answered: Rung) -> bool:
        """Whether this rung stands for `answered`. One with no model id stands for any model."""
        return self.provider == answered.provider and self.model in ("", answered.model)

    def with_model(self, model: str) -> Rung:
        """This rung with the id that its provider says that it used, if it says."""
        return Rung(self.provider, model) if model else self

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}"
