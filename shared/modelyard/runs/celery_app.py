"""The Celery settings and names that front-ends, workers and Flower share."""

from celery import Celery

RUN_STEP = "modelyard.run_step"
CLOSE_PHASE = "modelyard.close_phase"
CHECK_PROVIDERS = "modelyard.check_providers"

COMMON_QUEUE = "modelyard"
# On Redis, a lower number is taken first.
URGENT, BULK = 0, 9


def provider_queue(provider: str) -> str:
    return f"modelyard.provider.{provider}"


def node_name(worker: str) -> str:
    return f"modelyard@{worker}"


def worker_queue(worker: str) -> str:
    return f"modelyard.worker.{worker}"


def create_celery(redis_url: str) -> Celery:
    app = Celery("modelyard", broker=redis_url, backend=redis_url, set_as_current=False)
    app.conf.update(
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
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={
            "priority_steps": [URGENT, BULK],
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": True,
        },
        redis_max_connections=1000,
        redis_socket_timeout=5,
        redis_socket_connect_timeout=2,
        result_backend_thread_safe=True,
        # A chord that Redis has lost is closed by the sweep, so nothing is gained by insisting.
        result_backend_transport_options={"retry_policy": {"max_retries": 1}},
        result_chord_expires=86400,
    )
    return app
