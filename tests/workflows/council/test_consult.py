"""What a consultation returns, when all goes well and when it does not."""

import json

import pytest

from modelyard.base.errors import InvalidRequest
from modelyard.clients.local_inputs import resolve_local_inputs
from modelyard.operations.registry import CONSULT_COUNCIL
from tests.support.council import (
    DEEPSEEK,
    GLM,
    HIGH,
    OPUS,
    QUICK,
    SOL,
    SYNTHESIS,
    ask,
    ballot,
    by_default,
    drafts_shown,
    last_json,
)
from tests.support.provider import answer, error


def first_line(text):
    return text.partition("\n")[0]


def test_a_full_council_makes_two_calls_a_member_and_one_for_the_chairman(
    council_client, council_script
):
    run, text = ask(council_client, "  Shard it?\n")
    assert (
        sorted(council_script.models("draft"))
        == sorted(council_script.models("review"))
        == sorted(HIGH)
    )
    assert council_script.models("chair") == [SOL]
    for call in council_script.calls("draft"):
        assert call.body["messages"] == [{"role": "user", "content": "  Shard it?\n"}]
    assert {call.body["max_tokens"] for call in council_script.calls()} == {32_000}
    assert text.startswith(f"### Chairman's Synthesis\n\n{SYNTHESIS}\n\n*Tier: high*\n\n")
    assert f"### Council Rankings\n\n- {OPUS}: 1.000\n- {DEEPSEEK}: 0.667\n" in text
    assert last_json(text) == {
        "status": "complete",
        "synthesis_type": "full",
        "models_responded": 4,
        "models_requested": 4,
        "peer_review": True,
        "tier": "high",
        "failed_models": [],
    }
    assert (run.status, run.result["answer"]) == ("succeeded", SYNTHESIS)


def test_each_reviewer_gets_the_other_drafts_unsigned_and_in_an_order_of_its_own(
    council_client, council_script
):
    for _ in range(4):
        ask(council_client)
    orders = set()
    for call in council_script.calls("review"):
        reviewer, shown = call.body["model"], list(drafts_shown(call).values())
        assert sorted(shown) == sorted(f"Opinion of {each}." for each in HIGH if each != reviewer)
        assert "author=" not in call.text
        orders.add(tuple(shown))
    assert len(orders) > len(HIGH)


def test_the_chairman_sees_signed_drafts_the_reviews_and_the_ranking(
    council_client, council_script
):
    ask(council_client)
    (chair,) = council_script.calls("chair")
    for member in HIGH:
        assert f'<council_draft author="{member}">\nOpinion of {member}.' in chair.text
        assert f'<council_review author="{member}"' in chair.text
    assert f"{OPUS} 1.0, {DEEPSEEK} 0.667" in chair.text


def test_a_tier_bills_only_its_own_models_in_any_letter_case(council_client, council_script):
    _, text = ask(council_client, confidence=" QUICK")
    assert (set(council_script.models()), len(council_script.calls())) == (set(QUICK), 7)
    assert "> **Note**" not in text


def test_a_mistyped_tier_is_flagged_above_the_answer(council_client, council_script):
    _, text = ask(council_client, confidence="quik")
    note = "> **Note**: The tier 'quik' is unknown, so high was used; did you mean 'quick'?"
    assert text.split("\n\n")[1] == note


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (error(401), "auth_error"),
        (error(429, headers={"Retry-After": "0"}), "rate_limited"),
        (error(500), "error"),
        (answer("  \n"), "error"),
    ],
)
def test_a_missing_member_is_named_above_the_answer(
    council_client, council_script, failure, status
):
    council_script.on("draft", failure, model=GLM)
    _, text = ask(council_client)
    heading, note, said, *_ = text.split("\n\n")
    assert (heading, said) == ("### Chairman's Synthesis — 3 of 4 models", SYNTHESIS)
    assert note.startswith(f"> **Note**: {GLM} gave no draft ({status}: ")
    block = last_json(text)
    assert (block["status"], block["synthesis_type"], block["peer_review"]) == (
        "partial",
        "full",
        True,
    )
    assert block["failed_models"] == [{"model": GLM, "status": status}]
    assert "*Tier:" not in text
    assert f'author="{GLM}"' not in council_script.calls("chair")[0].text


