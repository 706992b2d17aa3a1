"""Run a plan in a repository: a start commit, a worktree for each task there, and a branch."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from modelyard.base.errors import InvalidRequest, TooLarge
from modelyard.base.text import one_line
from modelyard.domain.repos import (
    AgentOptions,
    BranchRequest,
    Checkout,
    CleanupRequest,
    CommitDetails,
    GitAction,
    RepoLocation,
    StartRequest,
)
from modelyard.domain.runs import AWAITING_CALLER, SettledStep, StepSpec
from modelyard.engine.graph import layers
from modelyard.engine.workflow import ClaimedCall
from modelyard.workflows.answer_check.state import LoopState
from modelyard.workflows.plan.tasks import Branch, TaskStep

START = "(start)"
MAX_WRITERS = 200

_IN_A_WORKTREE = "You are in a git worktree that has the work of the tasks that yours depends on. "
_GUIDANCE = frozendict(
    write=_IN_A_WORKTREE + "Make your changes in its files, and leave them uncommitted. "
    "Reply with a short account of what you changed, not with the code.",
    read="If you can read files: the repository around you has the work that yours depends on.",
)


def is_start_or_branch(step_id: str) -> bool:
    """Whether an id is one of git's own. With no repository, a task's may have a bracket too."""
    return step_id == START or step_id.startswith("(branch")


def is_git_step(step_id: str) -> bool:
    return step_id.startswith("(")


def with_repo_steps(
    steps: Sequence[TaskStep], location: RepoLocation, run_id: str
) -> list[StepSpec]:
    """A plan's steps: first the git step that notes the start, then its tasks in the repository."""
    access = {step.id: step.assignment.access for step in steps}
    if taken := [step_id for step_id in access if is_git_step(step_id)]:
        raise InvalidRequest(f"the id {taken[0]!r} starts with a bracket, as only git's steps may")
    if (count := sum(kind == "write" for kind in access.values())) > MAX_WRITERS:
        raise TooLarge(f"{count} tasks write, over the limit of {MAX_WRITERS}; split the plan")
    if not any(access.values()):
        raise InvalidRequest("no task would use repo_path; give those that edit files write: true")

    needs = {step.id: step.needs for step in steps}
    writers_before: dict[str, set[str]] = {}
    for step_id in chain.from_iterable(layers(needs)):
        direct = {needed for needed in needs[step_id] if access[needed] == "write"}
        indirect = {*writers_before[needed] for needed in needs[step_id]}
        writers_before[step_id] = direct | indirect
    # A task that may be answered away from the repository sees a change only as text.
    read_as_text = {*step.needs for step in steps if access[step.id] != "write"}

    def in_repo(step: TaskStep) -> StepSpec:
        assignment = step.assignment
        if assignment.access is None:
            return step.spec()
        writes = assignment.access == "write"
        checkout = Checkout(
            run_id=run_id,
            message=f"{one_line(assignment.task.text, 72)}\n\nTask {step.id} of run {run_id}.",
            shows_diff=assignment.verify or step.id in read_as_text,
        )
        step.call.text = f"{_GUIDANCE[assignment.access]}\n\n{step.call.text}"
        step.call.location = location.model_copy(update={"pinned": writes})
        step.call.agent_options = AgentOptions(writes=writes, checkout=checkout)
        # A task's commit holds those before it, but a task may fail to have one.
        builds_on = sorted(writers_before[step.id] - set(step.needs))
        return replace(step.spec(builds_on), needs=[START, *step.needs])

    start = GitAction(location=location, request=StartRequest(run_id=run_id))
    return [StepSpec(START, start, "Note where the work starts"), *map(in_repo, steps)]


def with_commits[Input](claimed: ClaimedCall[Input, LoopState]) -> ClaimedCall[Input, LoopState]:
    """The step with its checkout's commits filled in, and only the outputs that it asked for."""
    call, options = claimed.call, claimed.call.agent_options
    if options and options.checkout:
        checkout = options.checkout.model_copy(update={"commits": _commits(claimed.needed)})
        options = options.model_copy(update={"checkout": checkout})
        call = call.model_copy(update={"agent_options": options})
    unasked = {START, *claimed.state.builds_on}
    asked = [step for step in claimed.needed if step.id not in unasked]
    return replace(claimed, call=call, needed=asked)


def branch_step(
    steps: Sequence[SettledStep], location: RepoLocation, run_id: str
) -> StepSpec | None:
    """The step that puts the finished work on a branch, unless that has been seen to."""
    commits = _commits(work := _work(steps))
    is_whole = all(step.status == "succeeded" for step in work)
    suffix = "" if is_whole else _partial_suffix(commits)
    step_id = f"(branch{suffix})"
    if any(step.id == step_id or step.status == "conflicted" for step in steps):
        return None
    if not is_whole and len(set(commits)) < 2:
        return None
    name = f"modelyard/{run_id}{suffix}"
    is_last = not any(step.status in AWAITING_CALLER for step in work)
    request = BranchRequest(run_id=run_id, name=name, commits=commits, is_last=is_last)
    return StepSpec(step_id, GitAction(location=location, request=request), name)


def cleanup_action(steps: Sequence[SettledStep], location: RepoLocation, run_id: str) -> GitAction:
    """What leaves only a partial branch of a plan that has failed or was stopped."""
    commits = _commits(_work(steps))
    name = f"modelyard/{run_id}{_partial_suffix(commits)}"
    request = CleanupRequest(run_id=run_id, name=name, commits=commits)
    return GitAction(location=location, request=request)


def branch_made(steps: Sequence[SettledStep]) -> Branch | None:
    """The branch that the run's last step made, if it made one."""
    last = steps[-1]
    is_branch_step = is_git_step(last.id) and last.id != START
    # An output that the caller supplied on resuming has no details.
    if is_branch_step and last.status == "succeeded" and last.result.details:
        return Branch(**last.result.details, summary=last.result.output)
    return None


def _work(steps: Sequence[SettledStep]) -> list[SettledStep]:
    return [step for step in steps if step.id == START or not is_git_step(step.id)]


def _partial_suffix(commits: Sequence[str]) -> str:
    # A resumed run must not move a branch that its user may have built on, so it makes another.
    return f"-partial-{len(commits) - 1}"


def _commits(steps: Sequence[SettledStep]) -> tuple[str, ...]:
    details = (step.result.details for step in steps if step.status == "succeeded")
    return tuple(each.commit for each in map(CommitDetails.model_validate, details) if each.commit)
