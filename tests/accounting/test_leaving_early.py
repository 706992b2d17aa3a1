"""What a provider can have billed is booked, however its call ends."""

import socket

import httpx
import psycopg
import pytest

from tests.accounting.conftest import Member
from tests.support.billing import CONFIG, RUNG, orders
from tests.support.council import after
from tests.support.deployment import merged
from tests.support.driver import task
from tests.support.processes import eventually
from tests.support.provider import answer, completion, delta, error, hang_up, reply, stream

WHOLE_LIMIT_USD = 32_000 * 25 / 1e6
SLOW_RESERVATIONS = """
    CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(3); RETURN NEW; END';
    CREATE TRIGGER slow AFTER INSERT ON reservations FOR EACH ROW EXECUTE FUNCTION pause()
"""


def test_leaving_at_the_last_token_costs_what_the_answer_cost(join, model):
    member = join(1)
    statuses = []
    for _ in range(8):
        with member.stream(orders(member.name, usage_after_s=0.3)) as reply:
            statuses.append(reply.status_code)
            next((line for line in reply.iter_lines() if '"finish_reason": "' in line), None)
    # The fifth gets what is left as its limit.
    assert statuses == [200] * 5 + [402] * 3
    eventually(lambda: member.booked_usd() == pytest.approx(model.bills[member.name]))
    assert 0.95 < model.bills[member.name] <= 1


def test_leaving_a_stream_early_costs_more_than_its_bill_but_not_its_reservation(join, model):
    member = join(10)
    with member.stream(orders(member.name, thinks=30_000, takes_s=60)):
        eventually(lambda: model.bills[member.name] > 0.01)
    assert model.bills[member.name] <= eventually(member.booked_usd) < WHOLE_LIMIT_USD / 2


@pytest.mark.parametrize("budget_usd", [1, None])
def test_cancelling_a_consult_is_no_discount(join, model, provider, budget_usd):
    member = join(budget_usd)
    run_id = member.driver.start("consult", prompt=orders(member.name, takes_s=60), model="thinker")
    eventually(lambda: provider.in_flight)
    member.driver.call("cancel_run", run_id=run_id)
    assert eventually(member.booked_usd) >= model.bills[member.name] > 0.2
    (attempt,) = member.driver.wait(run_id).steps[0].attempts
    assert (attempt.outcome, attempt.estimated) == ("cancelled", True)


def test_a_clients_timeout_is_no_discount(join, model):
    member = join(1)
    body = member.chat_body(orders(member.name, takes_s=60))
    with pytest.raises(httpx.ReadTimeout):
        member.http.post("/v1/chat/completions", json=body, timeout=2)
    assert eventually(member.booked_usd) >= model.bills[member.name] > 0.2


@pytest.mark.parametrize("streams", [True, False])
def test_a_reply_with_no_usage_is_booked_with_its_hidden_reasoning(join, model, streams):
    member = join(1)
    assert member.chat(orders(member.name, reports_usage=False), stream=streams).is_success
    assert member.booked_usd() >= model.bills[member.name] > 0.2


@pytest.mark.parametrize(
    ("failure", "is_booked"),
    [
        (hang_up, True),
        (error(504), True),
        (error(200, "the upstream died", code=502), True),
        (error(503), False),
        (error(400), False),
        (reply(b"<h1>Log in</h1>", headers={"Content-Type": "text/html"}), False),
    ],
    ids=["hang-up", "gateway timeout", "error in mid-answer", "down", "rejected", "web page"],
)
def test_a_failure_is_booked_only_if_the_model_may_have_worked(join, provider, failure, is_booked):
    provider.on("", failure)
    attempt = join().driver.ask("thinker").steps[0].attempts[0]
    assert (attempt.cost_usd > 0, attempt.estimated) == (is_booked, is_booked)
    assert attempt.cost_usd < WHOLE_LIMIT_USD / 2


@pytest.mark.parametrize("failure", [hang_up, error(524)], ids=["hang-up", "gateway timeout"])
def test_a_model_that_is_cut_off_from_us_is_booked_as_if_it_finished(join, provider, failure):
    provider.on("", after(0.6, failure))
    assert join().driver.ask("thinker").steps[0].attempts[0].cost_usd > WHOLE_LIMIT_USD


