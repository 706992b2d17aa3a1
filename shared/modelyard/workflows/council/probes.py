"""A health check's calls: one ping and then, if that works, a word from each model of a council."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from modelyard.gateway.calls import Attempt, Call
from modelyard.runs.model import Blueprint, Json, SettledStep, StepSpec
from modelyard.runs.workflow import Conclusion, Ending, Expansion, Turn, Workflow
from modelyard.workflows.council.seating import Seat
from modelyard.workflows.council.speeches import MemberStatus, Record, Speech, recorded

KIND = "council_health"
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
        speech = Speech.of(step)
        # A model that spends its few tokens on thinking has answered all the same.
        answered = speech.status == "ok" or any(each.outcome == "empty" for each in step.attempts)
        return cls(
            model=speech.member,
            status="ok" if answered else speech.status,
            latency_ms=speech.latency_ms,
            error=None if answered else speech.cause,
        )

    @property
    def is_retired(self) -> bool:
        return bool(_UNKNOWN_MODEL.search(self.error or ""))


class Probes(BaseModel):
    ping: Probe
    by_model: dict[str, Probe]


def blueprint(pinged: Seat, probed: Sequence[Seat]) -> Blueprint:
    return Blueprint(
        kind=KIND,
        title="Council health check",
        steps=[_step("ping", pinged, PING_S)],
        urgent=True,
        input={"probed": [seat.model_dump() for seat in probed]},
    )


class Probing(Workflow):
    reads_attempts = True

    def judge(self, turn: Turn, ending: Ending, attempt: Attempt | None) -> Ending:
        return recorded(ending, Record())

    def advance(
        self, input: Json, steps: Sequence[SettledStep], age_s: float
    ) -> Expansion | Conclusion:
        ping, *probes = map(Probe.of, steps)
        if ping.status == "ok" and input["probed"] and not probes:
            seats = enumerate(map(Seat.model_validate, input["probed"]), 1)
            return Expansion([_step(f"probe-{number}", seat, PROBE_S) for number, seat in seats])
        found = Probes(ping=ping, by_model={probe.model: probe for probe in probes})
        return Conclusion("succeeded", found.model_dump())


def _step(id: str, seat: Seat, limit_s: float) -> StepSpec:
    text = "Reply with the word: ready"
    call = Call(model=seat.name, chain=seat.chain, text=text, max_tokens=32, timeout_s=limit_s)
    return StepSpec(id, call, seat.name)
