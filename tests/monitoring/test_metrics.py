"""What Prometheus is told."""

import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import insert, update

from modelyard.storage.tables import attempts, runs
from modelyard_api.app import create_app
from tests.deploy.tools import ALERTS
from tests.support.deployment import ADMIN_TOKEN, ROOT
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import Hold, answer, error

METRIC = re.compile(r"modelyard_\w+")


def front_end(driver):
    """Gets /metrics from an API that is made of the driver's own front-end."""
    completions = driver.portal.call(driver.frontend.open_chats)
    app = create_app(driver.frontend.context, ADMIN_TOKEN, "127.0.0.1", completions=completions)

    async def get(token):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
            headers = {"Authorization": f"Bearer {token}"}
            return await http.get("http://127.0.0.1/metrics", headers=headers)

    return lambda token=ADMIN_TOKEN: driver.portal.call(get, token)


class Scrape:
    def __init__(self, get_metrics):
        self.text = get_metrics().raise_for_status().text
        self.families = list(text_string_to_metric_families(self.text))

    def samples(self, name, **labels):
        return [
            sample
            for family in self.families
            for sample in family.samples
            if sample.name == f"modelyard_{name}" and labels.items() <= sample.labels.items()
        ]

    def __call__(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    @property
    def counters(self):
        return [family for family in self.families if family.type != "gauge"]


def test_only_an_admin_reads_the_metrics(embedded_client):
    member = embedded_client.call("add_user", name="onlooker").token
    get_metrics = front_end(embedded_client)
    assert [get_metrics(token).status_code for token in ("wrong", member)] == [401, 403]


@pytest.mark.parametrize("cluster", [False, True])
def test_attempts_are_counted_once_and_outlive_their_runs(deploy, provider, cluster):
    deployment = deploy(cluster=cluster, config={"runs": {"retention_days": 1}})
    # Embedded on either database, so that the test can say when to prune.
    driver = deployment.in_process(keys=deployment.keys, MODELYARD_REDIS_URL=None)
    api = front_end(driver)

    def write(statement):
        driver.portal.call(driver.database.write, lambda sql: sql.execute(statement).rowcount)

    provider.always("glm", error(401))
    provider.always("openrouter", answer("fine", cost=0.1))
    made = [driver.ask(model) for model in ("glm", "deepseek", "deepseek")]
    template = made[1].steps[0].attempts[0].model_dump() | {"run_id": made[1].id, "step_id": "x"}
    for ms in (1000, 1001, 400_000):
        slow = {"id": str(ms), "model": "acme:slow:1", "latency_ms": ms, "cost_usd": None}
        write(insert(attempts).values(template | slow))
        Scrape(api)
    made.append(driver.ask())

    before = Scrape(api)
    assert before("attempts_total", provider="glm", outcome="auth_error") == 1
    assert before("attempts_total", provider="openrouter", outcome="ok") == 4
    assert before("cost_usd_total") == pytest.approx(sum(run.cost_usd for run in made))
    assert before("tokens_total", provider="openrouter", direction="output") == 4 * 20
    assert before("unpriced_attempts_total", provider="acme", model="slow:1") == 3
    bucket = "attempt_duration_seconds_bucket"
    bounds = ("0.5", "1.0", "2.5", "320.0", "+Inf")
    assert [before(bucket, provider="acme", le=le) for le in bounds] == [0, 1, 2, 2, 3]
    assert before("attempt_duration_seconds_sum", provider="acme") == 402.001

    driver.ask()  # no scrape sees this one before it is pruned
    write(update(runs).values(created_at=0, finished_at=0))
    driver.portal.call(driver.frontend.core.sweeper.prune)

    assert driver.call("list_runs").runs == []
    after = Scrape(api)
    for name in ("attempts_total", "attempt_duration_seconds_count"):
        assert after(name) == before(name) + 1
    assert after("cost_usd_total") == pytest.approx(before("cost_usd_total") + 0.1)


def test_every_replica_reports_the_clusters_queues_workers_and_breakers(deploy, provider):
    cluster = deploy(
        cluster=True, config={"runs": {"steps_per_user": 3}, "breaker": {"failures": 1}}
    )
    driver, replica = cluster.in_process(), front_end(cluster.in_process())
    provider.always("openrouter", hold := Hold())
    provider.always("glm", error(500))

    run_id = driver.start_plan(*(task(id) for id in "abcde"), task("last", "a"))
    unserved = Scrape(replica)
    assert (unserved("workers"), unserved("runs", status="queued")) == (0, 1)
    assert unserved("steps", provider="none", status="queued") == 3

    cluster.worker("--concurrency", "1", keys=["openrouter", "glm"])
    eventually(lambda: provider.calls and Scrape(replica)("workers"))
    busy = Scrape(replica)
    by_status = {s.labels["status"]: s.value for s in busy.samples("steps", provider="openrouter")}
    assert by_status == {"running": 1, "queued": 2, "ready": 2}
    assert busy("queue_age_seconds", provider="openrouter") > unserved("queue_age_seconds") > 0
    assert (busy("workers"), busy("provider_workers", provider="glm")) == (1, 1)

    hold.release()
    driver.wait(run_id)
    driver.ask("glm")
    idle = Scrape(replica)
    assert (idle("steps"), idle("queue_age_seconds"), idle("runs")) == (0, 0, 0)
    assert idle("breaker_open", breaker="glm:glm-5.1") == 1
    assert idle.text == Scrape(front_end(driver)).text

    served = {sample.name for family in idle.families for sample in family.samples}
    assert set(METRIC.findall(ALERTS.read_text())) <= served
    documented = set(METRIC.findall((ROOT / "docs" / "monitoring.md").read_text()))
    assert documented == {re.sub("_(bucket|count|sum)$", "", name) for name in served}

    cluster.redis.kill()
    blind = Scrape(replica)
    assert (idle("redis_up"), blind("redis_up"), blind.samples("workers")) == (1, 0, [])
    assert blind.counters == idle.counters
