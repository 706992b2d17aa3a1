"""`modelyard council`, `gate` and `setup-key`."""

import typer

app = typer.Typer()
# Listed under `modelyard runs`.
runs_app = typer.Typer()
