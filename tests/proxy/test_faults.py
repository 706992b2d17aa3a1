"""What one chat's bad luck, or bad manners, must not cost the budget or the other callers."""

import asyncio
import json
from contextlib import suppress

import pytest
from sqlalchemy import select

from modelyard.accounting.reservations import reserved_by
from modelyard.base.errors import BudgetExceeded, InvalidRequest, Unavailable
from modelyard.domain.callers import Caller
from modelyard.proxy.errors import CompletionFailed
from modelyard.proxy.request import parse_chat_request
from modelyard.storage.tables import attempts
from tests.proxy.test_protocol import FALLBACK, FLASH, HELLO
from tests.proxy.test_team import PRICES, spent
from tests.support.deployment import key_of
from tests.support.provider import Hold, answer, delta, error, reply, stream

CAPPED = Caller("capped", False, 10.0)
# Tests wait this out, but it must also be enough for a prompt reply on a loaded machine.
SHORT_ATTEMPTS = {"attempt_s": 4}


class FrontEnd:
    """Chats in this process, for a user whose budget covers ten calls."""

    def __init__(self, driver):
        self.driver, self.call = driver, driver.portal.call
        self.database, self.usage = driver.database, driver.frontend.usage
        self.completions = self.call(driver.frontend.open_chats)
        driver.call("add_user", name=CAPPED.name, monthly_budget_usd=CAPPED.monthly_budget_usd)

    async def ask(self, sink=None, **fields):
        body = {"model": "deepseek", "messages": HELLO, "max_tokens": 1000, "stream": bool(sink)}
        request = parse_chat_request(json.dumps(body | fields).encode())
        call, _ = await self.completions.route(CAPPED, request)
        async with asyncio.timeout(15):
            return await self.completions.complete(CAPPED, request, call, sink)

    def chat(self, sink=None, **fields):
        return self.call(lambda: self.ask(sink, **fields))

    def read(self, work):
        self.call(self.usage.flush)
        return self.call(self.database.read, work)


@pytest.fixture
def front_end(deploy):
    return lambda **config: FrontEnd(deploy(config=PRICES | config).in_process())


@pytest.mark.parametrize("model", ["openrouter:a/b\0", "openrouter:a/" + "b" * 3000], ids=len)
def test_a_model_name_that_sql_could_not_hold_is_refused(model):
    with pytest.raises(InvalidRequest, match="printable characters"):
        parse_chat_request(json.dumps({"model": model, "messages": HELLO}).encode())


@pytest.mark.parametrize(
    "limits", [{"max_tokens": 50_000, "max_completion_tokens": 1}, {"max_tokens": 0}], ids=str
)
def test_a_provider_is_sent_one_limit_which_the_budget_covers(front_end, provider, limits):
    front_end().chat(**limits)
    assert 9990 < provider.calls[0].body["max_tokens"] <= 10_000
    assert "max_completion_tokens" not in provider.calls[0].body


def test_a_call_that_crashes_is_stored_and_holds_none_of_the_budget(front_end):
    async def crash(rung, events):
        raise RuntimeError

    chats = front_end()
    with pytest.raises(RuntimeError):
        chats.chat(crash)
    chats.call(chats.usage.flush)
    assert chats.read(lambda sql: reserved_by(sql, CAPPED.name)) == 0
    assert spent(chats.driver, CAPPED.name).attempts == 1


def test_a_batch_whose_commit_went_unconfirmed_is_stored_once(front_end, provider, monkeypatch):
    chats = front_end()
    write = chats.database.write

    async def unconfirmed(*arguments):
        await write(*arguments)
        raise Unavailable("the connection broke")

    chats.chat()
    with monkeypatch.context() as patch, suppress(Unavailable):
        patch.setattr(chats.database, "write", unconfirmed)
        chats.call(chats.usage.flush)
    chats.chat()
    assert spent(chats.driver, CAPPED.name).attempts == 2


