"""The Celery tasks. Each thread only waits; the work is done on the worker's one event loop.

A chord counts a task id's first ending, so an execution that leaves its step unsettled is ignored.
Arguments, results and errors are ids and statuses, never text: Flower shows them.
"""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any

import structlog
from celery import Task
from celery.exceptions import Ignore

from modelyard.base.errors import Unavailable
from modelyard.dispatch import celery_app
from modelyard.dispatch.base import StepMessage
from modelyard.dispatch.celery import CeleryDispatcher
from modelyard.execution.executor import Executor

_SLOT_WAIT_S = 0.25

log = structlog.get_logger()


def register_tasks(
    dispatcher: CeleryDispatcher,
    executor: Executor,
    loop: asyncio.AbstractEventLoop,
    plan_slots: int,
) -> None:
    app = dispatcher.app
    free_plan_slots = threading.Semaphore(plan_slots)

    def on_loop[T](work: Coroutine[Any, Any, T], **ids: str) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, loop).result()
        except Unavailable:
            raise Ignore from None  # the sweep does it instead
        except Exception as bug:
            # Celery would put the message, which may quote a prompt, in its log and in Flower.
            log.exception("task_crashed", **ids)
            raise RuntimeError(f"{type(bug).__name__}; the worker's log has more") from None

    @app.task(name=celery_app.RUN_STEP, bind=True, shared=False, throws=(celery_app.StepFailed,))
    def run_step(
        task: Task[Any, Any], run_id: str, step_id: str, interactive: bool
    ) -> dict[str, Any]:
        request = task.request
        message = StepMessage(run_id, step_id, request.group, request.group_index or 0, interactive)
        # Threads beyond the plan slots are for interactive steps, so a plan's step is requeued.
        if not (interactive or free_plan_slots.acquire(timeout=_SLOT_WAIT_S)):
            dispatcher.publish(message, str((request.delivery_info or {})["routing_key"]))
            raise Ignore

        try:
            settled = on_loop(executor.execute(message), run=run_id, step=step_id)
        finally:
            if not interactive:
                free_plan_slots.release()

        if settled is None:
            raise Ignore
        if settled.status == "failed":
            raise celery_app.StepFailed(settled.model or "see the run")
        return {"status": settled.status, "model": settled.model}

    @app.task(name=celery_app.CLOSE_PHASE, shared=False)
    def close_phase(run_id: str, phase_id: str) -> dict[str, bool]:
        return {"closed": on_loop(executor.close_phase(run_id, phase_id), run=run_id)}
