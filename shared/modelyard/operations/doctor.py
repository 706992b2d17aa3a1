"""What is set up, what can be reached, and what to do about the rest."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from pydantic import BaseModel

from modelyard.callers import Caller
from modelyard.catalog.schema import LOCAL, Rung
from modelyard.gateway.calls import Need
from modelyard.gateway.reports import Advert, Finding
from modelyard.operations.operation import NoArguments

if TYPE_CHECKING:
    from modelyard.service import Service

_REMEDIES = {
    "database": "check MODELYARD_DATABASE_URL, and that the server is running",
    "redis": "check MODELYARD_REDIS_URL, and that the server is running",
    "workers": "start one with `modelyard worker`",
}


class Checkup(BaseModel):
    findings: list[Finding]


async def doctor(service: Service, caller: Caller, request: NoArguments) -> Checkup:
    await service.look_for_local_server()
    alive = await service.workers(alive=True)
    workers = [each for each in alive if caller.is_admin or each.takes_steps_of(caller.name)]
    findings = _setup(service, caller, workers)
    for part, detail in (await service.degraded()).items():
        findings.append(
            Finding(subject=part, status="error", detail=detail, remedy=_REMEDIES[part])
        )
    if workers:
        checks = await asyncio.gather(*(_providers_of(service, worker) for worker in workers))
        findings += [finding for check in checks for finding in check]
        findings += _unserved(service, Need(caller.name), workers)
    for bucket, breaker in (await service.gate.breakers()).items():
        if breaker.state == "open":
            remedy = "see the attempts of recent runs for the cause; it is tried again by itself"
            findings.append(
                Finding(subject=bucket, status="warning", detail="breaker open", remedy=remedy)
            )
    return Checkup(findings=findings)


def _setup(service: Service, caller: Caller, workers: list[Advert]) -> list[Finding]:
    mode = "embedded" if service.embedded else f"cluster; workers alive: {len(workers)}"
    facts = {"mode": mode}
    if caller.is_admin:
        file = service.settings.config_file
        facts["config"] = str(file) if file.exists() else f"defaults; overrides would go in {file}"
        facts["record"] = service.database.address
    return [Finding(subject=name, status="ok", detail=fact) for name, fact in facts.items()]


async def _providers_of(service: Service, worker: Advert) -> list[Finding]:
    findings = await service.check_providers(worker.name)
    if findings is None:
        remedy = "it may be busy; see its log"
        return [Finding(subject=worker.name, status="error", detail="no reply", remedy=remedy)]
    if server := worker.local:
        detail = f"{server.server} at {server.url} lists {len(server.models)} models"
        findings.append(Finding(subject=LOCAL, status="ok", detail=detail))
    findings += (Finding(subject="repo", status="ok", detail=repo) for repo in worker.repos)
    if service.embedded:
        return findings
    return [
        each.model_copy(update={"subject": f"{each.subject}@{worker.name}"}) for each in findings
    ]


def _unserved(service: Service, need: Need, workers: list[Advert]) -> list[Finding]:
    findings = []
    for name in service.catalog.providers:
        if not any(worker.serves(Rung(name, ""), need) for worker in workers):
            detail, _, remedy = service.roster.why_unserved(Rung(name, ""), need).partition(": ")
            findings.append(
                Finding(subject=name, status="off", detail=detail, remedy=remedy or None)
            )
    if len(findings) == len(service.catalog.providers):
        findings.append(
            Finding(
                subject="providers",
                status="warning",
                detail="none is set up, so all work is handed back",
                remedy="set one of the keys above, or start a local model server",
            )
        )
    return findings
