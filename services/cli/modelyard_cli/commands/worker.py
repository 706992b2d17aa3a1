"""`modelyard worker`: start a worker that runs a cluster's steps."""

from pathlib import Path
from typing import Annotated

import typer

from modelyard_cli.options import Repos
lazy from modelyard.app.config import start_process
lazy from modelyard.domain.workers import WorkerOptions
lazy from modelyard_worker.celery_worker import run_worker


def worker(
    providers: Annotated[
        str | None, typer.Option(metavar="A,B", help="Serve only these. Default: all with keys.")
    ] = None,
    repos: Repos = None,
    owner: Annotated[
        str | None, typer.Option(metavar="USER", help="Take only this user's steps, CLIs included.")
    ] = None,
    share: Annotated[
        bool, typer.Option("--share", help="Let everybody's prompts run on this host's CLIs.")
    ] = False,
    concurrency: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=5000, help="Plan steps at once; consults get a few more."
        ),
    ] = 500,
    pulse_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Touch this every second while healthy, for a probe."),
    ] = None,
) -> None:
    """Run steps from the cluster's queues."""
    names = [name.strip() for name in providers.split(",") if name.strip()] if providers else None
    options = WorkerOptions(providers=names, repos=repos or (), owner=owner, shared=share)
    raise typer.Exit(run_worker(start_process(), options, concurrency, pulse_file))
