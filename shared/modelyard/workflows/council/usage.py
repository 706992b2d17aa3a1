"""A council's tokens, cost and time. An unknown cost is left out, and never shown as zero."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from modelyard.accounting.usage import UsageTotals
from modelyard.base.text import dollars
from modelyard.domain.calls import Attempt
from modelyard.domain.runs import SettledStep
from modelyard.domain.views import StepView
from modelyard.workflows.council.responses import stage_of

STAGE_NAMES = frozendict(screen="screening", draft="stage1", review="stage2", chair="stage3")


class UsageSummary(BaseModel):
    """The tokens, cost and duration of a group of attempts."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost_usd: float | None
    # The part of the cost that no provider stated.
    estimated_usd: float
    unpriced_calls: int
    # From the start of the first call to the end of the last.
    seconds: float

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> Self:
        totals = UsageTotals.of(attempts)
        began = min((each.started_at for each in attempts), default=0.0)
        ended = max((each.ended_at for each in attempts), default=0.0)
        return cls(
            input_tokens=totals.input_tokens,
            output_tokens=totals.output_tokens,
            cached_tokens=totals.cached_tokens,
            cost_usd=totals.known_cost_usd(digits=9),
            estimated_usd=round(totals.estimated_usd, 9),
            unpriced_calls=totals.unpriced_attempts,
            seconds=round(ended - began, 3),
        )

    def __str__(self) -> str:
        tokens = self.input_tokens + self.output_tokens
        line = f"~{tokens / 1000:.1f}k tokens" if tokens >= 1000 else f"~{tokens} tokens"
        if self.cost_usd is not None:
            line += f" · ~{dollars(self.cost_usd)}"
        if self.estimated_usd:
            line += f" (incl. ~{dollars(self.estimated_usd)} estimated)"
        if self.cached_tokens:
            line += f" · {self.cached_tokens:,} cached"
        if self.unpriced_calls and self.cost_usd is not None:
            line += f" · plus {self.unpriced_calls} calls with no known price"
        return line


class CouncilUsage(BaseModel):
    """A council's usage in total, by model and by stage."""

    summary: str
    total: UsageSummary
    by_model: dict[str, UsageSummary]
    by_stage: dict[str, UsageSummary]

    @classmethod
    def of(cls, steps: Sequence[SettledStep] | Sequence[StepView]) -> Self:
        by_model: dict[str, list[Attempt]] = defaultdict(list)
        by_stage: dict[str, list[Attempt]] = defaultdict(list)
        for step in steps:
            if step.attempts and (stage := STAGE_NAMES.get(stage_of(step.id))):
                by_model[step.title] += step.attempts
                by_stage[stage] += step.attempts
        total = UsageSummary.of([*attempts for attempts in by_stage.values()])
        return cls(
            summary=f"Council usage: {total}",
            total=total,
            by_model={name: UsageSummary.of(attempts) for name, attempts in by_model.items()},
            by_stage={name: UsageSummary.of(attempts) for name, attempts in by_stage.items()},
        )
