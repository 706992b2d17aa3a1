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

from modelyard.gateway.roster import Roster
from modelyard.runs import celery_app
from modelyard.runs.change import Effects, PhaseRef, Ticket

_OUTAGE_PAUSE_S = 1.0

log = structlog.get_logger()


class CeleryDispatcher:
    def __init__(self, app: Celery, roster: Roster) -> None:
        self.app = app
        self._roster = roster
        # Publishing blocks. One thread a lane keeps chords ahead of their steps, and keeps a
        # consult from waiting behind a plan.
        self._urgent_lane = ThreadPoolExecutor(1, "publish-urgent")
        self._bulk_lane = ThreadPoolExecutor(1, "publish-bulk")
        self._paused_until = 0.0

    def send(self, effects: Effects) -> None:
        for phase in effects.opened:
            self._submit(False, partial(self._open_chord, phase))
        maybe_lost = defaultdict(list)
        for ticket in effects.to_run:
            # A repeat is usually needless when its queue has a backlog; the rare one makes sure.
            if ticket.times_sent == 1 or (
                ticket.times_sent > 2 and ticket.times_sent.bit_count() == 1
            ):
                self.publish(ticket, self._queue_for(ticket))
            else:
                maybe_lost[self._queue_for(ticket)].append(ticket)
        for queue, tickets in maybe_lost.items():
            self._submit(False, partial(self._send_unless_backlogged, tickets, queue))
        for ticket in effects.to_report:
            self.publish(ticket, celery_app.PHASES_QUEUE)

    def publish(self, ticket: Ticket, queue: str) -> None:
        self._submit(ticket.urgent and not ticket.phase_id, partial(self._send_step, ticket, queue))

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
        for lane in (self._urgent_lane, self._bulk_lane):
            await asyncio.to_thread(lane.shutdown)

    def _queue_for(self, ticket: Ticket) -> str:
        """The queue of the first rung that a worker serves. Any worker can hand a step back."""
        rung = self._roster.first_served(ticket.rungs, ticket.need)
        if rung and (workers := self._roster.serving(rung, ticket.need)):
            if any(each.owner is None and rung.provider in each.providers for each in workers):
                return celery_app.provider_queue(rung.provider)
            # A user's own host comes before a shared one.
            own = [worker for worker in workers if worker.owner]
            return celery_app.worker_queue(random.choice(own or workers).name)
        able = [w for w in self._roster.workers(alive=True) if w.takes_steps_of(ticket.need.owner)]
        if able and all(worker.owner for worker in able):
            return celery_app.worker_queue(able[0].name)
        return celery_app.COMMON_QUEUE

    def _submit(self, urgent: bool, publish: Callable[[], object]) -> None:
        (self._urgent_lane if urgent else self._bulk_lane).submit(self._guarded, publish)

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

    def _send_unless_backlogged(self, tickets: list[Ticket], queue: str) -> None:
        # On Redis an empty queue does not exist, which a passive declaration reports as an error.
        with self.app.producer_or_acquire() as producer, suppress(ChannelError):
            if producer.channel.queue_declare(queue, passive=True).message_count:
                return
        for ticket in tickets:
            self._send_step(ticket, queue)

    def _send_step(self, ticket: Ticket, queue: str) -> None:
        options: dict[str, Any] = {}
        if ticket.phase_id:
            callback = self.app.signature(
                celery_app.CLOSE_PHASE,
                kwargs={"run_id": ticket.run_id, "phase_id": ticket.phase_id},
                kwargsrepr=f"run {ticket.run_id}",
                immutable=True,
                task_id=ticket.phase_id,
                root_id=ticket.run_id,
                queue=celery_app.PHASES_QUEUE,
                priority=celery_app.URGENT,
            )
            options = {"chord": callback, "group_id": ticket.phase_id}
        self.app.send_task(
            celery_app.RUN_STEP,
            kwargs={"run_id": ticket.run_id, "step_id": ticket.step_id, "urgent": ticket.urgent},
            # What Flower shows, in a column too narrow for the whole dict.
            kwargsrepr=f"run {ticket.run_id}, step {ticket.step_id}",
            task_id=f"{ticket.phase_id or ticket.run_id}-{ticket.position}",
            group_index=ticket.position,
            root_id=ticket.run_id,
            queue=queue,
            priority=celery_app.URGENT if ticket.urgent else celery_app.BULK,
            ignore_result=True,
            **options,
        )
