"""The engine's promises, on both dispatchers."""

import pytest

from modelyard.base.errors import Conflict, InvalidRequest, NotFound
from tests.support.driver import statuses, task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error

DIAMOND = [task("a"), task("b", "a"), task("c", "a"), task("d", "b", "c")]


def test_a_task_gets_the_context_and_each_direct_dependencys_whole_output(client, provider):
    long_output = "```\n" + "b" * 200_000
    provider.on("", answer(long_output), task="do b.")
    run = client.run("execute_routing_plan", plan={"context": "It is Python.", "tasks": DIAMOND})
    (last,) = provider.calls_for("do d.")
    assert last.text.startswith("It is Python.")
    assert f"````\n{long_output}\n````" in last.text
    assert "did <do c.>" in last.text
    assert "did <do a.>" not in last.text
    assert run.result["results"]["b"]["output"] == long_output
    assert (run.status, len(provider.calls)) == ("succeeded", 4)


def test_callbacks_close_the_phases_with_their_totals(client, provider):
    provider.always("", answer("done", cost=0.25))
    run = client.run_plan(*DIAMOND)
    phases = [(p.number, p.size, p.succeeded, p.cost_usd, p.closed_by) for p in run.phases]
    assert phases == [
        (1, 1, 1, 0.25, "callback"),
        (2, 2, 2, 0.5, "callback"),
        (3, 1, 1, 0.25, "callback"),
    ]
    assert run.cost_usd == 1.0


def test_no_step_waits_for_an_unrelated_one(client, provider):
    provider.on("", slow := Hold(), task="do slow.")
    run_id = client.start_plan(task("slow"), task("a"), task("b", "a"), task("c", "b"))
    eventually(lambda: statuses(client.view(run_id))["c"] == "succeeded")
    assert client.view(run_id).status == "running"
    slow.release()
    assert client.wait(run_id).status == "succeeded"


def test_a_failure_skips_its_dependents_and_resume_retries_from_there(client, provider):
    provider.on("", error(500), error(500), task="do b.")
    run = client.run_plan(*DIAMOND, task("e", "d"))
    assert statuses(run) == {
        "a": "succeeded",
        "b": "failed",
        "c": "succeeded",
        "d": "skipped",
        "e": "skipped",
    }
    assert (run.status, run.error.code) == ("failed", "step_failed")
    assert "HTTP 500" in run.result["results"]["b"]["error"]
    assert {phase.closed_by for phase in run.phases} == {"callback"}
    provider.reset()
    resumed = client.run("resume_run", run_id=run.id)
    assert (resumed.status, resumed.error) == ("succeeded", None)
    assert [call.task for call in provider.calls] == ["do b.", "do d.", "do e."]
    assert [phase.closed_by for phase in resumed.phases] == ["callback"] * 7


def test_a_hand_back_holds_its_dependents_until_the_caller_supplies_it(client, provider):
    run = client.run_plan(
        task("a"), task("b", "a", model="opus"), task("c", "a"), task("d", "b", "c")
    )
    assert run.status == "waiting"
    assert statuses(run) == {"a": "succeeded", "b": "handed_back", "c": "succeeded", "d": "held"}
    handed = run.result["results"]["b"]
    assert (handed["delegateTo"], handed["useModel"]) == ("claude", "opus")
    assert "did <do a.>" in handed["prompt"]
    resumed = client.run("resume_run", run_id=run.id, outputs={"b": "my own design"})
    assert resumed.status == "succeeded"
    assert resumed.result["results"]["b"] == {"model": "caller", "output": "my own design"}
    assert "my own design" in provider.calls_for("do d.")[0].text


def test_an_output_can_be_supplied_while_other_branches_go_on(client, provider):
    provider.on("", slow := Hold(), task="do slow.")
    tasks = [
        task("slow"),
        task("mine", model="inline"),
        task("next", "mine"),
        task("last", "slow", "next"),
    ]
    run_id = client.start_plan(*tasks)
    eventually(lambda: statuses(client.view(run_id))["last"] == "held")
    client.call("resume_run", run_id=run_id, outputs='{"mine": "here"}')
    eventually(lambda: statuses(client.view(run_id))["next"] == "succeeded")
    slow.release()
    assert client.wait(run_id).status == "succeeded"
    assert len(provider.calls) == 3


def test_supplying_the_last_output_ends_the_run(client):
    run = client.run_plan(task("a", model="inline"), task("b", model="inline"))
    assert client.run("resume_run", run_id=run.id, outputs={"a": "1"}).status == "waiting"
    assert client.run("resume_run", run_id=run.id, outputs={"b": "2"}).status == "succeeded"


