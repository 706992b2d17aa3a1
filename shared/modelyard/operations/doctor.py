"""Diagnose the installation: what is set up, what can be reached, and how to fix the rest."""

import asyncio

from pydantic import BaseModel

from modelyard.base.text import one_line
from modelyard.catalog.differences import config_digests, differing_keys
from modelyard.domain.callers import Caller
from modelyard.domain.rungs import LOCAL, Rung
from modelyard.domain.runs import SubmitOptions
from modelyard.domain.workers import (
    PROBE_TIMEOUT_S,
    CheckResult,
    ProbeResults,
    WorkerInfo,
    WorkerRequirements,
)
from modelyard.operations.base import NoArguments
from modelyard.operations.context import StatusContext
from modelyard.workflows.provider_check import provider_check_spec

_REMEDIES = frozendict(
    database="check MODELYARD_DATABASE_URL, and that the server is running",
    redis="check MODELYARD_REDIS_URL, and that the server is running",
    workers="start one with `modelyard worker`",
)

# A probe makes two requests to each provider, and its step has to travel.
_LONGEST_CHECK_S = 2 * PROBE_TIMEOUT_S + 2


class DoctorReport(BaseModel):
    """The result of each check of the installation."""

    findings: list[CheckResult]


async def doctor(context: StatusContext, caller: Caller, request: NoArguments) -> DoctorReport:
    if context.presence:
        await context.presence.look_for_local_server()
    await context.registry.refresh(max_age_s=0)  # a worker may have started a moment ago
    alive = await context.registry.alive()
    workers = [each for each in alive if caller.is_admin or each.takes_steps_of(caller.name)]
    findings = _config(context, caller, workers)

    faults = await context.monitor.degraded()
    for part, detail in faults.items():
        findings.append(
            CheckResult(subject=part, status="error", detail=detail, remedy=_REMEDIES[part])
        )
    if workers and faults:
        detail = f"not checked, because probes need {' and '.join(faults)}"
        findings.append(CheckResult(subject="providers", status="warning", detail=detail))
    elif workers:
        checks = await asyncio.gather(*(_check_worker(context, caller, each) for each in workers))
        findings += [*check for check in checks]
        findings += _unserved(context, WorkerRequirements(caller.name), workers)

    for name, breaker in (await context.monitor.breakers(caller)).items():
        if breaker.state == "open":
            detail = "breaker open" + (
                f" for {', '.join(breaker.openFor)}" if breaker.openFor else ""
            )
            remedy = "see the attempts of recent runs for the cause; it is tried again by itself"
            findings.append(
                CheckResult(subject=name, status="warning", detail=detail, remedy=remedy)
            )
    return DoctorReport(findings=findings)


def _config(context: StatusContext, caller: Caller, workers: list[WorkerInfo]) -> list[CheckResult]:
    mode = "embedded" if context.settings.is_embedded else f"cluster; workers alive: {len(workers)}"
    facts = {"mode": mode}
    if caller.is_admin:
        file = context.settings.config_file
        facts["config"] = str(file) if file.exists() else f"defaults; overrides would go in {file}"
        facts["record"] = context.monitor.database_address
    return [CheckResult(subject=name, status="ok", detail=fact) for name, fact in facts.items()]


async def _probe(context: StatusContext, caller: Caller, worker: WorkerInfo) -> ProbeResults | None:
    """Have a worker probe its providers, in a run that is then deleted. None means no reply."""
    # One user's worker takes no step of anybody else's, not even an admin's.
    options = SubmitOptions(worker.owner or caller.name, deadline_s=_LONGEST_CHECK_S)
    run_id = await context.engine.submit(provider_check_spec(worker.name), options)
    try:
        run = await context.engine.wait(run_id, _LONGEST_CHECK_S)
    finally:
        await context.engine.discard(run_id)
    return ProbeResults.model_validate(run.result) if run.result else None


async def _check_worker(
    context: StatusContext, caller: Caller, worker: WorkerInfo
) -> list[CheckResult]:
    probed = await _probe(context, caller, worker)
    if probed is None:
        remedy = "it may be busy; see its log"
        return [CheckResult(subject=worker.name, status="error", detail="no reply", remedy=remedy)]
    findings = [*_config_differences(context, probed), *probed.findings]
    if server := worker.local:
        detail = f"{server.server} at {server.url} lists {len(server.models)} models"
        findings.append(CheckResult(subject=LOCAL, status="ok", detail=detail))
    if caller.is_admin or worker.is_open_to(caller.name):
        findings += (CheckResult(subject="repo", status="ok", detail=repo) for repo in worker.repos)
    else:  # an embedded server's CLIs and repositories are the admin's
        findings = [each for each in findings if each.subject not in worker.clis]
    if context.settings.is_embedded:
        return findings
    return [
        each.model_copy(update={"subject": f"{each.subject}@{worker.name}"}) for each in findings
    ]


def _config_differences(context: StatusContext, probed: ProbeResults) -> list[CheckResult]:
    if not (keys := differing_keys(config_digests(context.catalog), probed.config)):
        return []
    detail = one_line(f"differs from this front-end's in {', '.join(keys)}", 400)
    remedy = "give both the same config file and version, and restart the one that is behind"
    return [CheckResult(subject="config", status="warning", detail=detail, remedy=remedy)]


def _unserved(
    context: StatusContext, requirements: WorkerRequirements, workers: list[WorkerInfo]
) -> list[CheckResult]:
    findings = []
    for name in context.catalog.providers:
        if not any(worker.serves(Rung(name, ""), requirements) for worker in workers):
            cause, remedy = context.registry.why_unserved(Rung(name, ""), requirements)
            findings.append(CheckResult(subject=name, status="off", detail=cause, remedy=remedy))
    if len(findings) == len(context.catalog.providers):
        findings.append(
            CheckResult(
                subject="providers",
                status="warning",
                detail="none is set up, so all work is handed back",
                remedy="set one of the keys above, or start a local model server",
            )
        )
    return findings
