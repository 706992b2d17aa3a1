"""The main job on two front-ends, two workers, Redis, PostgreSQL and Flower."""

import anyio
import pytest

from tests.support.deployment import ROOT
from tests.support.processes import eventually

REQUIREMENTS = (ROOT / "examples" / "requirements.md").read_text()


@pytest.mark.anyio
async def test_requirements_become_a_plan_that_workers_run_as_chords_while_flower_watches(
    deploy, provider
):
    cluster = deploy(cluster=True)
    planners, builders = cluster.worker(keys=["gemini"]), cluster.worker(keys=["openrouter", "glm"])
    first, second = cluster.serve(), cluster.serve()
    flower = cluster.flower()

    async with cluster.mcp_http(first) as one, cluster.mcp_http(second, mode="legacy") as other:
        analysis = await one.call_tool("analyze_requirements", {"requirements": REQUIREMENTS})
        plan = analysis.structured_content["result"]
        executed = await other.call_tool("execute_routing_plan", {"plan": plan, "unattended": True})
        run_id = executed.structured_content["run_id"]
        seen_elsewhere = await one.call_tool("get_run", {"run_id": run_id})

    assert executed.structured_content["result"]["counts"] == {"succeeded": 4}
    assert seen_elsewhere.structured_content == executed.structured_content
    assert len(provider.calls) == 5

    run = cluster.driver(first).view(run_id)
    assert [(phase.size, phase.closed_by) for phase in run.phases] == [
        (1, "callback"),
        (2, "callback"),
        (1, "callback"),
    ]
    pids = {attempt.worker.split("-")[-2] for step in run.steps for attempt in step.attempts}
    assert pids == {str(planners.pid), str(builders.pid)}

    def finished_tasks_of_the_run():
        tasks = flower.get("/api/tasks").json().values()
        found = [task for task in tasks if task["root_id"] == run_id and task["state"] == "SUCCESS"]
        return found if len(found) == 7 else None

    tasks = await anyio.to_thread.run_sync(eventually, finished_tasks_of_the_run)
    assert {task["kwargs"] for task in tasks if task["name"] == "modelyard.run_step"} == {
        f"run {run_id}, step {id}" for id in ("design", "code", "tests", "docs")
    }
    assert [task["result"] for task in tasks if task["name"] == "modelyard.close_phase"] == [
        "{'closed': True}"
    ] * 3
    assert "short link" not in str(tasks)
    assert flower.get("/api/tasks", auth=None).status_code == 401
