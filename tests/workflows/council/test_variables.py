"""The `LLM_COUNCIL_*` variables that people bring from llm-council."""

import json

import pytest

from modelyard.base.errors import ConfigError
from tests.support.council import FLASH, GLM, OPUS, QUICK, SOL, ask


@pytest.fixture
def with_variables(deploy):
    def make(**variables):
        named = {f"LLM_COUNCIL_{name}": value for name, value in variables.items()}
        return deploy(keys=["openrouter"]).in_process(**named)

    return make


@pytest.mark.parametrize("models", [f"{GLM}, {FLASH},", json.dumps([GLM, FLASH])])
def test_the_members_and_the_chairman_sit_in_every_tier(
    with_variables, council_script, review_repo, models
):
    client = with_variables(MODELS=models, CHAIRMAN=OPUS)
    ask(client)
    client.run("verify", **review_repo.request())
    assert sorted(council_script.models("draft")) == [FLASH, FLASH, GLM, GLM]
    assert council_script.models("chair") == [OPUS, OPUS]


def test_a_tiers_own_members_come_first_and_ollama_means_a_local_model(with_variables, provider):
    client = with_variables(MODELS=f"{SOL},ollama/phi", MODELS_QUICK=GLM)
    tiers = {
        tier: client.call("council_health_check", tier=tier, deep=False).models
        for tier in ("quick", "high")
    }
    assert tiers == {"quick": [GLM], "high": [SOL, "local:phi"]}


def test_the_default_tier_is_used_unless_one_is_named(with_variables, council_script):
    client = with_variables(DEFAULT_TIER="Quick")
    ask(client)
    assert sorted(council_script.models("draft")) == sorted(QUICK)
    assert ask(client, confidence="high")[0].result["tier"] == "high"


def test_a_reviews_settings_are_honoured(with_variables, council_script, review_repo):
    client = with_variables(SCREENING="shadow")
    client.run("verify", **review_repo.request())
    assert council_script.models("screen") == QUICK[:1]


def test_a_setting_with_no_effect_is_named_in_the_result(with_variables, council_script):
    client = with_variables(MODE="debate", TELEMETRY="anonymous", CHAIRMAN_DISABLED="false")
    assert "had no effect: LLM_COUNCIL_MODE." in ask(client)[1]
    assert "LLM_COUNCIL_MODE" in client.call("council_health_check").config_warnings[0]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"MODELS": "gemeni-pro"}, "LLM_COUNCIL_MODELS: .*did you mean 'gemini-pro'"),
        ({"MODELS": '["a/b",'}, "LLM_COUNCIL_MODELS is not valid JSON"),
        ({"COVERAGE_POLICY": "strict"}, "LLM_COUNCIL_COVERAGE_POLICY: .*'clamp'"),
    ],
)
def test_a_bad_value_is_refused_under_its_variables_name(with_variables, variables, message):
    with pytest.raises(ConfigError, match=message):
        with_variables(**variables)
