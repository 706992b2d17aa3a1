"""A request for every operation, and the command that makes the same one."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.engine import wide
from modelyard.operations.registry import OPERATIONS, PRESETS
from tests.support.answer_check import QUALITY_CHECK, SPEC_GATE, verdict
from tests.support.codex import says
from tests.support.council import BALANCED, HIGH, QUICK, by_default
from tests.support.provider import Hold, default_reply

SMALL = "Explain how a lease differs from a lock, with one example."
LARGE = "Review this module.\n" + "def handler(event): return event['body']\n" * 25_600
REVIEW = {"verdict": "approve", "summary": "Sound.", "findings": [], "next_steps": []}
NEVER_ANSWERED = "This call is never answered."

_BY_NAME = {operation.name: operation for operation in OPERATIONS}


@dataclass
class TimedRequest:
    name: str
    # Called before each timed request, so that it can make what the request needs.
    arguments: Callable[[], dict]
    command: Callable[[dict], list] | None = None
    size: str = ""

    @property
    def operation(self):
        return _BY_NAME[self.name]

    @property
    def label(self):
        return f"`{self.name}`" + f", {self.size}" * bool(self.size)


def fixed(name, command="", size="", /, **arguments):
    return TimedRequest(
        name, arguments.copy, (lambda _: command.split()) if command else None, size
    )


def every_request(deployment, repo):
    _script(deployment.provider)
    requests = [
        *_asking(),
        *_plans(deployment),
        *_in_a_repo(deployment, repo),
        *_listings(deployment),
    ]
    assert {request.name for request in requests} == _BY_NAME.keys()
    return requests


def _script(provider):
    async def by_prompt(request, seen):
        is_council = seen.body["model"] in {*HIGH, *BALANCED, *QUICK}
        is_ours = "STATUS:" in str(seen.body["messages"][0]["content"])[:5000]
        return await (by_default if is_council and not is_ours else default_reply)(request, seen)

    provider.always("", Hold(), task=NEVER_ANSWERED)
    provider.always("codex", says(json.dumps(REVIEW)))
    for check in (SPEC_GATE, QUALITY_CHECK):
        provider.always("", verdict(True, evidence=["deepseek-v4-flash did <"]), task=check)
    provider.always("", by_prompt)


def _asking():
    for size, prompt in {"": SMALL, "1 MB": LARGE}.items():
        yield fixed("route", "route -", size, prompt=prompt)
        yield fixed("consult", "ask -m deepseek -", size, prompt=prompt, model="deepseek")
        verified = {"prompt": prompt, "execute_with": "deepseek"}
        yield fixed("persistent_consult", "ask --verify -m deepseek -", size, **verified)
        yield fixed("analyze_requirements", "", size, requirements=prompt)
        yield fixed("consult_council", "council -", size, query=prompt)
    for preset in PRESETS:
        yield fixed(preset.name, prompt=SMALL)


def _plans(deployment):
    for count in (10, 2000):
        size, plan = f"{count:,} steps", {"tasks": wide(count)}
        (file := deployment.folder / f"plan-{count}.json").write_text(json.dumps(plan))
        yield fixed("preview_plan", f"plan {file}", size, plan=plan)
        yield fixed("execute_routing_plan", f"plan {file} --run", size, plan=plan)
        run_id = deployment.admin.run_plan(*plan["tasks"]).id
        yield fixed("get_run", f"runs show {run_id}", size, run_id=run_id)
        yield fixed("outline_run", "", size, run_id=run_id)

    def waiting():
        run = deployment.admin.run_plan({"id": "a", "description": SMALL, "model": "inline"})
        return {"run_id": run.id, "outputs": {"a": "Done."}}

    def active():
        return {
            "run_id": deployment.admin.start("consult", prompt=NEVER_ANSWERED, model="deepseek")
        }

    yield TimedRequest("resume_run", waiting)
    yield TimedRequest("cancel_run", active, lambda given: ["runs", "cancel", given["run_id"]])


def _in_a_repo(deployment, repo):
    admin, here = deployment.admin, {"repo_path": repo.path}
    repo.commit({"app.py": "def half(n):\n    return n / 2\n"})
    repo.write({"new.py": "x = 1\n"})
    commit = repo.git("rev-parse", "HEAD")
    yield fixed("codex_review", f"codex review --repo {repo.path}", **here)
    yield fixed(
        "codex_adversarial_review", f"codex review --adversarial --repo {repo.path}", **here
    )
    rescue = here | {"prompt": SMALL, "background": False}
    yield fixed("codex_rescue", f"codex rescue --repo {repo.path} -", **rescue)
    yield fixed("codex_status")
    yield fixed("codex_result", task_id=admin.run("codex_rescue", **rescue).id)
    stuck = here | {"prompt": NEVER_ANSWERED}
    yield TimedRequest("codex_cancel", lambda: {"task_id": admin.start("codex_rescue", **stuck)})
    yield fixed(
        "verify", f"gate --snapshot {commit} --repo {repo.path}", snapshot_id=commit, **here
    )
    verified = admin.run("verify", snapshot_id=commit, **here).id
    yield fixed("audit", f"runs audit {verified}", verification_id=verified)
    yield fixed(
        "record_feedback", f"runs feedback {verified} --upheld", run_id=verified, upheld=True
    )
    yield fixed("council_health_check", "council --health")


def _listings(deployment):
    for name, command in {
        "list_runs": "runs",
        "list_available_models": "models",
        "list_local_models": "models --local",
        "list_agent_templates": "roles",
        "router_stats": "stats",
        "doctor": "doctor",
        "list_workers": "",
        "whoami": "",
        "list_users": "users",
    }.items():
        yield fixed(name, command)
    names = (f"user-{number}" for number in itertools.count())
    yield TimedRequest(
        "add_user", lambda: {"name": next(names)}, lambda given: ["users", "add", given["name"]]
    )
    yield fixed(
        "update_user", "users update user-0 --budget 5", name="user-0", monthly_budget_usd=5
    )
    yield fixed("renew_token", "users token user-0", name="user-0")
    yield fixed("revoke_user", "users revoke user-0", name="user-0")
