"""What a model says of its own work, in a consult, a plan and the loop."""

from tests.support.answer_check import CODE, PASS, script, verified
from tests.support.driver import statuses, task
from tests.support.provider import answer

CONCERNED = answer(f"{CODE}\n\nSTATUS: DONE_WITH_CONCERNS | added\nCONCERNS: floats may round")
ASKING = answer("Which currency?\n\nSTATUS: NEEDS_CONTEXT | unclear\nNEEDED: the currency")


def test_a_consults_status_is_a_field_and_not_part_of_its_answer(embedded_client, provider):
    provider.on("", CONCERNED)
    run = embedded_client.ask(agent="coder")
    assert "STATUS: <status>" in provider.calls[0].body["messages"][0]["content"]
    assert (run.result["output"], run.result["concerns"]) == (CODE, ["floats may round"])
    assert run.steps[0].agent_status.status == "DONE_WITH_CONCERNS"


def test_a_blocked_consult_is_not_shown_as_a_success(embedded_client, provider):
    provider.on("", answer("STATUS: BLOCKED | cannot\nBLOCKED_BY: no schema"))
    run = embedded_client.ask(agent="coder")
    assert (run.status, run.error.code) == ("failed", "blocked")
    assert "no schema" in run.error.message


def test_concerns_reach_the_dependents_and_the_caller(embedded_client, provider):
    provider.on("", CONCERNED, task="do a")
    run = embedded_client.run_plan(task("a"), task("b", "a"))
    assert run.result["results"]["a"]["concerns"] == ["floats may round"]
    assert "floats may round" in provider.calls[1].text
    assert "STATUS" not in provider.calls[1].text


def test_an_escalated_task_says_so_and_passes_on_only_the_answer(embedded_client, provider):
    provider.on("", answer("I give up\nSTATUS: BLOCKED | stuck"), task="do a")
    run = embedded_client.run_plan(task("a"), task("b", "a"))
    assert run.status == "succeeded"
    assert "was blocked" in run.steps[0].notes[0]
    assert "give up" not in provider.calls[-1].text


def test_a_task_that_needs_context_waits_for_it_while_other_branches_go_on(client, provider):
    provider.on("", ASKING, task="do a")
    run = client.run_plan(task("a"), task("b", "a"), task("c"), unattended=True)
    assert run.status == "waiting"
    assert statuses(run) == {"a": "needs_context", "b": "held", "c": "succeeded"}
    assert "the currency" in run.result["results"]["a"]["error"]

    assert client.run("resume_run", run_id=run.id).status == "waiting"
    assert len(provider.calls) == 2

    assert client.run("resume_run", run_id=run.id, context={"a": "Euros."}).status == "succeeded"
    assert "Euros." in provider.calls_for("do a")[1].text


def test_the_loop_returns_at_once_for_context_and_goes_on_when_given_it(embedded_client, provider):
    provider.on("", ASKING)
    script(provider, PASS)
    run = verified(embedded_client)
    assert (run.status, run.result["verified"], len(provider.calls)) == ("waiting", False, 1)
    assert run.result["agentStatus"]["needed"] == "the currency"
    assert embedded_client.run("resume_run", run_id=run.id, context={"answer": "Euros."}).result[
        "verified"
    ]
    assert "Euros." in provider.calls[2].text


def test_an_answer_with_concerns_may_pass_and_keeps_them(embedded_client, provider):
    provider.on("", CONCERNED)
    script(provider, PASS)
    result = verified(embedded_client).result
    assert (result["verified"], result["concerns"]) == (True, ["floats may round"])
