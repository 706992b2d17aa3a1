"""The cluster's dispatcher: a phase is a Celery chord, and a step one task in its header.

A step is published as soon as its own dependencies finish, so the chord is opened by size and
filled one task at a time. A message that is lost costs only time: the sweep sends it again.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, override

import structlog
from celery import Celery
from celery.exceptions import BackendError
from kombu.exceptions import ChannelError, KombuError
from redis import RedisError

from modelyard.dispatch import celery_app
from modelyard.dispatch.base import Dispatcher, Outbox, PhaseRef, StepMessage
from modelyard.workers.registry import WorkerRegistry

_OUTAGE_PAUSE_S = 1.0

log = structlog.get_logger()


class CeleryDispatcher(Dispatcher):
    """Publishes each step to the queue of the workers that can take it, from background threads."""

    def __init__(self, app: Celery, registry: WorkerRegistry) -> None:
        self.app = app
        self._registry = registry
        # Publishing blocks. One thread a lane keeps chords ahead of their steps, and keeps a
        # consult from waiting behind a plan.
        self._interactive_lane = ThreadPoolExecutor(1, "publish-interactive")
        self._bulk_lane = ThreadPoolExecutor(1, "publish-bulk")
        self._paused_until = 0.0

    @override
    def dispatch(self, outbox: Outbox) -> None:
        for phase in outbox.opened:
            self._submit(self._bulk_lane, partial(self._open_chord, phase))

        repeats = defaultdict(list)
        for message in outbox.to_run:
            queue = self._queue_for(message)
            if _is_always_sent(message.times_sent):
                self.publish(message, queue)
            else:
                repeats[queue].append(message)
        for queue, messages in repeats.items():
            self._submit(self._bulk_lane, partial(self._send_unless_backlogged, messages, queue))

        for message in outbox.to_report:
            self.publish(message, celery_app.PHASES_QUEUE)

    def publish(self, message: StepMessage, queue: str) -> None:
        # A step with a phase must follow the opening of its chord, which is in the bulk lane.
        may_overtake = message.interactive and not message.phase_id
        lane = self._interactive_lane if may_overtake else self._bulk_lane
        self._submit(lane, partial(self._send_step, message, queue))

    @override
    def add_providers(self, worker: str, providers: Iterable[str]) -> None:
        node = [celery_app.node_name(worker)]
        for queue in map(celery_app.provider_queue, providers):
            self._submit(
                self._interactive_lane,
                partial(self.app.control.add_consumer, queue, destination=node),
            )

    def warm_up(self) -> None:
        """Load Celery and connect now, which would otherwise delay the first step."""

        def connect() -> None:
            self.app.backend  # noqa: B018
            with self.app.producer_or_acquire() as producer:
                producer.connection.ensure_connection(max_retries=0)

        self._submit(self._interactive_lane, connect)

    @override
    async def aclose(self) -> None:
        for lane in (self._interactive_lane, self._bulk_lane):
            await asyncio.to_thread(lane.shutdown)

    def _queue_for(self, message: StepMessage) -> str:
        """The queue of the workers that can take a step. With none, any worker can end it."""
        requirements = message.requirements
        rung = self._registry.first_served(message.rungs, requirements)
        calls_no_model = not message.rungs
        if (rung or calls_no_model) and (workers := self._registry.serving(rung, requirements)):
            shared = [worker for worker in workers if worker.owner is None]
            if rung and any(rung.provider in worker.providers for worker in shared):
                return celery_app.provider_queue(rung.provider)
            # A user's own host comes before a shared one.
            own = [worker for worker in workers if worker.owner]
            return celery_app.worker_queue(random.choice(own or workers).name)

        alive = self._registry.workers(alive=True)
        able = [worker for worker in alive if worker.takes_steps_of(requirements.owner)]
        if able and all(worker.owner for worker in able):
            return celery_app.worker_queue(able[0].name)
        return celery_app.COMMON_QUEUE

    def _submit(self, lane: ThreadPoolExecutor, publish: Callable[[], object]) -> None:
        lane.submit(self._guarded, publish)

    def _guarded(self, publish: Callable[[], object]) -> None:
        if time.monotonic() < self._paused_until:
            return
        try:
            publish()
        except (BackendError, KombuError, RedisError, OSError) as error:
            # Each try would take its whole timeout, so the backlog is left to the sweep.
            self._paused_until = time.monotonic() + _OUTAGE_PAUSE_S
            log.warning("publish_failed", cause=str(error))
        except Exception:
            log.exception("publish_crashed")

    def _open_chord(self, phase: PhaseRef) -> None:
        self.app.backend.set_chord_size(phase.id, phase.size)

    def _send_unless_backlogged(self, messages: list[StepMessage], queue: str) -> None:
        # On Redis an empty queue does not exist, which a passive declaration reports as an error.
        with self.app.producer_or_acquire() as producer, suppress(ChannelError):
            if producer.channel.queue_declare(queue, passive=True).message_count:
                return
        for message in messages:
            self._send_step(message, queue)

    def _send_step(self, message: StepMessage, queue: str) -> None:
        options: dict[str, Any] = {}
        if message.phase_id:
            callback = self.app.signature(
                celery_app.CLOSE_PHASE,
                kwargs={"run_id": message.run_id, "phase_id": message.phase_id},
                kwargsrepr=f"run {message.run_id}",
                immutable=True,
                task_id=message.phase_id,
                root_id=message.run_id,
                queue=celery_app.PHASES_QUEUE,
                priority=celery_app.INTERACTIVE,
            )
            options = {"chord": callback, "group_id": message.phase_id}
        self.app.send_task(
            celery_app.RUN_STEP,
            kwargs={
                "run_id": message.run_id,
                "step_id": message.step_id,
                "interactive": message.interactive,
            },
            # What Flower shows, in a column too narrow for the whole dict.
            kwargsrepr=f"run {message.run_id}, step {message.step_id}",
            task_id=f"{message.phase_id or message.run_id}-{message.position}",
            group_index=message.position,
            root_id=message.run_id,
            queue=queue,
            priority=celery_app.INTERACTIVE if message.interactive else celery_app.BULK,
            ignore_result=True,
            **options,
        )


def _is_always_sent(times_sent: int) -> bool:
    """Whether a message goes out even behind a backlog: the 1st, 4th, 8th, 16th and so on.

    A repeat is usually needless when its queue has a backlog. The rare one makes sure.
    """
    is_power_of_two = times_sent.bit_count() == 1
    return is_power_of_two and times_sent != 2