def test_a_429_and_a_503_are_retried(council_client, council_script):
    council_script.on("draft", error(429, headers={"Retry-After": "0.3"}), by_default, model=GLM)
    council_script.on("chair", error(503), by_default)
    run, _ = ask(council_client)
    refused, retried = (call for call in council_script.calls("draft") if call.body["model"] == GLM)
    assert retried.started - refused.started >= 0.3
    assert (run.result["status"], run.result["notes"]) == ("complete", [])


@pytest.mark.parametrize("review", ["I cannot rank these.", "Response A beats Response B, I feel."])
def test_with_no_valid_ballot_there_was_no_peer_review(council_client, council_script, review):
    council_script.on("review", answer(review))
    _, text = ask(council_client)
    assert first_line(text) == "### Partial synthesis — 4 of 4 models, no peer review"
    assert (last_json(text)["synthesis_type"], last_json(text)["peer_review"]) == ("partial", False)
    assert "Council Rankings" not in text


def test_one_draft_alone_is_stage_one_only(council_client, council_script):
    council_script.on("draft", error(401))
    council_script.on("draft", by_default, model=SOL)
    _, text = ask(council_client)
    assert first_line(text) == "### Partial synthesis — 1 of 4 models, no peer review"
    assert last_json(text)["synthesis_type"] == "stage1_only"


def test_the_best_ranked_member_chairs_when_the_chairman_is_down(council_client, council_script):
    council_script.on("chair", error(503, "overloaded"), model=SOL)
    run, text = ask(council_client)
    assert (run.result["answered_by"], run.result["answer"]) == (OPUS, SYNTHESIS)
    note = text.split("\n\n")[1]
    assert "HTTP 503: overloaded" in note
    assert f"{OPUS} chaired in place of {SOL}." in note


def test_with_no_chairman_at_all_the_best_draft_is_labelled_as_one_model_s(
    council_client, council_script
):
    council_script.on("chair", error(503, "overloaded"))
    council_script.on("review", ballot(lambda draft: 9 if GLM in draft else 5))
    run, text = ask(council_client)
    assert first_line(text) == (
        f"### Single-model response from {GLM} — council incomplete (4/4), chairman unavailable"
    )
    assert run.result["answer"] == f"Opinion of {GLM}."
    block = last_json(text)
    assert (block["status"], block["synthesis_type"], block["peer_review"]) == (
        "partial",
        "single_model_raw",
        False,
    )


def test_with_every_member_down_the_council_fails_and_says_why(council_client, council_script):
    council_script.on(None, error(401, "bad key"))
    run, text = ask(council_client)
    assert (run.status, first_line(text)) == ("failed", "### Council Failed")
    assert (last_json(text)["status"], last_json(text)["synthesis_type"]) == ("failed", "none")
    assert "bad key" in run.error.message
    assert "Council usage: " in text
    assert len(council_script.calls()) == len(HIGH)


def test_on_partial_error_gives_json_and_no_answer_but_keeps_the_paid_work(
    council_client, council_script
):
    council_script.on("draft", error(401), model=GLM)
    run, text = ask(council_client, on_partial="error")
    result = json.loads(text)
    assert (result["error"], result["status"], run.status) == (
        "council_incomplete",
        "partial",
        "failed",
    )
    assert GLM in result["warning"]
    assert run.id in result["hint"]
    assert SYNTHESIS not in text
    assert "Opinion of" not in text
    assert run.steps[0].output == f"Opinion of {SOL}."


def test_a_resumed_council_is_chaired_again_with_the_draft_that_was_missing(
    council_client, council_script
):
    council_script.on("draft", error(401), by_default, model=GLM)
    run, _ = ask(council_client, on_partial="error")
    assert council_client.run("resume_run", run_id=run.id).result["status"] == "complete"
    assert [f"Opinion of {GLM}" in call.text for call in council_script.calls("chair")] == [
        False,
        True,
    ]


