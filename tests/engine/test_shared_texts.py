"""A text that many steps share is held and stored once, not once for each step."""

import gc
import sys

import pytest

from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error, hang_up

LARGE = "Some shared notes, which go on.\n" * 100_000


def wide(count, *needs, **options):
    return [task(f"t{n}", *needs, **options) for n in range(count)]


def start(driver, tasks, context=""):
    return driver.start("execute_routing_plan", plan={"tasks": tasks, "context": context})


@pytest.mark.parametrize(("cluster", "shared"), [(False, "context"), (True, "output")])
def test_large_prompts_take_turns_and_hold_up_nobody_else(deploy, provider, cluster, shared):
    deployment = deploy(cluster=cluster)
    deployment.workers(1 if cluster else 0)
    admin = deployment.driver(server := deployment.serve())
    other = deployment.driver(server, admin.call("add_user", name="other").token)
    provider.on("", answer(LARGE), task="do first")
    provider.always("", held := Hold(), task="do t")
    if shared == "context":
        run_id = start(admin, wide(60), LARGE)
    else:
        run_id = start(admin, [task("first"), *wide(60, "first")])
    eventually(lambda: len(provider.in_flight) >= 10)

    assert other.ask(prompt=LARGE).status == "succeeded"
    assert other.wait(start(other, [task("a")], LARGE)).status == "succeeded"
    assert admin.run_plan(task("small")).status == "succeeded"
    held.release()
    assert admin.wait(run_id).status == "succeeded"
    calls = provider.calls_for("do t")
    assert len(calls) == 60
    assert all(LARGE.strip() in call.text for call in calls)
    assert provider.most_in_flight < 20


def test_an_ordinary_plan_has_all_of_its_calls_in_flight(embedded_client, provider):
    provider.always("", held := Hold())
    run_id = start(embedded_client, wide(500), "Notes — and more of them.\n" * 1500)
    eventually(lambda: len(provider.in_flight) == 500, timeout=60)
    held.release()
    assert embedded_client.wait(run_id).status == "succeeded"


@pytest.mark.parametrize("model", ["opus", "deepseek"])
def test_steps_with_no_answer_refer_to_large_shared_texts_and_each_can_be_read_whole(
    embedded_client, provider, model
):
    context, output = LARGE[:600_000], "```\n" + "An output.\n" * 50_000 + "The end."
    provider.on("", answer(output), task="do first")
    provider.always("", error(400), task="do t")
    tasks = [task("first"), *wide(20, "first", model=model)]
    run = embedded_client.wait(start(embedded_client, tasks, context))
    assert {step.status for step in run.steps[1:]} <= {"handed_back", "failed"}
    assert len(run.model_dump_json()) < 3 * len(output)
    assert "do t7" in run.steps[8].prompt

    (step,) = embedded_client.call("get_run", run_id=run.id, step="t7").steps
    assert context.strip() in step.prompt
    assert output in step.prompt


@pytest.mark.parametrize("respond", [error(400), error(500), hang_up, answer("")])
def test_a_failed_call_leaves_no_copy_of_its_prompt_to_the_garbage_collector(
    deploy, provider, respond
):
    driver = deploy(config={"retries": {"limit": 0}}).in_process()
    provider.always("", respond)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert driver.wait(start(driver, wide(2), LARGE)).status == "failed"
        gc.collect()
        sizes = map(sys.getsizeof, gc.get_referents(*gc.garbage))
        assert max(sizes, default=0) < len(LARGE)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_a_small_plans_hand_back_holds_its_whole_prompt(embedded_client):
    context = LARGE[:100_000]
    run = embedded_client.wait(start(embedded_client, wide(3, model="opus"), context))
    assert all(context.strip() in step.prompt for step in run.steps)
