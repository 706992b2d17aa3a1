"""The dependencies that operations are given. Each asks for the narrowest context that will do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from modelyard.base.settings import Settings
from modelyard.catalog.schema import Catalog
from modelyard.routing.router import Router

# Not lazy imports: a dataclass and a protocol evaluate their annotations, which would load these.
if TYPE_CHECKING:
    from modelyard.auth.users import UserStore
    from modelyard.engine.audit import AuditStore
    from modelyard.engine.engine import Engine
    from modelyard.engine.queries import RunReader
    from modelyard.execution.presence import Presence
    from modelyard.monitoring.monitor import Monitor
    from modelyard.workers.placement import RepoLocator
    from modelyard.workers.registry import WorkerRegistry


class UsersContext(Protocol):
    """The context for operations on users."""

    users: UserStore
    engine: Engine


class AuditContext(Protocol):
    """The context for operations on councils' transcripts."""

    audit: AuditStore


class RunsContext(Protocol):
    """The context for operations on runs that exist."""

    engine: Engine
    runs: RunReader
    registry: WorkerRegistry


class RoutingContext(Protocol):
    """The context for operations that choose models."""

    catalog: Catalog
    router: Router
    registry: WorkerRegistry


class SubmitContext(RoutingContext, RunsContext, UsersContext, AuditContext, Protocol):
    """The context for operations that start a run."""

    settings: Settings
    repos: RepoLocator


class StatusContext(RoutingContext, Protocol):
    """The context for operations that report on the installation.

    Only an embedded process has `presence`.
    """

    settings: Settings
    engine: Engine
    monitor: Monitor
    presence: Presence | None


@dataclass
class OperationContext:
    """The one object that satisfies all of the contexts above."""

    settings: Settings
    catalog: Catalog
    router: Router
    users: UserStore
    engine: Engine
    runs: RunReader
    audit: AuditStore
    registry: WorkerRegistry
    repos: RepoLocator
    monitor: Monitor
    presence: Presence | None
