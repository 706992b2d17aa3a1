"""The rules by which this process takes over a silent one's work. A pause is not a death."""

import hashlib
import json
from dataclasses import dataclass

from modelyard.base.process_locks import ProcessLocks
from modelyard.domain.rungs import CALLER
from modelyard.engine.claims import holder_of
from modelyard.engine.lapsed import LapsedLease
from modelyard.execution.executor import Executor
from modelyard.execution.pool import ProviderPool
from modelyard.workers.registry import WorkerRegistry

# A cluster's runs may go under any of its workers' keys, so these are the terms of all of them.
_CLUSTER_TERMS = "cluster"


@dataclass(frozen=True)
class Takeover:
    """The sweep's `TakeoverRules`, from what this process serves and what runs on its machine."""

    pool: ProviderPool
    registry: WorkerRegistry
    executor: Executor
    locks: ProcessLocks
    # The local server that it is told to use, whether or not that is up.
    local_url: str | None

    @property
    def terms(self) -> str:
        pool = self.pool
        if not pool.info.embedded:
            return _CLUSTER_TERMS
        accounts = {
            "http": {name: (each.base_url, each.key) for name, each in pool.endpoints.items()},
            "clis": {name: pool.machine.clis[name].login for name in pool.machine.installed},
            "local": self.local_url,
        }
        return hashlib.sha256(json.dumps(accounts, sort_keys=True).encode()).hexdigest()

    def is_alive(self, process: str) -> bool:
        return self.locks.is_alive(process)

    def may_end(self, lease: LapsedLease) -> bool:
        """Whether to end a lapsed lease: only if its step could then go on, or never will.

        Until then nothing is gained by it, and a holder that wakes still has its work.
        """
        me, step = self.pool.info, lease.step
        requirements, location = step.requirements, step.requirements.location
        holder = holder_of(lease.token)
        if holder == me.name:
            return lease.token not in self.executor.tokens

        rung = self.registry.first_served(step.rungs, requirements)
        can_be_handed_back = any(each.provider == CALLER for each in step.rungs)
        needs_its_host = rung.provider in me.clis if rung else not can_be_handed_back
        if location and (location.pinned or needs_its_host):
            # Only the repository's host can tell whether the holder is dead.
            return location.host == me.host and not self.is_alive(holder)
        if rung:
            return me.serves(rung, requirements)
        return bool(step.rungs) or not self.registry.serving(None, requirements)

    def why_it_waits(self, lease: LapsedLease) -> str | None:
        location = lease.step.requirements.location
        if location is None or holder_of(lease.token) == self.pool.info.name:
            return None
        return f"waiting: no worker on {location.host} answers; it may be asleep"
