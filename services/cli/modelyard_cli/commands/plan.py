"""`modelyard plan`: from a file to a routed plan, and from there to a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from modelyard.base.errors import InvalidRequest
from modelyard_cli import options
from modelyard_cli.options import text_in
lazy from modelyard.base.parsing import parse_json
lazy from modelyard.base.text import read_text
lazy from modelyard.domain.views import RunView
lazy from modelyard.operations.registry import ANALYZE, EXECUTE, PREVIEW
lazy from modelyard.workflows.plan.reading import plan_in
lazy from modelyard.workflows.plan.task_master import tags_in
lazy from modelyard_cli.output import print_err, print_json, print_plan, print_run
lazy from modelyard_cli.session import Session, exit_with, in_session


def plan(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Requirements or a plan; - reads standard input."),
    ],
    run: Annotated[bool, typer.Option("--run", help="Run the plan after showing it.")] = False,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="The tag of a Task Master file.")
    ] = None,
    repo: options.Repo = None,
    verify: options.Verify = False,
    unattended: options.Unattended = True,
    local_only: options.LocalOnly = None,
    max_cost: options.MaxCost = None,
    deadline: options.Deadline = None,
    background: options.Background = False,
    idempotency_key: options.IdempotencyKey = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a plan's tasks and routes; with --run, run it."""
    if background and not run:
        raise InvalidRequest("--background leaves a run going, so it needs --run")
    routing = {"unattended": unattended, "local_only": local_only}
    PlanCommand(
        file=file,
        tag=tag,
        run=run,
        routing=routing,
        plan_fields={"verify": verify, "repo_path": options.absolute(repo)},
        run_fields={"deadline_s": deadline, "background": background},
        max_cost=max_cost,
        idempotency_key=idempotency_key,
        as_json=as_json,
    ).execute()


@dataclass(frozen=True)
class PlanCommand:
    """One use of `modelyard plan`: split the file if it is not a plan, show it, and run it."""

    file: Path
    tag: str | None
    run: bool
    # Fields for every request; for those that take the plan; and for the run alone.
    routing: dict[str, Any]
    plan_fields: dict[str, Any]
    run_fields: dict[str, Any]
    max_cost: float | None
    idempotency_key: str | None
    as_json: bool

    def execute(self) -> None:
        text = text_in(self.file, "requirements or a plan")
        written = None
        if (document := plan_in(text, options.name_of(self.file))) is not None:
            tag = self.tag or self._current_tag(document)
            written = PREVIEW.parse({"plan": document, "tag": tag}).plan
        elif self.tag:
            raise InvalidRequest(
                "--tag is for Task Master's tasks.json, and these are requirements"
            )
        if run := in_session(lambda session: self._work(session, text, written)):
            print_run(run, as_json=self.as_json)
            exit_with(run)

    def _current_tag(self, document: Any) -> str | None:
        """The tag that Task Master itself is using, which it keeps one folder above its tasks."""
        state_file = self.file.absolute().parent.parent / "state.json"
        if not ((tags := tags_in(document)) and state_file.is_file()):
            return None
        match parse_json(read_text(state_file), str(state_file)):
            case {"currentTag": str(tag)} if tag in tags:
                return tag
        return None

    async def _work(self, session: Session, text: str, plan: Any) -> RunView | None:
        routing = self.routing
        budget = self.max_cost
        if plan is None:
            print_err(f"Splitting {options.name_of(self.file)} into tasks...")
            key = self.idempotency_key and f"{self.idempotency_key}/split"
            split = await session.run(
                ANALYZE, requirements=text, max_cost_usd=budget, idempotency_key=key, **routing
            )
            if split.status != "succeeded":
                return split
            plan = split.result
            # The cap is on the whole command.
            budget = budget and max(0.0, budget - (split.cost_usd or 0.0))

        routed = await session.call(PREVIEW, plan=plan, **routing, **self.plan_fields)
        if self.as_json and not self.run:
            print_json(routed)
        elif not self.as_json:
            print_plan(routed, aside=self.run)
        if not self.run:
            return None
        return await session.run(
            EXECUTE,
            plan=plan,
            max_cost_usd=budget,
            idempotency_key=self.idempotency_key,
            **routing | self.plan_fields | self.run_fields,
        )
