"""What a plan gains from a repository: a start, a worktree for each writer, and a branch."""

from collections.abc import Sequence
from dataclasses import replace

from modelyard.base.errors import InvalidRequest, TooLarge
from modelyard.base.text import one_line
from modelyard.base.validation import Json
from modelyard.domain.calls import Call
from modelyard.domain.repos import AgentOptions, BranchRequest, Checkout, RepoLocation
from modelyard.domain.rungs import GIT, Rung
from modelyard.domain.runs import SettledStep, StepSpec
from modelyard.engine.graph import layers
from modelyard.engine.workflow import ClaimedStep
from modelyard.workflows.plan.routing import Assignment

START = "(start)"
MAX_WRITERS = 200

_IN_A_WORKTREE = "You are in a git worktree that has the work of the tasks that yours depends on. "
_GUIDANCE = {
    "write": _IN_A_WORKTREE + "Make your changes in its files, and leave them uncommitted. "
    "Reply with a short account of what you changed, not with the code.",
    "read": "If you can read files: the repository around you has the work that yours depends on.",
}


def is_git_step(step_id: str) -> bool:
    return step_id.startswith("(")


def chore_call(name: str, location: RepoLocation, text: str) -> Call:
    """A call that is answered by git, on the repository's host."""
    rung = Rung(GIT, name)
    return Call(model=str(rung), chain=[rung], text=text, max_tokens=0, location=location)


def with_repo_steps(
    steps: Sequence[StepSpec],
    assignments: Sequence[Assignment],
    location: RepoLocation,
    run_id: str,
) -> list[StepSpec]:
    """The plan's steps, with those that use the repository put in it."""
    access = {each.task.id: each.access for each in assignments}
    if taken := [id for id in access if is_git_step(id)]:
        raise InvalidRequest(f"the id {taken[0]!r} starts with a bracket, as only git's steps may")
    if (count := sum(kind == "write" for kind in access.values())) > MAX_WRITERS:
        raise TooLarge(f"{count} tasks write, over the limit of {MAX_WRITERS}; split the plan")
    if not any(access.values()):
        raise InvalidRequest("no task would use repo_path; give those that edit files write: true")
    needs = {step.id: step.needs for step in steps}
    writers_before: dict[str, set[str]] = {}
    for id in (id for layer in layers(needs) for id in layer):
        direct = {needed for needed in needs[id] if access[needed] == "write"}
        writers_before[id] = direct.union(*(writers_before[needed] for needed in needs[id]))
    # A task that may be answered away from the repository sees a change only as text.
    read_as_text = {n for step in steps if access[step.id] != "write" for n in step.needs}

    def in_repo(step: StepSpec, assignment: Assignment) -> StepSpec:
        if assignment.access is None:
            return step
        writes = assignment.access == "write"
        checkout = Checkout(
            run_id=run_id,
            message=f"{one_line(assignment.task.text, 72)}\n\nTask {step.id} of run {run_id}.",
            shows_diff=assignment.verify or step.id in read_as_text,
        )
        changes = {
            "text": f"{_GUIDANCE[assignment.access]}\n\n{step.call.text}",
            "location": location.model_copy(update={"pinned": writes}),
            "agent_options": AgentOptions(writes=writes, checkout=checkout),
        }
        # A task's commit holds those before it, but a task may fail to have one.
        state = step.state | {"builds_on": sorted(writers_before[step.id] - set(step.needs))}
        call = step.call.model_copy(update=changes)
        return replace(step, call=call, needs=[START, *step.needs], state=state)

    start = StepSpec(START, chore_call("start", location, run_id), "Note where the work starts")
    return [start, *map(in_repo, steps, assignments, strict=True)]


def with_commits(claimed: ClaimedStep) -> ClaimedStep:
    """The turn with its checkout's commits filled in, and only the outputs that it asked for."""
    unasked, call = {START, *claimed.state.get("builds_on", ())}, claimed.call
    if call.agent_options and call.agent_options.checkout:
        checkout = call.agent_options.checkout.model_copy(
            update={"commits": _commits(claimed.needed)}
        )
        call = call.model_copy(
            update={"agent_options": call.agent_options.model_copy(update={"checkout": checkout})}
        )
    return replace(claimed, call=call, needed=[s for s in claimed.needed if s.id not in unasked])


def branch_step(
    steps: Sequence[SettledStep], location: RepoLocation, run_id: str
) -> StepSpec | None:
    """The step that puts the finished work on a branch, unless that has been seen to."""
    work = [step for step in steps if step.id == START or not is_git_step(step.id)]
    commits, is_whole = _commits(work), all(step.status == "succeeded" for step in work)
    # A resumed run must not move a branch that its user may have built on, so it makes another.
    suffix = "" if is_whole else f"-partial-{len(commits) - 1}"
    id = f"(branch{suffix})"
    if any(step.id == id or step.status == "conflicted" for step in steps):
        return None
    if not is_whole and len(set(commits)) < 2:
        return None
    name = f"modelyard/{run_id}{suffix}"
    order = BranchRequest(run_id=run_id, name=name, commits=commits, is_last=is_whole)
    return StepSpec(id, chore_call("branch", location, order.model_dump_json()), name)


def report(steps: Sequence[SettledStep]) -> Json:
    start, last = steps[0].result, steps[-1].result
    facts: Json = {"start": start.output} if start.output else {}
    if "tip" in last.details:
        facts["branch"] = last.details | {"summary": last.output}
    return facts


def _commits(steps: Sequence[SettledStep]) -> tuple[str, ...]:
    done = (step.result.details for step in steps if step.status == "succeeded")
    return tuple(details["commit"] for details in done if "commit" in details)
