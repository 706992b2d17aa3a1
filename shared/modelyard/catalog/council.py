"""The shape of the `[council]` table."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from modelyard.base.validation import ModelName, Strict

TierName = Literal["quick", "balanced", "high", "reasoning"]
Dimension = Literal["accuracy", "completeness", "clarity", "conciseness", "relevance"]
CoveragePolicy = Literal["clamp", "fail", "warn"]
ScreeningMode = Literal["off", "shadow", "active"]
# Why a file may be left out with no harm to a pass. Its size is never such a reason.
AcceptableOmission = Literal[
    "denied_secret", "garbage", "ignored", "generated", "vendored", "noise", "binary"
]

MAX_VERIFY_CHARS = 1_000_000


class CouncilTier(Strict):
    """One tier of council: its members and chairman, and its limits on time and size."""

    members: tuple[ModelName, ...] = Field(min_length=1, max_length=26)  # a letter labels each
    chairman: ModelName
    stand_ins: tuple[ModelName, ...]
    deadline_s: PositiveFloat
    per_model_s: PositiveFloat
    max_tokens: PositiveInt
    verify_chars: int = Field(gt=0, le=MAX_VERIFY_CHARS)
    evidence_chars: PositiveInt

    @field_validator("members")
    @classmethod
    def _no_repeats(cls, members: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(members)) < len(members):
            raise ValueError("names a model twice; it would review its own draft")
        return members


class VerifyRules(Strict):
    """The settings of a commit review: its rubric, its coverage policy and its screening."""

    rubric: frozendict[Dimension, PositiveFloat]
    coverage_policy: CoveragePolicy
    coverage_ack_reasons: tuple[AcceptableOmission, ...]
    screening: ScreeningMode
    screen_min_score: float = Field(ge=0, le=10)
    screen_max_chars: PositiveInt


class Council(VerifyRules):
    """The `[council]` table: the tiers, and the settings of a commit review."""

    tiers: frozendict[TierName, CouncilTier]

    def model_references(self) -> list[tuple[str, str]]:
        """Each key that names a model, with that name."""
        return [
            (f"tiers.{name}.{key}", model)
            for name, tier in self.tiers.items()
            for key, models in (
                ("members", tier.members),
                ("chairman", [tier.chairman]),
                ("stand_ins", tier.stand_ins),
            )
            for model in models
        ]
