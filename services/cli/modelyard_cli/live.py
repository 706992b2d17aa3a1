"""A run's progress on standard error: a live table on a terminal, and a line an event elsewhere."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from modelyard.clients.base import Client, wait_for
from modelyard.domain.runs import ACTIVE, UNSETTLED, RunEvent
from modelyard.domain.views import RunView
from modelyard_cli.output import STEP_HEADERS, latest_progress, print_err, sanitize, step_row, table

_ROWS = 20


class _ProgressTable:
    def __init__(self, run: RunView) -> None:
        self._run = run
        self._steps = {step.id: step for step in run.steps}
        self._settled = run.steps_settled
        self._spinner = Spinner("dots")

    def update(self, event: RunEvent) -> None:
        self._settled = event.settled
        if step := self._steps.get(event.step or ""):
            changes = {
                "status": event.status,
                "model": event.model or step.model,
                "progress": [event.progress] if event.progress else step.progress,
            }
            self._steps[step.id] = step.model_copy(update=changes)

    def __rich__(self) -> Group:
        steps = list(self._steps.values())
        self._spinner.update(text=f"run {self._run.id}: {self._settled}/{len(steps)} steps")
        if len(steps) == 1:
            return Group(self._spinner, Text(sanitize(latest_progress(steps[0])), "dim"))
        steps.sort(key=lambda step: step.phase)
        if len(steps) > _ROWS:
            steps.sort(key=lambda step: (step.status != "running", step.status not in UNSETTLED))
        return Group(table(STEP_HEADERS, map(step_row, steps[:_ROWS])), self._spinner)


@asynccontextmanager
async def live_progress(
    client: Client, run_id: str
) -> AsyncIterator[Callable[[RunEvent], Awaitable[None]]]:
    """Yield a callback that shows each of a run's events."""
    board: _ProgressTable | None = None
    live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False)

    async def show(event: RunEvent) -> None:
        nonlocal board
        # Read only now that we are listening, so that no event falls between the two.
        if board is None and event.status in ACTIVE:
            run = await wait_for(client, run_id, 0)
            board = _ProgressTable(run)
            if run.note:
                print_err(run.note)
            if sys.stderr.isatty():
                live.update(board)
                live.start()
        if board and live.is_started:
            board.update(event)
        elif event.step and event.total > 1 and event.status not in UNSETTLED:
            by = f" ({event.model})" if event.model else ""
            print_err(f"[{event.settled}/{event.total}] {event.step}: {event.status}{by}")

    try:
        yield show
    finally:
        if live.is_started:
            live.stop()