def test_a_caller_who_leaves_during_a_flush_does_not_let_the_next_overtake_it(
    front_end, provider, monkeypatch
):
    chats = front_end()
    database, usage = chats.database, chats.usage
    write, reserve, order = database.write, usage.reserve, []
    has_stalled, next_has_come = asyncio.Event(), asyncio.Event()

    async def stalled_write(work, priority="interactive"):
        if priority != "interactive":
            return await write(work, priority)
        order.append("begun")
        has_stalled.set()
        await next_has_come.wait()
        for _ in range(20):  # turns of the loop, in which the next would begin if it could
            await asyncio.sleep(0)
        result = await write(work, priority)
        order.append("ended")
        return result

    async def announced_reserve(*arguments):
        next_has_come.set()
        return await reserve(*arguments)

    async def spend_it_all_twice():
        await chats.ask(max_tokens=9000)
        monkeypatch.setattr(database, "write", stalled_write)
        leaving = asyncio.create_task(chats.ask(max_tokens=9000))
        await has_stalled.wait()
        leaving.cancel()
        monkeypatch.setattr(usage, "reserve", announced_reserve)
        await chats.ask(max_tokens=9000)

    provider.always("", answer("Hi", completion_tokens=9000))
    with pytest.raises(BudgetExceeded):
        chats.call(spend_it_all_twice)
    assert (order[:4], len(provider.calls)) == (["begun", "ended"] * 2, 1)


def test_calls_that_a_budget_refuses_use_none_of_the_teams_rate_limit(front_end):
    chats = front_end(
        providers={"openrouter": {"requests_per_minute": 2}}, timeouts={"attempt_s": 5}
    )
    for _ in range(3):
        with pytest.raises(BudgetExceeded):
            chats.chat(n=50)
    assert chats.chat().rung == FLASH


def test_a_client_that_stops_reading_is_no_strike_against_the_provider(front_end, provider):
    chats = front_end(timeouts=SHORT_ATTEMPTS)
    provider.on("", stream(delta("Hi", "stop")))
    with pytest.raises(CompletionFailed, match="did not read"):
        chats.chat(lambda rung, events: asyncio.Event().wait())
    assert chats.driver.call("router_stats").health == {}


def test_a_rung_has_its_own_time_limit_however_long_the_last_one_took(front_end, provider):
    chats = front_end(timeouts=SHORT_ATTEMPTS)
    provider.on("openrouter", Hold())
    # The gateway sits out a wait of up to a second itself, without the limit that is tested here.
    provider.on("requesty", error(429, headers={"Retry-After": "1.5"}))
    assert (chats.chat().rung, provider.rungs) == (FALLBACK, [FLASH, FALLBACK, FALLBACK])


@pytest.mark.parametrize(
    "part",
    [{"reasoning": "x" * 4000}, {"tool_calls": [{"function": {"arguments": "x" * 4000}}]}],
    ids=["thoughts", "tool call"],
)
def test_a_stream_that_breaks_off_is_charged_for_more_than_its_text(front_end, provider, part):
    chats = front_end()
    provider.on("", stream({"choices": [{"delta": part}]}))
    with pytest.raises(CompletionFailed):
        chats.chat(lambda rung, events: asyncio.sleep(0))
    assert spent(chats.driver, CAPPED.name).output_tokens == 1000


def test_a_whole_reply_that_cannot_be_made_a_stream_falls_back(front_end, provider):
    provider.on("", reply({"choices": [{"message": {"tool_calls": ["weather"]}}]}))
    assert front_end().chat(lambda rung, events: asyncio.sleep(0)).rung == FALLBACK


def test_a_providers_error_is_not_stored_since_it_may_quote_the_prompt(front_end, provider):
    chats = front_end()
    provider.on("", error(400, "cannot parse 'my secret plan'"))
    chats.chat()
    rows = chats.read(lambda sql: sql.execute(select(attempts)).all())
    assert (len(rows), "secret plan" in str(rows)) == (2, False)


def test_a_chat_comes_back_from_a_worker_that_fails_or_is_gone(deploy, provider, monkeypatch):
    cluster = deploy(cluster=True, config=PRICES | {"runs": {"absent_after_s": 3}})
    worker = cluster.worker(keys=["openrouter"])
    monkeypatch.setenv("REQUESTY_API_KEY", key_of("requesty"))
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    chats = FrontEnd(cluster.in_process())
    provider.on("openrouter", error(500))
    assert (chats.chat().rung, provider.rungs) == (FALLBACK, [FLASH, FALLBACK])
    assert spent(chats.driver, CAPPED.name).attempts == 2

    worker.kill()
    assert chats.chat().rung == FALLBACK
    assert [run.status for run in chats.driver.call("list_runs").runs] == ["cancelled", "failed"]
