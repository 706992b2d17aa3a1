"""Model ids that callers make up grow nothing without bound, and members see only their own."""

import re

import pytest
import redis

from tests.support.provider import answer, error

MESSAGES = [{"role": "user", "content": "hi"}]
FLASH = "openrouter:deepseek/deepseek-v4-flash"


def attempt_lines(metrics):
    return [line for line in metrics.splitlines() if line.startswith("modelyard_attempt")]


@pytest.mark.parametrize("cluster", [False, True])
def test_made_up_ids_share_one_name_and_are_hidden_from_other_members(deploy, provider, cluster):
    config = {"retries": {"limit": 0}, "providers": {"copilot": {"fallback": []}}}
    deployment = deploy(cluster=cluster, config=config)
    deployment.workers(1 if cluster else 0)
    server = deployment.serve(keys=deployment.keys)
    admin = deployment.http(server)
    author, other = (
        deployment.http(server, admin.post("/v1/users", json=user).json()["token"])
        for user in ({"name": "ann", "monthly_budget_usd": 0}, {"name": "bo"})
    )
    for number, respond in enumerate(
        [error(404), error(503), error(429, headers={"Retry-After": "0.01"})]
    ):
        provider.always(f"copilot:made-up/{number}", respond)
    admin.get("/v1/stats")
    for number in range(160):
        model = f"copilot:made-up/{number % 4}-{number}"
        author.post("/v1/chat/completions", json={"model": model, "messages": MESSAGES})
    assert len(provider.calls) == 160

    stats = admin.get("/v1/stats").json()
    assert sum(each["attempts"] for each in stats["spend"]["by_model"].values()) == 160
    assert max(map(len, [stats["quality"], stats["spend"]["by_model"], stats["health"]])) <= 11
    for path in ("/v1/stats", "/v1/models", "/v1/doctor"):
        assert "made-up" not in other.get(path).text
    metrics = admin.get("/metrics").text
    assert len(set(re.findall(r'made-up/[^"]+', metrics))) <= 10
    assert 'attempts_total{model="other",outcome="ok",provider="copilot"} 30.0' in metrics
    assert attempt_lines(admin.get("/metrics").text) == attempt_lines(metrics)
    for _ in range(3):
        author.post("/v1/chat/completions", json={"model": "copilot:late/1", "messages": MESSAGES})
    admin.get("/v1/stats")
    assert 'outcome="ok",provider="copilot"} 33.0' in admin.get("/metrics").text
    if cluster:
        with redis.Redis.from_url(deployment.redis.url) as client:
            assert len(client.keys("*made-up*")) <= 40


def test_real_models_that_no_chain_names_keep_their_names(deploy, provider):
    deployment = deploy()
    driver, http = deployment.driver(server := deployment.serve()), deployment.http(server)
    driver.ask("openrouter:openai/gpt-4o-mini")
    driver.ask("openrouter:acme/released-today")
    assert 'model="openai/gpt-4o-mini"' in http.get("/metrics").text
    stats = driver.call("router_stats")
    assert "openrouter:acme/released-today" in stats.quality.keys() & stats.spend.by_model.keys()


def test_a_members_statistics_are_of_their_own_calls_and_chats(deployment, client, provider):
    token = client.call("add_user", name="counts-their-own").token
    member = deployment.driver(deployment.server, token)
    provider.on("openrouter", *(answer("yes", cost=usd) for usd in (7.0, 0.25, 0.5)))
    client.ask()
    assert member.call("router_stats").quality == {}
    member.ask()
    body = {"model": "deepseek", "messages": MESSAGES}
    deployment.http(deployment.server, token).post("/v1/chat/completions", json=body)
    quality = member.call("router_stats").quality
    assert {name: (of.overall.total, of.overall.costUsd) for name, of in quality.items()} == {
        FLASH: (2, 0.75)
    }


def test_doctor_does_not_show_a_member_the_admins_repositories(deploy, repo):
    deployment = deploy()
    admin = deployment.driver(server := deployment.serve("--repo", str(repo.path)))
    member = deployment.driver(server, admin.call("add_user", name="ann").token)
    assert str(repo.path) in admin.call("doctor").model_dump_json()
    assert str(repo.path) not in member.call("doctor").model_dump_json()
