"""What the capture asks of the release, and the tests ask again of the current code."""

import json

from tests.release import script
from tests.support.deployment import ADMIN_TOKEN
from tests.support.processes import eventually

MOVING = ("queued", "running")
# The runs that `runs show` prints. Each takes a process, so the databases share them out.
SHOWN = {
    "sqlite": [
        *("consult-odd-text", "analysis", "verified-second-time", "plan-handed-back"),
        *("review", "council-jury"),
    ],
    "postgresql": ["chat", "plan-failed", "writing", "challenge", "rescue", "verify-rejects"],
}
# The parts of a result that hold no time, no new id and no price.
_LASTING = [
    *("output", "model", "delegateTo", "agentStatus", "verified", "iterations", "history"),
    *("counts", "unverified", "executionOrder", "reviewed", "findings"),
    *("status", "answer", "verdict"),
]


def get(http, path, **query):
    return _body(http.get(path, params=query))


def post(http, path, body, **query):
    return _body(http.post(path, json=body, params=query))


def _body(reply):
    assert reply.status_code == 200, f"{reply.request.url.path}: {reply.text}"
    return reply.json()


def settled(http, run_id):
    run = get(http, f"/v1/runs/{run_id}", wait=50)
    assert run["status"] not in MOVING, run
    return run


def without_additions(found, released):
    """`found` less the keys that `released` lacks, since a later release may add fields."""
    match found, released:
        case dict(), dict():
            return {k: without_additions(found[k], v) for k, v in released.items() if k in found}
        case list(), list() if len(found) == len(released):
            return list(map(without_additions, found, released, strict=True))
    return found


def assert_kept(found, released):
    assert without_additions(found, released) == released


def wait_for_no_workers(http, run_id):
    """Wait until a cluster's front-end notes on a run in flight that no worker is alive."""
    eventually(lambda: get(http, f"/v1/runs/{run_id}")["note"])


def spend(http):
    """The spend in the stats, without `since`, which comes from today's date."""
    return {k: v for k, v in get(http, "/v1/stats")["spend"].items() if k != "since"}


def attempt_counts(http):
    """The metric of attempts, which alone counts those of chats with no run."""
    lines = http.get("/metrics").text.splitlines()
    return sorted(line for line in lines if line.startswith("modelyard_attempts_total"))


def transcript(http, run_id):
    return get(http, "/v1/audit", verification_id=run_id, validate_integrity=True)


async def over_mcp(deployment, server, ids):
    """What `get_run` gives, by each run's name."""
    async with deployment.mcp_http(server) as client:
        results = {name: await client.call_tool("get_run", {"run_id": ids[name]}) for name in ids}
    return {
        name: {
            "text": [part.text for part in result.content],
            "structured": result.structured_content,
            "is_error": bool(result.is_error),
        }
        for name, result in results.items()
    }


def shown(deployment, server, run_id):
    remote = {"MODELYARD_URL": server.url, "MODELYARD_TOKEN": ADMIN_TOKEN, "PYTHONUTF8": "1"}
    done = deployment.cli("runs", "show", run_id, **remote)
    return {"code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


def resume(http, repo, name, run):
    """Give a stopped run whatever it waits for, as its user would, and return the reply."""
    given = {"outputs": {}, "context": {}}
    for step in run["steps"]:
        match step["status"]:
            case "handed_back":
                given["outputs"][step["id"]] = f"My own <<{name}/supplied>>."
            case "needs_context":
                given["context"][step["id"]] = f"It is <<{name}/supplied>>."
            case "conflicted":
                resolve(repo, step["details"])
            case "over_budget" if run["max_cost_usd"] is not None:
                given["max_cost_usd"] = 100
            case "over_budget":
                post(http, f"/v1/users/{run['owner']}", {"monthly_budget_usd": 100})
    return http.post(f"/v1/runs/{run['id']}/resume", json=given)


def resolve(repo, conflict):
    """Commit a merge without a checkout, because other runs read the working tree meanwhile."""
    ours, theirs = conflict["branch"], conflict["merge"]
    # Which side the branch starts from depends on the commits' hashes.
    tree = min(repo.git("rev-parse", f"{side}^{{tree}}") for side in (ours, theirs))
    merge = repo.git("commit-tree", tree, "-p", ours, "-p", theirs, "-m", "Resolve")
    repo.git("update-ref", f"refs/heads/{ours}", merge)


def ending(installation, name, run):
    """How a run ended, and what it asked of the models after the database was loaded."""
    result = run["result"] or {}
    calls = [seen for seen in installation.provider.calls if script.run_of(seen) == name]
    facts = {
        "status": run["status"],
        "error": run["error"] and run["error"]["code"],
        "result": {key: result[key] for key in _LASTING if key in result},
        "steps": {step["id"]: _step_ending(step) for step in run["steps"]},
        "requests": sorted(map(script.gist, calls), key=json.dumps),
    }
    if "branch" in result:
        facts["files"] = installation.repos["app"].files_on(result["branch"]["name"])
    return facts


def _step_ending(step):
    attempts = [f"{each['model']} {each['outcome']}" for each in step["attempts"]]
    # What git prints depends on its version. The files on the branch are compared instead.
    output = None if step["model"].startswith("git:") else step["output"]
    first_line = output and output.partition("\n")[0]
    return {"status": step["status"], "attempts": attempts, "output": first_line}
