"""Join a process to a cluster: Celery for its steps, and a Redis stream for its events."""

from contextlib import AsyncExitStack
from typing import NamedTuple

from modelyard.app.config import AppConfig
from modelyard.app.core import Core, build_core, open_storage
from modelyard.dispatch.celery import CeleryDispatcher
from modelyard.dispatch.celery_app import create_celery
from modelyard.engine.events import EventStream


class ClusterMember(NamedTuple):
    """A process that has joined a cluster."""

    core: Core
    dispatcher: CeleryDispatcher
    events: EventStream


async def join_cluster(
    config: AppConfig, redis_url: str, stack: AsyncExitStack, *, long_lived: bool
) -> ClusterMember:
    storage = await open_storage(config, stack)
    dispatcher = CeleryDispatcher(create_celery(redis_url), storage.registry)
    stack.push_async_callback(dispatcher.aclose)
    core = build_core(config, stack, storage, dispatcher, long_lived=long_lived)

    events = EventStream(storage.redis)
    stack.push_async_callback(events.flush)
    core.transactions.subscribers.append(events.send)
    core.tasks.spawn(events.keep_writing())

    await storage.registry.refresh()
    core.tasks.repeat(storage.registry.refresh)
    if long_lived:
        dispatcher.warm_up()
    return ClusterMember(core, dispatcher, events)