def test_a_wrong_resume_changes_nothing(client):
    run = client.run_plan(task("done"), task("design", model="inline"))
    with pytest.raises(InvalidRequest, match="did you mean 'design'"):
        client.call("resume_run", run_id=run.id, outputs={"design": "x", "desing": "y"})
    with pytest.raises(Conflict, match="'done' is succeeded"):
        client.call("resume_run", run_id=run.id, outputs={"done": "x"})
    assert client.view(run.id) == run
    with pytest.raises(Conflict, match="nothing to resume"):
        client.call("resume_run", run_id=client.ask().id)
    with pytest.raises(NotFound):
        client.call("resume_run", run_id="nope")


def test_unattended_a_plan_finishes_with_nobody_attached(client):
    trivial = {"id": "t", "description": "x", "taskType": "code", "complexity": 0}
    expert = trivial | {"id": "e", "complexity": 10}
    results = client.run_plan(trivial, expert, unattended=True).result["results"]
    assert results["t"]["model"] == "openrouter:deepseek/deepseek-v4-flash"
    assert results["e"]["model"] == "openrouter:anthropic/claude-opus-5"


def test_cancel_aborts_calls_starts_nothing_and_keeps_what_was_paid_for(client, provider):
    provider.on("", answer("done", cost=0.5), task="do a.")
    provider.on("", Hold(), task="do b.")
    run_id = client.start_plan(task("a"), task("b", "a"), task("c", "b"))
    (call,) = eventually(lambda: provider.calls_for("do b."))
    run = client.run("cancel_run", run_id=run_id)
    assert (run.status, run.steps[0].output) == ("cancelled", "done")
    assert statuses(run) == {"a": "succeeded", "b": "cancelled", "c": "cancelled"}
    eventually(lambda: call.aborted)
    (aborted,) = eventually(lambda: client.view(run_id).steps[1].attempts)
    assert (aborted.outcome, aborted.estimated) == ("cancelled", True)
    assert client.view(run_id).cost_usd > 0.5
    assert len(provider.calls) == 2
    assert client.run("resume_run", run_id=run_id).status == "succeeded"
    assert len(provider.calls_for("do a.")) == 1


def test_cancelling_a_finished_run_leaves_it_as_it_was(client):
    run = client.ask()
    assert client.run("cancel_run", run_id=run.id) == run


def test_a_run_that_passes_its_deadline_fails_and_can_be_resumed(client, provider):
    provider.on("", Hold(), task="do b.")
    run = client.run_plan(task("a"), task("b", "a"), deadline_s=2)
    assert (run.status, run.error.code) == ("failed", "deadline_exceeded")
    assert run.cost_usd > 0
    eventually(lambda: provider.calls[-1].aborted)
    assert client.run("resume_run", run_id=run.id).status == "succeeded"


def test_a_dependency_that_had_to_be_cut_is_said_to_be(client, provider):
    provider.on("", answer("x" * 8000), task="do a.")
    provider.on("", error(400, "context length exceeded"), task="do b.")
    run = client.run_plan(task("a"), task("b", "a"))
    assert run.result["results"]["b"]["notes"] == ["Output of task a was cut to fit this model."]
    assert [call.text.count("x" * 1000) for call in provider.calls_for("do b.")] == [8, 4]


def test_any_text_is_stored_and_returned_whole(client, provider):
    text = "nul \0 quote ' \" 中文 \U0001f600 %s {x}\r\n"
    provider.always("", answer(text))
    plan = {
        "title": text,
        "context": text,
        "tasks": [{"id": "ü/1", "title": text, "description": text, "model": "qwen"}],
    }
    assert client.run("execute_routing_plan", plan=plan).steps[0].output == text
    assert client.ask(prompt=text).result["output"] == text


def test_a_retried_submission_gets_the_same_run(client, provider):
    first = client.run_plan(task("a"), task("b"), idempotency_key="plan-1")
    assert (
        client.start_plan(task("a"), task("b"), idempotency_key="plan-1", background=True)
        == first.id
    )
    assert client.ask(idempotency_key="ask-1").id == client.ask(idempotency_key="ask-1").id
    with pytest.raises(Conflict, match=first.id):
        client.start_plan(task("other"), idempotency_key="plan-1")
    assert len(provider.calls) == 3


def test_a_task_with_a_nul_in_its_text_can_be_resumed(client, provider):
    provider.on("", error(400), error(400))
    run = client.run_plan(task("a") | {"description": "do \0 a."})
    assert run.status in ("failed", "waiting")
    assert client.run("resume_run", run_id=run.id).status == "succeeded"


def test_a_wait_for_one_step_of_a_run_shows_only_that_step(shared_embedded, provider):
    server = shared_embedded.server
    run_id = shared_embedded.driver(server).start_plan(task("a"), task("b", sleep=0.1))
    run = shared_embedded.http(server).get(f"/v1/runs/{run_id}?step=b&wait=5").json()
    assert [(step["id"], step["status"]) for step in run["steps"]] == [("b", "succeeded")]
