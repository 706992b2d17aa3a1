"""The life of a one-shot command: open a client, call it, follow a run, and exit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import typer
import uvloop
from pydantic import BaseModel

from modelyard.app.config import AppConfig, ProcessRole
from modelyard.base.errors import InvalidRequest, ModelyardError
from modelyard.base.logs import configure_logging
from modelyard.base.validation import Strict
from modelyard.clients.base import Client, raise_if_refused, wait_for
from modelyard.clients.factory import open_client
from modelyard.domain.runs import AgentStatus
from modelyard.domain.views import RunRef, RunView
from modelyard.operations.base import Operation
from modelyard.operations.registry import CANCEL_RUN
from modelyard.workflows.answer_check.consult import VerifiedAnswer
from modelyard.workflows.plan.tasks import PlanResult
from modelyard.workflows.registry import result_of
from modelyard.workflows.results import Answer, HandBack
from modelyard_cli.live import live_progress
from modelyard_cli.options import ExitCode
from modelyard_cli.output import print_run


@dataclass(frozen=True)
class Session:
    """An open client on which a command calls operations and follows runs."""

    client: Client
    embedded: bool

    async def call[Request: Strict, Response: BaseModel](
        self, operation: Operation[Request, Response], **fields: Any
    ) -> Response:
        return await self.client.call(operation, operation.parse(fields))

    async def run(self, operation: Operation[Any, RunRef], **fields: Any) -> RunView:
        """Start or resume a run, and see it to its end. Ctrl-C cancels it."""
        if fields.get("background") and self.embedded:
            raise InvalidRequest(
                "an embedded run stops with this command, so --background needs MODELYARD_URL "
                "or MODELYARD_REDIS_URL"
            )
        run_id = (await self.call(operation, **fields)).id
        try:
            if fields.get("background"):
                run = await wait_for(self.client, run_id, 0)
            else:
                run = await self.follow(run_id)
        except asyncio.CancelledError:
            with suppress(ModelyardError):
                await self.call(CANCEL_RUN, run_id=run_id)
                typer.echo(f"Cancelled. `modelyard runs resume {run_id}` goes on.", err=True)
            raise
        raise_if_refused(run)
        return run

    async def follow(self, run_id: str) -> RunView:
        async with live_progress(self.client, run_id) as show:
            return await wait_for(self.client, run_id, None, show)


def in_session[T](work: Callable[[Session], Awaitable[T]]) -> T:
    """Open a session, run `work` in it, and close it."""
    configure_logging(logging.WARNING)
    config = AppConfig.load()

    async def open_and_work() -> T:
        async with open_client(config, ProcessRole()) as client:
            embedded = not (config.settings.url or config.settings.redis_url)
            return await work(Session(client, embedded=embedded))

    return uvloop.run(open_and_work())


def call[Request: Strict, Response: BaseModel](
    operation: Operation[Request, Response], **fields: Any
) -> Response:
    """Call one operation in a session of its own."""
    operation.parse(fields)  # bad input is refused before anything is opened
    return in_session(lambda session: session.call(operation, **fields))


def run_and_exit(
    operation: Operation[Any, RunRef], fields: dict[str, Any], *, as_json: bool
) -> NoReturn:
    operation.parse(fields)
    run = in_session(lambda session: session.run(operation, **fields))
    print_run(run, as_json=as_json)
    exit_with(run)


def exit_with(run: RunView) -> NoReturn:
    if run.status in ("failed", "cancelled"):
        raise typer.Exit(ExitCode.FAILED)
    is_left_to_you = run.status == "waiting" or _needs_the_user(result_of(run))
    raise typer.Exit(ExitCode.LEFT_TO_YOU if is_left_to_you else ExitCode.OK)


def _needs_the_user(result: BaseModel | None) -> bool:
    match result:
        case HandBack() | VerifiedAnswer(verified=False):
            return True
        case Answer(agentStatus=AgentStatus(status="NEEDS_CONTEXT")):
            return True
        case PlanResult():
            return bool(result.unverified)
        case _:
            return False