def test_a_call_that_is_cancelled_before_it_has_a_connection_is_free(deploy):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = {"base_url": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        client = deploy(config=merged(CONFIG, {"providers": {"openrouter": address}})).in_process()
        run_id = client.start("consult", model="thinker", prompt="Are you there?")
        silent.settimeout(20)
        with silent.accept()[0]:  # the TLS handshake is never answered
            client.call("cancel_run", run_id=run_id)
            (attempt,) = eventually(lambda: client.view(run_id).steps[0].attempts)
    assert (attempt.outcome, attempt.cost_usd) == ("cancelled", 0)


def test_a_chat_with_no_limit_is_booked_for_all_the_time_that_it_ran(deploy, model):
    fast = {"providers": {"openrouter": {"max_tokens_per_s": 100_000}}}
    deployment = deploy(config=merged(CONFIG, fast))
    member = Member(deployment, deployment.serve(), None)
    member.chat(orders(member.name, thinks=50_000, takes_s=0.5, reports_usage=False))
    assert eventually(member.booked_usd) >= model.bills[member.name]


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({}, 32_000),
        ({"completion_tokens": 20, "total_tokens": None}, 20),
        ({"completion_tokens": None, "total_tokens": 120}, 20),
        ({"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 15}}, 20),
        ({"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 900}}, 920),
        ({"completion_tokens": 20, "cost": {"total_cost": 0.01}}, 20),
    ],
)
def test_output_tokens_are_read_however_a_vendor_counts_them(join, provider, usage, tokens):
    provider.on("", reply(completion("Yes.") | {"usage": {"prompt_tokens": 100} | usage}))
    assert join().driver.ask("thinker").output_tokens == tokens


def test_a_total_from_the_start_of_a_stream_is_not_taken_for_its_usage(join, provider):
    opening = delta("") | {"usage": {"prompt_tokens": 100, "completion_tokens": 1}}
    provider.on("", stream(opening, delta("Yes."), delta("", "stop")))
    assert join().driver.ask("thinker").output_tokens == 32_000


@pytest.mark.parametrize(
    ("usage", "cost_usd"),
    [
        ({"cost": 0.005, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.1}}, 0.105),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.1}}, 0.1),
        ({"cost": 0.1, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.1}}, 0.1),
        ({"cost": 0, "is_byok": True}, 100 * 5e-6 + 20 * 25e-6),
    ],
    ids=["fee and charge", "no fee", "charge within the cost", "charge not stated"],
)
def test_a_vendors_charge_to_the_users_own_key_is_booked_once(join, provider, usage, cost_usd):
    provider.on("", answer("Hi", **usage))
    assert join().driver.ask("thinker").cost_usd == pytest.approx(cost_usd)


def test_cached_tokens_have_their_own_prices(deploy, provider):
    price = {"input": 10, "output": 50, "cached_input": 1, "cache_write": 12}
    details = {"cached_tokens": 27_000, "cache_write_tokens": 100}
    provider.on("", answer("Hi", prompt_tokens=27_147, prompt_tokens_details=details))
    run = deploy(config={"prices": {RUNG: price}}).in_process().ask(RUNG)
    assert run.cost_usd == pytest.approx((47 * 10 + 27_000 + 100 * 12 + 20 * 50) / 1e6)


def test_the_calls_of_a_killed_worker_are_booked_and_count_against_their_retries(
    deploy, model, provider
):
    cluster = deploy(cluster=True, config=CONFIG)
    worker = cluster.worker()
    member = Member(cluster, cluster.serve(), 1)
    text = orders(member.name, thinks=3990, takes_s=60)
    tasks = [task(n, model="thinker") | {"description": text, "max_tokens": 4000} for n in range(9)]
    run_id = member.driver.start_plan(*tasks)
    eventually(lambda: len(provider.in_flight) == 9)
    worker.kill()
    provider.reset()
    cluster.worker()

    run = member.driver.wait(run_id)
    lost = [each for step in run.steps for each in step.attempts if each.outcome == "lost"]
    assert [each.estimated for each in lost] == [True] * 9
    assert 0.9 < model.bills[member.name] <= member.booked_usd() <= 1
    assert run.cost_usd == pytest.approx(member.booked_usd())


@pytest.mark.parametrize("budget_usd", [100, None])
def test_the_chats_of_a_killed_front_end_are_booked(deploy, model, budget_usd):
    deployment = deploy(config=CONFIG)
    server = deployment.serve()
    member = Member(deployment, server, budget_usd)
    for _ in range(20):
        assert member.chat(orders(member.name, thinks=1000), max_tokens=2000).is_success
    server.kill()
    admin = deployment.driver(deployment.serve())
    eventually(lambda: member.booked_usd(admin) >= model.bills[member.name] > 0.5)
    assert member.booked_usd(admin) < 2


def test_the_estimate_for_a_front_end_that_only_paused_is_taken_back(deploy, model):
    cluster = deploy(cluster=True, config=CONFIG)
    cluster.worker()
    sleeper, other = cluster.serve(keys=["openrouter"]), cluster.driver(cluster.serve())
    member = Member(cluster, sleeper, 10)
    with member.stream(orders(member.name, thinks=100, takes_s=3)) as reply:
        sleeper.freeze()
        eventually(lambda: member.booked_usd(other) >= WHOLE_LIMIT_USD)
        sleeper.thaw()
        assert b"[DONE]" in reply.read()
    eventually(lambda: member.booked_usd(other) == pytest.approx(model.bills[member.name]))
    assert other.call("router_stats").spend.by_user[member.name].attempts == 1


def test_a_call_that_is_cancelled_while_it_reserves_is_not_booked(deploy, provider):
    cluster = deploy(cluster=True, config=CONFIG)
    cluster.worker()
    member = Member(cluster, cluster.serve(), None)
    with psycopg.connect(cluster.env["MODELYARD_DATABASE_URL"], autocommit=True) as sql:
        sql.execute(SLOW_RESERVATIONS)

        def is_reserving():
            sleepers = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            return sql.execute(f"{sleepers} AND datname = current_database()").fetchone()

        run_id = member.driver.start("consult", model="thinker", prompt="Never mind.")
        eventually(is_reserving)
        member.driver.call("cancel_run", run_id=run_id)
        eventually(lambda: not is_reserving())
        eventually(lambda: not sql.execute("SELECT 1 FROM reservations").fetchone(), timeout=5)
    assert (provider.calls, member.booked_usd()) == ([], 0)
