"""Run Flower on the cluster's broker, behind the admin token."""

import os

from flower.options import options  # type: ignore[import-untyped]
from flower.views.monitor import Metrics  # type: ignore[import-untyped]
from tornado.web import authenticated

from modelyard.base.errors import ConfigError
from modelyard.base.settings import Settings
from modelyard.dispatch.celery_app import create_celery

# Flower's own FLOWER_* variables overrule these.
_DEFAULTS = {
    "tasks_columns": "name,state,kwargs,result,routing_key,runtime,received,worker",
    # A revoke goes behind the database's back, and the sweep would only send the step again.
    "read_only": True,
    # A worker has a new name each time that it starts.
    "purge_offline_workers": 600,
    "max_tasks": 20_000,
    # Flower would otherwise run any flowerconfig.py that it finds in the working directory.
    "conf": os.devnull,
}


def run_flower(settings: Settings, host: str, port: int) -> None:
    if settings.redis_url is None:
        raise ConfigError("Flower needs MODELYARD_REDIS_URL; embedded mode has no Celery to watch")
    for name, value in _DEFAULTS.items():
        setattr(options, name, value)
    if not os.environ.get("FLOWER_BASIC_AUTH"):
        os.environ.pop("FLOWER_BASIC_AUTH", None)  # Flower would take it for an empty password
        options.basic_auth = [f"admin:{settings.ensure_admin_token()}"]
    # Flower has no setting for this, and its metrics name the workers' hosts.
    Metrics.get = authenticated(Metrics.get)
    app = create_celery(settings.redis_url)
    app.set_default()
    app.start(["flower", f"--address={host}", f"--port={port}", "--logging=none"])
