"""Deadlines, stragglers, cancelling, and a worker's death."""

import asyncio
import re

import pytest

from modelyard.base.errors import ConfigError
from modelyard.catalog.load import build_catalog
from modelyard.render.runs import render_run
from modelyard.workflows.council.spec import TimeBudget
from tests.support.codex import says
from tests.support.council import GLM, HIGH, OPUS, SOL, ask, by_default, hang
from tests.support.driver import outcomes
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error

TIERS = build_catalog({}).council.tiers
# A hung call uses all the time that it is given, which leaves the last chairman a quarter of the
# deadline. That quarter, like a member's limit, must be enough for a call on a loaded machine.
CALL_S = 4
DEADLINE_S = 4 * CALL_S


def test_a_slow_member_reviews_while_it_is_still_drafting(council_client, council_script):
    council_script.on(None, slow := Hold(by_default), model=GLM)
    run_id = council_client.start("consult_council", query="Shard it?")
    eventually(lambda: council_script.models("review") == [GLM])
    slow.release()
    result = council_client.wait(run_id).result
    assert result["status"] == "complete"
    assert [each["vote_count"] for each in result["rankings"]] == [3] * 4


def test_a_chairman_that_hung_as_a_member_is_not_waited_for_again(council_with, council_script):
    council_script.on(None, hang, model=SOL)
    run, _ = ask(council_with(tiers={"high": {"per_model_s": CALL_S}}))
    assert run.result["failed_models"] == [{"model": SOL, "status": "timeout"}]
    assert (council_script.models("chair"), run.result["peer_review"]) == ([OPUS], True)


def test_finished_reviews_survive_the_deadline(council_client, council_script):
    council_script.on("review", hang)
    council_script.on("review", by_default, model=OPUS)
    run, text = ask(council_client, deadline_s=DEADLINE_S)
    assert sum(each["vote_count"] for each in run.result["rankings"]) == 3
    assert "gave no review (timeout" in text
    assert run.result["answered_by"] == SOL


def test_with_no_review_in_time_the_drafts_are_merged(council_client, council_script):
    council_script.on("review", hang)
    _, text = ask(council_client, deadline_s=DEADLINE_S)
    assert text.startswith("### Partial synthesis — 4 of 4 models, no peer review\n")


def test_the_deadline_holds_through_the_stand_ins(council_client, council_script):
    council_script.on("chair", hang)
    run, _ = ask(council_client, deadline_s=DEADLINE_S)
    assert (run.status, run.result["synthesis_type"]) == ("succeeded", "single_model_raw")
    assert council_script.models("chair") == [SOL, OPUS]


def test_stage_limits_fit_the_deadline():
    high = TimeBudget.of(TIERS["high"], 1, None)
    assert [high.for_consult("draft", age) for age in (0, 100)] == [90, 35]
    assert [high.for_consult("review", age) for age in (5, 90)] == [120, 45]
    assert [high.for_consult("chair", age) for age in (5, 135)] == [120, 45]
    balanced = TimeBudget.of(TIERS["balanced"], 1, None, doubled=True)
    assert [balanced.for_verify("draft", age) for age in (0, 100)] == [45, 34]
    assert balanced.for_verify("review", 140) == pytest.approx(0.7 * 34)
    assert balanced.for_verify("chair", 100) == 75


def test_the_multiplier_scales_the_limits_within_its_range(deploy, review_repo, council_script):
    deployment = deploy()
    client = deployment.in_process(LLM_COUNCIL_TIMEOUT_MULTIPLIER="0.5")
    assert client.run("verify", **review_repo.request()).result["timing"]["deadline_s"] == 90
    with pytest.raises(ConfigError, match="LLM_COUNCIL_TIMEOUT_MULTIPLIER"):
        deployment.in_process(LLM_COUNCIL_TIMEOUT_MULTIPLIER="11")


def test_the_multiplier_scales_the_limit_of_every_stage():
    for name, tier in TIERS.items():
        plain, tripled = TimeBudget.of(tier, 1, None), TimeBudget.of(tier, 3, None)
        for stage in ("draft", "review", "chair"):
            for limit in (TimeBudget.for_consult, TimeBudget.for_verify):
                assert limit(tripled, stage, 15) == pytest.approx(3 * limit(plain, stage, 5)), name


@pytest.mark.parametrize("member", ["deepseek", "codex:"])
def test_a_member_has_its_scaled_time_whatever_the_limit_on_other_calls(
    with_codex, provider, member
):
    async def slowly(request, seen):
        await asyncio.sleep(1.5)
        return await (says if seen.provider == "codex" else answer)("Yes.")(request, seen)

    provider.always("", slowly)
    tier = {"members": [member], "chairman": member, "per_model_s": 1, "deadline_s": 10}
    config = {"timeouts": {"attempt_s": 1, "cli_s": 1}, "council": {"tiers": {"high": tier}}}
    run, _ = ask(with_codex(config).in_process(LLM_COUNCIL_TIMEOUT_MULTIPLIER="10"))
    assert set(outcomes(run)) == {"ok"}


def test_the_multiplier_scales_the_health_checks_limits(deploy, provider):
    provider.always("", hang)
    client = deploy(keys=["openrouter"]).in_process(LLM_COUNCIL_TIMEOUT_MULTIPLIER="0.1")
    error = client.call("council_health_check").api_connectivity.error
    assert float(re.search(r"within the ([\d.]+) s", error)[1]) <= 1


def test_a_cancel_aborts_calls_starts_no_more_and_keeps_what_was_paid_for(client, council_script):
    council_script.on("review", hang)
    run_id = client.start("consult_council", query="Shard it?")
    eventually(lambda: len(council_script.calls("review")) == len(HIGH))
    run = client.run("cancel_run", run_id=run_id)
    eventually(lambda: all(call.aborted for call in council_script.calls("review")))
    assert (run.status, council_script.calls("chair")) == ("cancelled", [])
    text = render_run(run)
    assert "The run was cancelled" in text
    assert "Council usage: ~" in text
    assert run.result["answer"].startswith("Opinion of")
    assert client.call("audit", verification_id=run_id, validate_integrity=True).integrity_valid


def test_a_council_outlives_its_worker_and_pays_for_no_draft_twice(deploy, council_script):
    cluster = deploy(cluster=True, config={"runs": {"lease_s": 2}})
    doomed, client = cluster.worker(), cluster.in_process()
    council_script.on("review", held := Hold(by_default))
    run_id = client.start("consult_council", query="Shard it?")
    eventually(lambda: len(council_script.calls("review")) == len(HIGH))
    # Reviews start once the drafts are stored, which is before those report into their chord.
    eventually(lambda: client.view(run_id).phases[0].closed_by)
    doomed.kill()
    held.release()
    cluster.worker()
    run = client.wait(run_id)
    assert (run.result["status"], len(council_script.calls("draft"))) == ("complete", len(HIGH))
    assert [(phase.size, phase.closed_by) for phase in run.phases] == [(4, "callback")] * 2


def test_a_council_cancelled_at_the_chairman_can_be_resumed(council_client, council_script):
    council_script.on("draft", error(401), by_default, model=GLM)
    council_script.on("chair", hang, by_default)
    run_id = council_client.start("consult_council", query="Shard it?")
    eventually(lambda: council_script.calls("chair"))
    council_client.call("cancel_run", run_id=run_id)
    assert council_client.run("resume_run", run_id=run_id).result["status"] == "complete"
    assert len(council_script.calls("draft")) == len(HIGH) + 1
