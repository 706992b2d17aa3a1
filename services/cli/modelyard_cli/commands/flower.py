"""`modelyard flower`: start Flower, Celery's monitoring page."""

from modelyard_cli.options import LOOPBACK, Host, Port
lazy from modelyard.app.config import start_process
lazy from modelyard_worker.flower import run_flower


def flower(host: Host = LOOPBACK, port: Port = 5555) -> None:
    """Watch the workers in Flower. Sign in as admin, with the admin token."""
    run_flower(start_process().settings, host, port)