def test_on_partial_return_raw_gives_each_draft_under_its_model(council_client, council_script):
    council_script.on("draft", error(401), model=GLM)
    _, text = ask(council_client, on_partial="return_raw")
    assert first_line(text) == "### Raw council responses — 3 of 4 models, no synthesis"
    assert f"#### {OPUS}\n\nOpinion of {OPUS}." in text
    assert SYNTHESIS not in text
    assert last_json(text)["status"] == "partial"


@pytest.mark.parametrize("on_partial", ["error", "return_raw"])
def test_on_partial_leaves_a_complete_council_alone(council_client, council_script, on_partial):
    assert first_line(ask(council_client, on_partial=on_partial)[1]) == "### Chairman's Synthesis"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"query": " "}, "query: is empty"),
        ({"verdict_type": "binry"}, "verdict_type: Input should be 'synthesis', 'binary'"),
        ({"on_partial": "synthesize"}, "did you mean 'synthesise'"),
        ({"on_partial": ["error"]}, "on_partial cannot be"),
    ],
)
def test_bad_input_is_refused_before_any_spend(council_client, council_script, fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        ask(council_client, **fields)
    assert not council_script.calls()


def test_details_come_in_order_before_the_status_block(council_client, council_script):
    _, text = ask(council_client, verdict_type="binary", include_details=True, include_dissent=True)
    assert [line for line in text.splitlines() if line.startswith(("#", "**By"))] == [
        *("### Chairman's Synthesis", "### Verdict", "### Dissent", "### Council Rankings"),
        *("### Cost & Tokens", "**By model:**", "**By stage:**", "### Council Details"),
        *("#### Model Status", "#### Stage 1: Individual Opinions", "#### Stage 2: Peer Review"),
        "### Council Status",
    ]
    assert f"**{SOL}** (Response A = " in text


def test_the_cost_line_tells_reported_cost_from_estimates_and_omits_the_unknown(
    deploy, council_script
):
    members = ["openrouter:acme/a", "openrouter:acme/b"]
    config = {
        "council": {"tiers": {"high": {"members": members, "chairman": "openrouter:acme/c"}}},
        "prices": {"openrouter:acme/c": {"input": 1, "output": 5}},
    }
    client = deploy(config=config).in_process()
    council_script.on(
        "draft", answer("Yes.", cost=0.004, prompt_tokens_details={"cached_tokens": 60})
    )
    council_script.on("review", answer("No ballot.", cost=0.0004, prompt_tokens=4000))
    line = "Council usage: ~8.4k tokens · ~$0.0090 (incl. ~$0.000200 estimated) · 120 cached\n"
    assert line in ask(client)[1]
    council_script.on(None, by_default)
    council_script.on("chair", error(401))
    assert "Council usage: ~480 tokens\n" in ask(client)[1]


def test_a_cap_on_cost_holds_and_is_reported_as_the_cause(deploy, council_script):
    prices = {f"openrouter:{model}": {"input": 1, "output": 10} for model in HIGH}
    run, _ = ask(deploy(config={"prices": prices}).in_process(), max_cost_usd=0.01)
    assert (run.status, run.error.code, council_script.calls()) == ("failed", "budget_exceeded", [])


def test_connections_are_reused_and_no_url_holds_a_key(council_client, council_script):
    sockets, urls = set(), set()

    async def noting(request, seen):
        sockets.add(request.transport.get_extra_info("peername"))
        urls.add(request.path_qs)
        return await by_default(request, seen)

    council_script.on(None, noting)
    for _ in range(5):
        ask(council_client)
    assert len(sockets) < len(council_script.calls()) / 3
    assert urls == {"/openrouter/chat/completions"}


def test_attached_files_reach_the_members(council_client, council_script, tmp_path):
    (file := tmp_path / "schema.sql").write_text("CREATE TABLE orders")
    request = resolve_local_inputs(
        CONSULT_COUNCIL.parse({"query": "Shard it?", "files": [str(file)]})
    )
    ask(council_client, **request.model_dump(exclude_defaults=True))
    assert ["CREATE TABLE orders" in call.text for call in council_script.calls()] == [True] * 9
