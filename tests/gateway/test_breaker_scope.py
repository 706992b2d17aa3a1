"""A breaker opens only for what affects everybody, and no more widely than that."""

import json

import pytest

from tests.support.driver import outcomes
from tests.support.processes import eventually
from tests.support.provider import Hold, error, hang_up

PRO = "gemini:gemini-3.1-pro-preview"
DAILY_QUOTA = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
AT_ONCE = {"retries": {"limit": 0}}


def answered_by(run):
    return run.result["model"].partition(":")[0]


@pytest.mark.parametrize(
    "respond",
    [
        error(402, "Use fewer max_tokens. You requested up to 128000, but can only afford 900."),
        error(404, "models/insufficient_quota is not found"),
        error(400, "Unknown name insufficient_quota: cannot find field."),
    ],
)
def test_what_one_request_causes_opens_no_breaker(embedded_client, provider, respond):
    provider.always("gemini", respond, task="insufficient_quota")
    for _ in range(4):
        embedded_client.ask("gemini-pro", "Explain insufficient_quota.")
    assert answered_by(embedded_client.ask("gemini-pro")) == "gemini"


@pytest.mark.parametrize(
    "respond", [error(403), error(503), error(429, details=[DAILY_QUOTA]), error(429), hang_up]
)
def test_one_models_trouble_leaves_the_providers_other_models_alone(deploy, provider, respond):
    driver = deploy(config={"retries": {"limit": 0, "default_wait_s": 0}}).in_process()
    provider.always(PRO, respond)
    for _ in range(5):
        assert answered_by(driver.ask("gemini-pro")) == "requesty"
    assert provider.rungs.count(PRO) == 3
    assert answered_by(driver.ask("gemini-flash")) == "gemini"


def test_a_local_model_that_cannot_load_leaves_the_others_alone(deploy, provider):
    provider.serve_local("huge", "small")
    provider.always("local:huge", error(500, "model requires more system memory"))
    driver = deploy().in_process()
    for _ in range(5):
        driver.ask("local:huge")
    assert provider.rungs.count("local:huge") == 3
    assert driver.ask("local:small").result["model"] == "local:small"


@pytest.mark.parametrize("respond", [error(400, "Your credit balance is too low."), error(401)])
def test_an_empty_account_or_a_bad_key_is_passed_over_for_every_model(
    embedded_client, provider, respond
):
    provider.always("openrouter", respond)
    for model in ("deepseek", "qwen", "deepseek-coder") * 2:
        assert answered_by(embedded_client.ask(model)) == "requesty"
    assert sum(call.provider == "openrouter" for call in provider.calls) == 3
    listed = {each.id: each.owned_by for each in embedded_client.call("list_available_models").data}
    assert listed["qwen"] == "requesty"


def test_breaker_per_model_keeps_a_refused_key_to_its_model(deploy, provider):
    driver = deploy(config={"providers": {"gemini": {"breaker_per_model": True}}}).in_process()
    provider.always(PRO, error(401))
    for _ in range(4):
        driver.ask("gemini-pro")
    assert answered_by(driver.ask("gemini-flash")) == "gemini"


def test_the_cause_behind_provider_returned_error_is_shown(embedded_client, provider):
    raw = json.dumps({"error": {"message": "supports at most 1 image"}})
    metadata = {"raw": raw, "provider_name": "Acme"}
    provider.on("openrouter", error(400, "Provider returned error", metadata=metadata))
    assert "Acme: supports at most 1 image" in embedded_client.ask().steps[0].attempts[0].error


@pytest.fixture
def team(deploy):
    """Makes a server, and gives its admin and three members."""

    def make(config=AT_ONCE, **options):
        deployment = deploy(config=config, **options)
        deployment.workers(2 if deployment.is_cluster else 0)
        admin = deployment.driver(server := deployment.serve())
        tokens = [admin.call("add_user", name=name).token for name in ("ann", "bo", "cy")]
        return admin, *(deployment.driver(server, token) for token in tokens)

    return make


@pytest.mark.parametrize("cluster", [False, True])
def test_failures_shut_a_model_for_their_caller_and_for_all_once_another_meets_them(
    team, provider, cluster
):
    admin, ann, bo, cy = team(AT_ONCE | {"timeouts": {"attempt_s": 2}}, cluster=cluster)
    provider.on(PRO, error(500), Hold(), error(403))
    for _ in range(4):
        assert answered_by(ann.ask("gemini-pro")) == "requesty"
    assert provider.rungs.count(PRO) == 3
    assert ann.call("router_stats").health[PRO].state == "open"
    assert bo.call("router_stats").health[PRO].model_dump()["state"] == "closed"
    assert admin.call("router_stats").health[PRO].openFor == ["ann"]
    assert answered_by(bo.ask("gemini-pro")) == "gemini"

    provider.reset()
    provider.always(PRO, error(500))
    for member in (bo, bo, cy, admin, bo, cy):
        assert answered_by(member.ask("gemini-pro")) == "requesty"
    assert provider.rungs.count(PRO) == 3


def test_one_persons_failing_probe_does_not_shut_a_model_again_for_all(team, provider):
    admin, ann, bo, _ = team(AT_ONCE | {"breaker": {"open_s": 2}})
    provider.on(PRO, *[error(500)] * 4)
    for member in (ann, bo, bo):
        member.ask("gemini-pro")
    eventually(lambda: admin.call("router_stats").health[PRO].state == "half-open")
    assert outcomes(ann.ask("gemini-pro")) == ["unavailable", "ok"]
    assert answered_by(bo.ask("gemini-pro")) == "gemini"


def test_a_429s_wait_is_its_callers_own_until_another_gets_one(team, provider):
    _, ann, bo, cy = team()
    limited = error(429, headers={"Retry-After": "25"})
    provider.on(PRO, limited)
    ann.ask("gemini-pro")
    run = bo.wait(bo.start("consult", model="gemini-pro", prompt="hello"), timeout=10)
    assert outcomes(run) == ["ok"]
    assert answered_by(run) == "gemini"

    provider.on(PRO, limited)
    bo.ask("gemini-pro")
    cy.wait(cy.start("consult", model="gemini-pro", prompt="hello"), timeout=2)
    assert provider.rungs.count(PRO) == 3


def test_a_bad_key_on_one_persons_worker_shuts_nothing_for_the_team(deploy, provider):
    cluster = deploy(cluster=True)
    admin = cluster.driver(server := cluster.serve())
    ann = cluster.driver(server, admin.call("add_user", name="ann").token)
    cluster.worker("--owner", "ann")
    provider.on("gemini", *[error(401)] * 3)
    for _ in range(3):
        assert outcomes(ann.ask("gemini-pro"))[0] == "auth_error"
    cluster.worker()
    assert answered_by(admin.ask("gemini-pro")) == "gemini"


@pytest.mark.parametrize(
    ("model", "message"),
    [("quota", "There is no model quota."), ("mini", "You have hit your usage limit for Mini.")],
)
def test_one_of_a_clis_models_does_not_shut_the_cli(laptop, provider, model, message):
    provider.always(f"codex:{model}", error(400, message))
    for _ in range(3):
        laptop.ask(f"codex:{model}")
    provider.reset()
    laptop.ask("codex:")
    assert provider.calls[0].provider == "codex"
