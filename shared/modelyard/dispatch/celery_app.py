"""The Celery settings and names that front-ends, workers and Flower share."""

import os
from contextlib import suppress
from typing import Any

from celery import Celery, states
from celery.backends.redis import RedisBackend
from kombu.exceptions import KombuError
from kombu.transport import redis as redis_transport
from redis import RedisError
from redis.connection import parse_url

from modelyard.base.redis_url import split_tls_options, with_checked_tls

RUN_STEP = "modelyard.run_step"
CLOSE_PHASE = "modelyard.close_phase"

COMMON_QUEUE = "modelyard"
# For tasks that run no prompt, so that every worker may take them, even one that has an owner.
PHASES_QUEUE = "modelyard.phases"
# On Redis, a lower number is taken first.
INTERACTIVE = 0
BULK = 9

# Celery puts these above any setting, and in a user's shell they belong to another project.
_FOREIGN_VARIABLES = (
    "CELERY_BROKER_URL",
    "CELERY_BROKER_READ_URL",
    "CELERY_BROKER_WRITE_URL",
    "CELERY_RESULT_BACKEND",
    "CELERY_CONFIG_MODULE",
)


def provider_queue(provider: str) -> str:
    return f"modelyard.provider.{provider}"


def node_name(worker: str) -> str:
    return f"modelyard@{worker}"


def worker_queue(worker: str) -> str:
    return f"modelyard.worker.{worker}"


class StepFailed(Exception):
    """Marks a task as failed in Flower. To its chord, the step has settled like any other."""


class ChordBackend(RedisBackend):
    """Celery's Redis result backend, changed so that a failed step still counts in its chord."""

    def on_chord_part_return(
        self, request: Any, state: str, result: Any, *more: Any, **options: Any
    ) -> None:
        if isinstance(result, StepFailed):  # a failure in the header would skip the callback
            state, result = states.SUCCESS, None
        # Celery answers an error here by coming here again, and the second one escapes its pool,
        # which then counts the thread as busy for ever. The sweep closes the phase instead.
        with suppress(KombuError, RedisError, OSError):
            super().on_chord_part_return(request, state, result, *more, **options)


def create_celery(redis_url: str) -> Celery:
    # Kombu puts unacknowledged messages back when a channel closes, and crashes the worker if that
    # is because Redis has gone. The sweep sends them again in any case.
    redis_transport.Channel.do_restore = False
    for name in _FOREIGN_VARIABLES:
        os.environ.pop(name, None)
    # TLS options go in as settings, because Flower reads none from a URL.
    address, tls = _address_and_tls(redis_url)
    backend = f"{__name__}:{ChordBackend.__name__}+{address}"
    app = Celery("modelyard", broker=address, backend=backend, set_as_current=False)
    app.conf.update(
        broker_use_ssl=tls,
        redis_backend_use_ssl=tls,
        task_default_queue=COMMON_QUEUE,
        # The lease in SQL is what guards a step. Late acks would only redeliver long ones.
        task_acks_late=False,
        task_ignore_result=True,  # chords still fire
        task_send_sent_event=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        worker_send_task_events=True,
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_enable_prefetch_count_reduction=False,
        worker_redirect_stdouts=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            # The sweep does the redelivery, and an ack that outlives its connection ends a worker.
            "ack_emulation": False,
            "priority_steps": [INTERACTIVE, BULK],
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
        },
        redis_max_connections=1000,
        redis_socket_timeout=5,
        redis_socket_connect_timeout=2,
        result_backend_thread_safe=True,
        # A chord that Redis has lost is closed by the sweep, so nothing is gained by more retries.
        result_backend_transport_options={"retry_policy": {"max_retries": 1}},
        result_chord_expires=86400,
    )
    return app


def _address_and_tls(redis_url: str) -> tuple[str, dict[str, Any]]:
    """The URL without its TLS options, and those options as redis-py's arguments."""
    url = with_checked_tls(redis_url)
    address, tls = split_tls_options(url)
    arguments = parse_url(url)  # type: ignore[no-untyped-call]
    return address, {name: arguments[name] for name in tls}
