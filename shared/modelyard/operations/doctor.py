"""What is set up, what can be reached, and what to do about the rest."""

import asyncio

from pydantic import BaseModel

from modelyard.domain.callers import Caller
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.workers import CheckResult, WorkerInfo, WorkerRequirements
from modelyard.operations.base import NoArguments
lazy from modelyard.app.build import Service

_REMEDIES = {
    "database": "check MODELYARD_DATABASE_URL, and that the server is running",
    "redis": "check MODELYARD_REDIS_URL, and that the server is running",
    "workers": "start one with `modelyard worker`",
}


class DoctorReport(BaseModel):
    findings: list[CheckResult]


async def doctor(service: Service, caller: Caller, request: NoArguments) -> DoctorReport:
    await service.look_for_local_server()
    alive = await service.workers(alive=True)
    workers = [each for each in alive if caller.is_admin or each.takes_steps_of(caller.name)]
    findings = _config(service, caller, workers)
    for part, detail in (await service.degraded()).items():
        findings.append(
            CheckResult(subject=part, status="error", detail=detail, remedy=_REMEDIES[part])
        )
    if workers:
        checks = await asyncio.gather(*(_providers_of(service, worker) for worker in workers))
        findings += [finding for check in checks for finding in check]
        findings += _unserved(service, WorkerRequirements(caller.name), workers)
    for bucket, breaker in (await service.admission.breakers()).items():
        if breaker.state == "open":
            remedy = "see the attempts of recent runs for the cause; it is tried again by itself"
            findings.append(
                CheckResult(subject=bucket, status="warning", detail="breaker open", remedy=remedy)
            )
    return DoctorReport(findings=findings)


def _config(service: Service, caller: Caller, workers: list[WorkerInfo]) -> list[CheckResult]:
    mode = "embedded" if service.embedded else f"cluster; workers alive: {len(workers)}"
    facts = {"mode": mode}
    if caller.is_admin:
        file = service.settings.config_file
        facts["config"] = str(file) if file.exists() else f"defaults; overrides would go in {file}"
        facts["record"] = service.database.address
    return [CheckResult(subject=name, status="ok", detail=fact) for name, fact in facts.items()]


async def _providers_of(service: Service, worker: WorkerInfo) -> list[CheckResult]:
    findings = await service.check_providers(worker.name)
    if findings is None:
        remedy = "it may be busy; see its log"
        return [CheckResult(subject=worker.name, status="error", detail="no reply", remedy=remedy)]
    if server := worker.local:
        detail = f"{server.server} at {server.url} lists {len(server.models)} models"
        findings.append(CheckResult(subject=LOCAL, status="ok", detail=detail))
    findings += (CheckResult(subject="repo", status="ok", detail=repo) for repo in worker.repos)
    if service.embedded:
        return findings
    return [
        each.model_copy(update={"subject": f"{each.subject}@{worker.name}"}) for each in findings
    ]


def _unserved(
    service: Service, requirements: WorkerRequirements, workers: list[WorkerInfo]
) -> list[CheckResult]:
    findings = []
    for name in service.catalog.providers:
        if not any(worker.serves(Rung(name, ""), requirements) for worker in workers):
            detail, _, remedy = service.registry.why_unserved(
                Rung(name, ""), requirements
            ).partition(": ")
            findings.append(
                CheckResult(subject=name, status="off", detail=detail, remedy=remedy or None)
            )
    if len(findings) == len(service.catalog.providers):
        findings.append(
            CheckResult(
                subject="providers",
                status="warning",
                detail="none is set up, so all work is handed back",
                remedy="set one of the keys above, or start a local model server",
            )
        )
    return findings
