"""What each provider is sent."""

import pytest

from tests.support.deployment import key_of
from tests.support.driver import outcomes
from tests.support.provider import error


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        ("deepseek", {"reasoning": {"effort": "xhigh"}}),
        ("requesty", {"reasoning_effort": "high"}),
        ("gemini-pro", {"reasoning_effort": "high"}),
        ("glm", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ("minimax", {"reasoning_split": True}),
        ("copilot", {"reasoning_effort": "high"}),
    ],
)
def test_effort_is_passed_in_each_providers_own_form_and_nothing_else_is_added(
    embedded_client, provider, model, extra
):
    embedded_client.ask(model, effort="xhigh")
    (call,) = provider.calls
    assert {k: v for k, v in call.body.items() if k not in ("model", "messages")} == {
        "max_tokens": 64_000
    } | extra
    assert call.headers["Authorization"] == f"Bearer {key_of(call.provider)}"


def test_a_model_that_refuses_effort_is_asked_again_without_it(embedded_client, provider):
    provider.on("copilot", error(400, "model gpt-4.1 does not support reasoning effort"))
    assert outcomes(embedded_client.ask("copilot", effort="high")) == ["effort_unsupported", "ok"]
    assert ["reasoning_effort" in call.body for call in provider.calls] == [True, False]
    assert provider.rungs == ["copilot:gpt-4.1"] * 2


@pytest.mark.parametrize(
    ("tool", "fields", "max_tokens"),
    [
        ("consult_gemini_flash", {}, 32_000),
        ("consult_glm", {}, 48_000),
        ("consult_glm", {"effort": "low"}, 32_000),
        ("consult_gemini_pro", {"effort": "low", "max_tokens": 77}, 77),
    ],
)
def test_max_tokens_outranks_effort_which_outranks_the_tools_default(
    embedded_client, provider, tool, fields, max_tokens
):
    embedded_client.run(tool, prompt="hello", **fields)
    assert provider.calls[0].body["max_tokens"] == max_tokens


def test_the_tier_picks_a_model_only_when_none_is_named(embedded_client, provider):
    for fields in (
        {"effort": "low"},
        {},
        {"effort": "xhigh"},
        {"effort": "xhigh", "model": "o4-mini"},
    ):
        embedded_client.run("consult_copilot", prompt="hello", **fields)
    models = [call.body["model"] for call in provider.calls]
    assert models == ["gpt-4.1-mini", "gpt-4.1", "claude-opus-4.6", "o4-mini"]
    assert provider.calls[0].headers["Editor-Version"].startswith("modelyard/")
    assert provider.calls[0].headers["Copilot-Integration-Id"] == "vscode-chat"


def test_context_precedes_the_prompt(embedded_client, provider):
    embedded_client.ask(prompt="What is wrong?", context="x = 1 / 0")
    assert provider.calls[0].text == "x = 1 / 0\n\nWhat is wrong?"


@pytest.mark.parametrize(
    ("tool", "prompt", "role"),
    [
        ("consult_gemini_pro", "write unit tests for the parser", "researcher"),
        ("consult_gemini_flash", "write unit tests for the parser", "doc-writer"),
        ("consult_glm", "write unit tests for the parser", "test-engineer"),
        ("consult_glm", "hello", "code-reviewer"),
        ("consult_openrouter", "hello", "script-writer"),
        ("consult_requesty", "hello", None),
    ],
)
def test_each_tool_gives_its_role(embedded_client, provider, tool, prompt, role):
    run = embedded_client.run(tool, prompt=prompt)
    first = provider.calls[0].body["messages"][0]
    assert run.result["route"]["agent"] == role
    expected = embedded_client.client.context.router.roles[role].prompt if role else prompt
    assert first["content"].startswith(expected)


def test_a_stray_github_token_does_not_switch_copilot_on(deploy, provider):
    run = deploy(keys=()).in_process(GITHUB_TOKEN="ghp_stray").ask("copilot")
    assert "set COPILOT_GITHUB_TOKEN" in run.result["failureReason"]
    assert provider.calls == []


def test_a_new_vendor_needs_only_config(deploy, provider):
    config = {
        "providers": {"acme": {"base_url": f"{provider.url}/acme/v1/", "api_key_env": "ACME_KEY"}},
        "models": {"acme-large": {"chain": ["acme:large-2", "openrouter:acme/large-2"]}},
        "prices": {"acme:large-2": {"input": 1.0, "output": 3.0}},
    }
    run = deploy(config=config).in_process(ACME_KEY=" acme-secret\r\n").ask("acme-large")
    assert (run.result["model"], run.cost_usd) == ("acme:large-2", pytest.approx(160e-6))
    assert provider.calls[0].headers["Authorization"] == "Bearer acme-secret"
