"""A council's health check: one ping and then, if that works, a short call to each model."""

import re
from collections.abc import Sequence
from typing import Self, override

from pydantic import BaseModel

from modelyard.domain.calls import Attempt, Call
from modelyard.domain.runs import Empty, RunSpec, SettledStep, StepSpec
from modelyard.engine.workflow import (
    AddSteps,
    ClaimedCall,
    RunHistory,
    RunOutcome,
    StepOutcome,
    Workflow,
)
from modelyard.workflows.council.panel import Member
from modelyard.workflows.council.responses import (
    MemberResponse,
    MemberStatus,
    ResponseMeta,
    with_meta,
)

COUNCIL_HEALTH_KIND = "council_health"
PING_S = 10.0
PROBE_S = 30.0

_UNKNOWN_MODEL = re.compile(
    r"HTTP (404|410)|not a valid model|model.{0,80}(not found|does not exist)|deprecated", re.I
)


class Probe(BaseModel):
    """Whether one model answered a test call, and how quickly."""

    model: str
    status: MemberStatus
    latency_ms: int
    error: str | None

    @classmethod
    def of(cls, step: SettledStep) -> Self:
        response = MemberResponse.of(step)
        # A model that spends its few tokens on thinking has answered all the same.
        answered = response.status == "ok" or any(each.outcome == "empty" for each in step.attempts)
        return cls(
            model=response.member,
            status="ok" if answered else response.status,
            latency_ms=response.latency_ms,
            error=None if answered else response.cause,
        )

    @property
    def is_retired(self) -> bool:
        return bool(_UNKNOWN_MODEL.search(self.error or ""))


class Probes(BaseModel):
    """A health check's result: the ping, and each model's probe."""

    ping: Probe
    by_model: dict[str, Probe]


class HealthInput(BaseModel):
    """The models to probe once the ping has been answered, and how long each may take."""

    probed: list[Member]
    probe_s: float = PROBE_S


def health_spec(pinged: Member, probed: Sequence[Member], multiplier: float) -> RunSpec:
    return RunSpec(
        kind=COUNCIL_HEALTH_KIND,
        title="Council health check",
        steps=[_step("ping", pinged, PING_S * multiplier)],
        interactive=True,
        input=HealthInput(probed=list(probed), probe_s=PROBE_S * multiplier),
    )


class CouncilHealthWorkflow(Workflow[HealthInput, Empty, Probes]):
    """Returns how each call went. A model that fails is a finding, so the run always succeeds."""

    input_type = HealthInput
    state_type = Empty
    result_types = (Probes,)
    reads_attempts = True

    @classmethod
    @override
    def takes_texts(cls, step_id: str) -> bool:
        return False

    @override
    def on_result(
        self,
        claimed: ClaimedCall[HealthInput, Empty],
        outcome: StepOutcome,
        attempt: Attempt | None,
    ) -> StepOutcome:
        return with_meta(outcome, ResponseMeta())

    @override
    def advance(self, run: RunHistory[HealthInput]) -> AddSteps | RunOutcome[Probes]:
        ping, *probes = map(Probe.of, run.steps)
        if ping.status == "ok" and run.input.probed and not probes:
            members = enumerate(run.input.probed, 1)
            return AddSteps(
                [_step(f"probe-{number}", member, run.input.probe_s) for number, member in members]
            )
        return RunOutcome(
            "succeeded", Probes(ping=ping, by_model={each.model: each for each in probes})
        )


def _step(step_id: str, member: Member, limit_s: float) -> StepSpec:
    text = "Reply with the word: ready"
    call = Call(model=member.name, chain=member.chain, text=text, timeout_s=limit_s)
    call.max_tokens, call.limit_is_fixed = 32, True
    return StepSpec(step_id, call, member.name)
