"""Deadlines, stragglers, cancelling, and a worker's death."""

import pytest

from modelyard.catalog.load import build_catalog
from modelyard.errors import ConfigError
from modelyard.operations.markdown import render_run
from modelyard.workflows.council.clock import Clock
from tests.council.script import GLM, HIGH, OPUS, SOL, ask, by_default, hang
from tests.support.processes import eventually
from tests.support.provider import Hold, error

TIERS = build_catalog({}).council.tiers


def test_a_slow_member_reviews_while_it_is_still_drafting(chamber, script):
    script.on(None, slow := Hold(by_default), model=GLM)
    run_id = chamber.start("consult_council", query="Shard it?")
    eventually(lambda: script.models("review") == [GLM])
    slow.release()
    result = chamber.wait(run_id).result
    assert result["status"] == "complete"
    assert [each["vote_count"] for each in result["rankings"]] == [3] * 4


def test_a_chairman_that_hung_as_a_member_is_not_waited_for_again(configured, script):
    script.on(None, hang, model=SOL)
    run, _ = ask(configured(tiers={"high": {"per_model_s": 1}}))
    assert run.result["failed_models"] == [{"model": SOL, "status": "timeout"}]
    assert (script.models("chair"), run.result["peer_review"]) == ([OPUS], True)


def test_finished_reviews_survive_the_deadline(chamber, script):
    script.on("review", hang)
    script.on("review", by_default, model=OPUS)
    run, text = ask(chamber, deadline_s=2.5)
    assert sum(each["vote_count"] for each in run.result["rankings"]) == 3
    assert "gave no review (timeout" in text
    assert run.result["answered_by"] == SOL


def test_with_no_review_in_time_the_drafts_are_merged(chamber, script):
    script.on("review", hang)
    _, text = ask(chamber, deadline_s=2.5)
    assert text.startswith("### Partial synthesis — 4 of 4 models, no peer review\n")


def test_the_deadline_holds_through_the_stand_ins(chamber, script):
    script.on("chair", hang)
    run, _ = ask(chamber, deadline_s=2)
    assert (run.status, run.result["synthesis_type"]) == ("succeeded", "single_model_raw")
    assert script.models("chair") == [SOL, OPUS]


def test_stage_limits_fit_the_deadline():
    high = Clock.of(TIERS["high"], 1, None)
    assert [high.for_consult("draft", age) for age in (0, 100)] == [90, 35]
    assert [high.for_consult("review", age) for age in (5, 90)] == [120, 45]
    assert [high.for_consult("chair", age) for age in (5, 135)] == [120, 45]
    balanced = Clock.of(TIERS["balanced"], 1, None, doubled=True)
    assert [balanced.for_verify("draft", age) for age in (0, 100)] == [45, 34]
    assert balanced.for_verify("review", 140) == pytest.approx(0.7 * 34)
    assert balanced.for_verify("chair", 100) == 75


def test_the_multiplier_scales_the_limits_within_its_range(deploy, repo, script):
    deployment = deploy()
    yard = deployment.in_process(LLM_COUNCIL_TIMEOUT_MULTIPLIER="0.5")
    assert yard.run("verify", **repo.request()).result["timing"]["deadline_s"] == 90
    with pytest.raises(ConfigError, match="LLM_COUNCIL_TIMEOUT_MULTIPLIER"):
        deployment.in_process(LLM_COUNCIL_TIMEOUT_MULTIPLIER="11")


def test_a_cancel_aborts_calls_starts_no_more_and_keeps_what_was_paid_for(yard, script):
    script.on("review", hang)
    run_id = yard.start("consult_council", query="Shard it?")
    eventually(lambda: len(script.calls("review")) == len(HIGH))
    run = yard.run("cancel_run", run_id=run_id)
    eventually(lambda: all(call.aborted for call in script.calls("review")))
    assert (run.status, script.calls("chair")) == ("cancelled", [])
    text = render_run(run)
    assert "The run was cancelled" in text
    assert "Council usage: ~" in text
    assert run.result["answer"].startswith("Opinion of")
    assert yard.call("audit", verification_id=run_id, validate_integrity=True).integrity_valid


def test_a_council_outlives_its_worker_and_pays_for_no_draft_twice(deploy, script):
    cluster = deploy(cluster=True, config={"runs": {"lease_s": 2}})
    doomed, yard = cluster.worker(), cluster.in_process()
    script.on("review", held := Hold(by_default))
    run_id = yard.start("consult_council", query="Shard it?")
    eventually(lambda: len(script.calls("review")) == len(HIGH))
    doomed.kill()
    held.release()
    cluster.worker()
    run = yard.wait(run_id)
    assert (run.result["status"], len(script.calls("draft"))) == ("complete", len(HIGH))
    assert [(phase.size, phase.closed_by) for phase in run.phases] == [(4, "callback")] * 2


def test_a_council_cancelled_at_the_chairman_can_be_resumed(chamber, script):
    script.on("draft", error(401), by_default, model=GLM)
    script.on("chair", hang, by_default)
    run_id = chamber.start("consult_council", query="Shard it?")
    eventually(lambda: script.calls("chair"))
    chamber.call("cancel_run", run_id=run_id)
    assert chamber.run("resume_run", run_id=run_id).result["status"] == "complete"
    assert len(script.calls("draft")) == len(HIGH) + 1
