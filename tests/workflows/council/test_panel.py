"""Who sits, and the health check that says so."""

import pytest

from modelyard.base.errors import ConfigError, InvalidRequest
from modelyard.catalog.load import build_catalog
from modelyard.routing.router import RoutingConditions
from modelyard.workflows.council.panel import PanelSelector
from tests.support.council import FLASH, GLM, HIGH, QUICK, SOL, ask
from tests.support.deployment import key_of
from tests.support.provider import answer, error


def test_a_member_falls_back_to_the_same_model_and_never_to_another(
    deploy, provider, council_script
):
    tier = {"members": [FLASH, "glm", "qwen"], "chairman": "qwen"}
    client = deploy(config={"council": {"tiers": {"high": tier}}}).in_process()
    for model in (FLASH, "glm-5.1", "z-ai/glm-5.1", "zai/GLM-5.1"):
        council_script.on(None, error(401), model=model)
    run, _ = ask(client)
    assert run.steps[0].model == "requesty:fireworks/deepseek-v4-flash"
    assert run.result["failed_models"] == [{"model": "glm", "status": "auth_error"}]
    assert not any("minimax" in rung.lower() for rung in provider.rungs)


def test_without_openrouter_the_tier_is_filled_with_distinct_models_and_says_so(
    deploy, council_script
):
    client = deploy(keys=["gemini", "glm"]).in_process()
    run, text = ask(client)
    assert len(set(council_script.models("draft"))) == run.result["models_requested"] == 3
    assert (
        "filled with gemini-pro, glm, gemini-flash, chaired by gemini-pro" in text.split("\n\n")[1]
    )
    health = client.call("council_health_check")
    assert (health.ready, health.configured_council_models) == (True, HIGH)
    assert health.config_warnings == run.result["notes"]


def test_local_only_sends_nothing_to_a_hosted_provider(
    deploy, provider, council_script, review_repo
):
    provider.serve_local("phi", "nomic-embed", "llama")
    client = deploy(config={"council": {"screening": "shadow"}}).in_process()
    council_script.on("chair", error(401), model="phi")
    assert ask(client, local_only=True)[0].result["answered_by"] == "local:llama"
    assert client.run("verify", **review_repo.request(local_only=True)).result["verdict"] == "pass"
    assert set(provider.rungs) == {"local:phi", "local:llama"}


def test_local_only_with_no_local_model_is_refused(council_client, council_script):
    with pytest.raises(InvalidRequest, match="start a local server"):
        ask(council_client, local_only=True)


def test_a_local_member_that_is_down_is_reported_and_not_replaced(deploy, provider, council_script):
    tier = {"members": ["local:phi", "local:llama"], "chairman": "local:phi"}
    run, text = ask(deploy(config={"council": {"tiers": {"high": tier}}}).in_process())
    assert (run.result["status"], provider.calls) == ("failed", [])
    assert "no local server was found" in text


@pytest.mark.parametrize(
    ("council", "cause"),
    [
        ({"members": ["qwen"]}, "unknown key 'members'"),
        ({"tiers": {"high": {"chairman": "qwn"}}}, "tiers.high.chairman: unknown model 'qwn'"),
        ({"tiers": {"high": {"members": ["qwen", "qwen"]}}}, "names a model twice"),
        ({"tiers": {"hihg": {}}}, "hihg"),
        ({"coverage_ack_reasons": ["too_large"]}, "coverage_ack_reasons"),
    ],
)
def test_bad_config_fails_loudly(council, cause):
    with pytest.raises(ConfigError, match=cause):
        build_catalog({"council": council})


def test_a_deep_check_probes_the_requested_tier_s_chairman_and_members(
    council_client, council_script
):
    council_script.on(None, answer(None, "length"), model=QUICK[0])
    health = council_client.call("council_health_check", tier="Quick")
    assert (health.ready, health.ready_scope, health.message) == (True, "chairman_probed", "Ready.")
    assert (health.chairman_connectivity.model, health.models) == (QUICK[2], QUICK)
    assert sorted(council_script.models()[1:]) == sorted(QUICK)
    assert (health.key_source, health.estimated_duration["high"]) == ("environment", "up to 180 s")
    shown = health.model_dump_json()
    assert key_of("openrouter")[-8:] not in shown
    assert "configured_council_models" not in shown


def test_a_shallow_check_pings_the_cheapest_model_and_says_that_it_did_no_more(
    deploy, council_script
):
    client = deploy(
        config={"prices": {f"openrouter:{GLM}": {"input": 0, "output": 0}}}
    ).in_process()
    health = client.call("council_health_check", deep=False)
    assert (health.ready, health.ready_scope, council_script.models()) == (
        True,
        "connectivity_only",
        [GLM],
    )
    assert "chairman_connectivity" not in health.model_dump()


def test_a_dead_chairman_is_not_ready_and_a_retired_member_is_named(council_client, council_script):
    council_script.on(None, error(503), model=SOL)
    council_script.on(None, error(400, f"{GLM} is not a valid model ID"), model=GLM)
    health = council_client.call("council_health_check")
    assert (health.ready, health.ready_scope) == (False, "chairman_probed")
    assert (health.chairman_connectivity.status, health.retired_models) == ("error", [GLM])


def test_after_a_failed_ping_nothing_more_is_probed(council_client, council_script):
    council_script.on(None, error(401))
    health = council_client.call("council_health_check")
    assert (health.ready, health.ready_scope, len(council_script.calls())) == (
        False,
        "connectivity_only",
        1,
    )
    assert health.api_connectivity.status == "auth_error"


def test_with_no_key_the_check_is_not_ready_and_a_council_says_which_to_set(deploy, council_script):
    client = deploy(keys=[]).in_process()
    health = client.call("council_health_check")
    assert (health.ready, health.api_key_configured, health.key_source) == (False, False, "none")
    assert "OPENROUTER_API_KEY" in health.message
    assert "OPENROUTER_API_KEY" in ask(client)[0].error.message


def test_a_cli_s_short_name_for_a_model_keeps_that_model_s_other_providers():
    tier = {"members": ["gemini-pro", "codex:", "gemini:gemini-pro"], "chairman": "codex:"}
    catalog = build_catalog({"council": {"tiers": {"high": tier}}})
    panel = PanelSelector(catalog, RoutingConditions(providers=("codex", "gemini"))).panel("high")
    assert [[rung.provider for rung in member.chain] for member in panel.members[:2]] == [
        ["gemini-cli", "gemini", "requesty"],
        ["codex"],
    ]
    assert (len(panel.members), len(panel.notes)) == (2, 1)
