"""Do a claimed step's work: a model call, a git action or a provider probe."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from modelyard.accounting.ledgers import StepLedger
from modelyard.base.errors import ModelyardError
from modelyard.catalog.differences import config_digests
from modelyard.catalog.schema import Catalog
from modelyard.domain.calls import (
    Answered,
    ChainExhausted,
    Conflicted,
    Deferred,
    HandedBack,
    OverBudget,
)
from modelyard.domain.messages import conversation_text
from modelyard.domain.repos import GitAction, MergeConflict
from modelyard.domain.runs import StepResult
from modelyard.domain.workers import ProbeResults, ProviderProbe, WorkerRequirements
from modelyard.engine.claims import Claim
from modelyard.engine.shared_texts import name_shared, with_references
from modelyard.engine.workflow import ClaimedCall, NextCall, PreparedCall, StepOutcome
from modelyard.execution.pool import ProviderPool
from modelyard.execution.probes import check_providers
from modelyard.execution.prompt_memory import PromptMemory
from modelyard.gateway.chain import Gateway
from modelyard.gateway.context import CallContext
from modelyard.gateway.streams import StreamPublisher
from modelyard.providers.failures import ProviderFailure
from modelyard.storage.redis import RedisStore
from modelyard.workers.placement import find_elsewhere
from modelyard.workers.registry import Unserved, WorkerRegistry
from modelyard.workspace.actions import run_action
from modelyard.workspace.git import GitFailed

# What is to become of a step: it ends, makes another call, or goes back to a queue as it is.
type StepAction = StepOutcome | NextCall | Deferred


@dataclass(frozen=True)
class StepHandlers:
    """One handler for each kind of work. None of them stores a result; the executor does."""

    catalog: Catalog
    pool: ProviderPool
    gateway: Gateway
    registry: WorkerRegistry
    redis: RedisStore
    memory: PromptMemory = field(default_factory=PromptMemory)

    async def run(self, claim: Claim, ledger: StepLedger) -> StepAction:
        match claim.work:
            case ClaimedCall() as claimed if claim.lease.interactive:
                return await self._call_model(claim, claimed, ledger)
            case ClaimedCall() as claimed:
                texts = [claimed.call.text, *_shared_texts(claimed).values()]
                async with self.memory.room_for(claim.lease.owner, texts) as has_room:
                    if not has_room:
                        return Deferred(0)
                    return await self._call_model(claim, claimed, ledger)
            case GitAction() as action:
                requirements = WorkerRequirements(claim.lease.owner, action.location)
                elsewhere = await self._pass_on(action, requirements, ledger)
                if isinstance(elsewhere, Deferred):
                    return elsewhere
                outcome = elsewhere or await self._run_git(action)
                return claim.workflow.on_git_result(claim.texts.input, outcome)
            case ProviderProbe() as probe:
                requirements = WorkerRequirements(claim.lease.owner, worker=probe.worker)
                return await self._pass_on(probe, requirements, ledger) or await self._probe(probe)

    async def _call_model(
        self, claim: Claim, claimed: ClaimedCall[Any, Any], ledger: StepLedger
    ) -> StepAction:
        prepared = claim.workflow.prepare(claimed)
        if isinstance(prepared, StepOutcome):
            return prepared

        call, lease = prepared.call, claim.lease
        publisher = StreamPublisher(call.chat, self.redis) if call.chat else None
        context = CallContext(
            call=call,
            prompt=prepared.prompt,
            cursor=lease.cursor,
            ledger=ledger,
            interactive=lease.interactive,
            owner=lease.owner,
            passthrough=publisher,
        )
        ended = await self.gateway.run(context)
        if isinstance(ended, Deferred):
            return ended

        outcome = _step_outcome(prepared, ended)
        if (prompt := outcome.result.prompt) and not lease.interactive:
            shared = _shared_texts(claimed)
            outcome.result.prompt = with_references(prompt, shared, claim.steps_total)
        if publisher:
            outcome.result.details = publisher.details().model_dump()
        return claim.workflow.on_result(claimed, outcome, ledger.latest)

    async def _pass_on(
        self, work: GitAction | ProviderProbe, requirements: WorkerRequirements, ledger: StepLedger
    ) -> StepOutcome | Deferred | None:
        """Defer or fail work that belongs on another machine. None means that it belongs here."""
        me = self.pool.info
        if me.meets(requirements):
            return None
        found = await find_elsewhere(self.registry, me, None, requirements, ledger.note_progress)
        if isinstance(found, Unserved):
            return StepOutcome("failed", StepResult(model=work.model, error=str(found)))
        return found

    async def _run_git(self, action: GitAction) -> StepOutcome:
        try:
            repo = self.pool.machine.folder_of(action.location)
            output, details = await asyncio.to_thread(run_action, repo, action)
        except MergeConflict as conflict:
            result = StepResult(model=action.model, error=str(conflict), details=conflict.facts)
            return StepOutcome("conflicted", result)
        except (GitFailed, ModelyardError, ProviderFailure) as error:
            return StepOutcome("failed", StepResult(model=action.model, error=str(error)))
        return StepOutcome(
            "succeeded", StepResult(model=action.model, output=output, details=details)
        )

    async def _probe(self, probe: ProviderProbe) -> StepOutcome:
        findings = await check_providers(self.catalog, self.pool)
        results = ProbeResults(findings=findings, config=config_digests(self.catalog))
        return StepOutcome("succeeded", StepResult(model=probe.model, details=results.model_dump()))


def _shared_texts(claimed: ClaimedCall[Any, Any]) -> dict[str, str]:
    return name_shared(claimed.context, {step.id: step.result.output for step in claimed.needed})


def _step_outcome(
    prepared: PreparedCall, ended: Answered | HandedBack | ChainExhausted | OverBudget | Conflicted
) -> StepOutcome:
    if isinstance(ended, Answered):
        answer = StepResult(
            model=ended.model,
            output=ended.text,
            cut_short=ended.cut_short,
            notes=ended.notes,
            details=ended.details,
        )
        return StepOutcome("succeeded", answer)

    result = StepResult(model=prepared.call.model, error=ended.reason)
    if isinstance(ended, OverBudget):
        return StepOutcome("over_budget", result)
    if isinstance(ended, Conflicted):
        result.details = ended.details
        return StepOutcome("conflicted", result)
    result.prompt = conversation_text(prepared.prompt.messages())
    if isinstance(ended, ChainExhausted):
        return StepOutcome("failed", result)
    result.use_model = ended.use_model
    return StepOutcome("handed_back", result)
