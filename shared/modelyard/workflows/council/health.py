"""A health check's calls: one ping and then, if that works, a word from each model of a council."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from modelyard.base.validation import Json
from modelyard.domain.calls import Attempt, Call
from modelyard.domain.runs import RunSpec, SettledStep, StepSpec
from modelyard.engine.workflow import AddSteps, ClaimedStep, RunOutcome, StepOutcome, Workflow
from modelyard.workflows.council.panel import Member
from modelyard.workflows.council.responses import (
    MemberResponse,
    MemberStatus,
    ResponseMeta,
    with_meta,
)

COUNCIL_HEALTH_KIND = "council_health"
PING_S, PROBE_S = 10.0, 30.0

_UNKNOWN_MODEL = re.compile(
    r"HTTP (404|410)|not a valid model|model.{0,80}(not found|does not exist)|deprecated", re.I
)


class Probe(BaseModel):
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
    ping: Probe
    by_model: dict[str, Probe]


def health_spec(pinged: Member, probed: Sequence[Member]) -> RunSpec:
    return RunSpec(
        kind=COUNCIL_HEALTH_KIND,
        title="Council health check",
        steps=[_step("ping", pinged, PING_S)],
        interactive=True,
        input={"probed": [member.model_dump() for member in probed]},
    )


class CouncilHealthWorkflow(Workflow):
    reads_attempts = True

    def on_result(
        self, claimed: ClaimedStep, outcome: StepOutcome, attempt: Attempt | None
    ) -> StepOutcome:
        return with_meta(outcome, ResponseMeta())

    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> AddSteps | RunOutcome:
        ping, *probes = map(Probe.of, steps)
        if ping.status == "ok" and input["probed"] and not probes:
            candidates = enumerate(map(Member.model_validate, input["probed"]), 1)
            return AddSteps(
                [_step(f"probe-{number}", member, PROBE_S) for number, member in candidates]
            )
        found = Probes(ping=ping, by_model={probe.model: probe for probe in probes})
        return RunOutcome("succeeded", found.model_dump())


def _step(id: str, member: Member, limit_s: float) -> StepSpec:
    text = "Reply with the word: ready"
    call = Call(model=member.name, chain=member.chain, text=text, max_tokens=32, timeout_s=limit_s)
    return StepSpec(id, call, member.name)
