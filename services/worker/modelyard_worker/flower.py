"""Run Flower on the cluster's broker, behind the admin token."""

import os

from modelyard.errors import ConfigError
from modelyard.runs.celery_app import create_celery
from modelyard.settings import Settings


def run_flower(settings: Settings, host: str, port: int) -> None:
    if settings.redis_url is None:
        raise ConfigError("Flower needs MODELYARD_REDIS_URL; embedded mode has no Celery to watch")
    # In the environment, because anybody on the machine can read a command line.
    os.environ.setdefault("FLOWER_BASIC_AUTH", f"admin:{settings.ensure_admin_token()}")
    app = create_celery(settings.redis_url)
    app.set_default()
    app.start(["flower", f"--address={host}", f"--port={port}", "--logging=warning"])
