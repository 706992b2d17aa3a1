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
from typing import Any

import structlog
from celery import Celery
from celery.exceptions import BackendError
from kombu.exceptions import ChannelError, KombuError
from redis import RedisError

from modelyard.dispatch import celery_app
from modelyard.dispatch.base import Outbox, PhaseRef, StepMessage
from modelyard.workers.registry import WorkerRegistry

_OUTAGE_PAUSE_S = 1.0

log = structlog.get_logger()


class CeleryDispatcher:
    def __init__(self, app: Celery, registry: WorkerRegistry) -> None:
        self.app = app
        self._registry = registry
        # Publishing blocks. One thread a lane keeps chords ahead of their steps, and keeps a
        # consult from waiting behind a plan.
        self._interactive_lane = ThreadPoolExecutor(1, "publish-interactive")
        self._bulk_lane = ThreadPoolExecutor(1, "publish-bulk")
        self._paused_until = 0.0

    def send(self, outbox: Outbox) -> None:
        for phase in outbox.opened:
            self._submit(False, partial(self._open_chord, phase))
        maybe_lost = defaultdict(list)
        for message in outbox.to_run:
            # A repeat is usually needless when its queue has a backlog; the rare one makes sure.
            if message.times_sent == 1 or (
                message.times_sent > 2 and message.times_sent.bit_count() == 1
            ):
                self.publish(message, self._queue_for(message))
            else:
                maybe_lost[self._queue_for(message)].append(message)
        for queue, messages in maybe_lost.items():
            self._submit(False, partial(self._send_unless_backlogged, messages, queue))
        for message in outbox.to_report:
            self.publish(message, celery_app.PHASES_QUEUE)

    def publish(self, message: StepMessage, queue: str) -> None:
        self._submit(
            message.interactive and not message.phase_id, partial(self._send_step, message, queue)
        )

    def request_checkup(self, worker: str, reply_key: str) -> None:
        queue = celery_app.worker_queue(worker)
        task = self.app.signature(celery_app.CHECK_PROVIDERS, (reply_key,), queue=queue, expires=30)
        self._submit(True, task.apply_async)

    def start_consuming(self, worker: str, providers: Iterable[str]) -> None:
        node = [celery_app.node_name(worker)]
        for queue in map(celery_app.provider_queue, providers):
            self._submit(True, partial(self.app.control.add_consumer, queue, destination=node))

    def warm_up(self) -> None:
        """Celery loads most of itself, and connects, on first use."""

        def connect() -> None:
            self.app.backend  # noqa: B018
            with self.app.producer_or_acquire() as producer:
                producer.connection.ensure_connection(max_retries=0)

        self._submit(True, connect)

    async def aclose(self) -> None:
        for lane in (self._interactive_lane, self._bulk_lane):
            await asyncio.to_thread(lane.shutdown)

    def _queue_for(self, message: StepMessage) -> str:
        """The queue of the first rung that a worker serves. Any worker can hand a step back."""
        rung = self._registry.first_served(message.rungs, message.requirements)
        if rung and (workers := self._registry.serving(rung, message.requirements)):
            if any(each.owner is None and rung.provider in each.providers for each in workers):
                return celery_app.provider_queue(rung.provider)
            # A user's own host comes before a shared one.
            own = [worker for worker in workers if worker.owner]
            return celery_app.worker_queue(random.choice(own or workers).name)
        able = [
            w
            for w in self._registry.workers(alive=True)
            if w.takes_steps_of(message.requirements.owner)
        ]
        if able and all(worker.owner for worker in able):
            return celery_app.worker_queue(able[0].name)
        return celery_app.COMMON_QUEUE

    def _submit(self, interactive: bool, publish: Callable[[], object]) -> None:
        (self._interactive_lane if interactive else self._bulk_lane).submit(self._guarded, publish)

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
