"""How long each call of a council may take, given how old the run is."""

from typing import Literal, Self

from pydantic import BaseModel

from modelyard.catalog.council import CouncilTier

Stage = Literal["draft", "review", "chair"]

_LATER_STAGE_S = 120.0
_CHAIRMANS_SHARE = 0.25


class Clock(BaseModel):
    deadline_s: float
    per_model_s: float

    @classmethod
    def of(
        cls, tier: CouncilTier, multiplier: float, cap_s: float | None, *, doubled: bool = False
    ) -> Self:
        deadline_s = tier.deadline_s * multiplier * (2 if doubled else 1)
        return cls(
            deadline_s=min(deadline_s, cap_s or deadline_s),
            per_model_s=tier.per_model_s * multiplier,
        )

    def for_consult(self, stage: Stage, age_s: float) -> float:
        left_s, reserve_s = self.deadline_s - age_s, self.deadline_s * _CHAIRMANS_SHARE
        limit_s = self.per_model_s if stage == "draft" else max(self.per_model_s, _LATER_STAGE_S)
        # Where there is time for two, a chairman who hangs still leaves some for a stand-in.
        if stage != "chair" or left_s >= 2 * reserve_s:
            left_s -= reserve_s
        return min(limit_s, left_s)

    def for_verify(self, stage: Stage, age_s: float) -> float:
        left_s = self.deadline_s - age_s
        if stage == "chair":
            # Of the whole deadline, or there would always be a sliver left for one more call.
            return left_s - min(5.0, 0.05 * self.deadline_s)
        share = 0.5 if stage == "draft" else 0.7
        return min(self.per_model_s, share * (left_s - min(30.0, 0.15 * left_s)))
