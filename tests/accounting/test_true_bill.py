"""Whatever callers do and whichever process dies, the provider's own bill is the judge.

Each of many members has a bill of their own, so that one's high estimate hides no other's low one.
"""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import aiohttp
import pytest

from tests.support.billing import CONFIG, orders
from tests.support.deployment import merged
from tests.support.processes import eventually

MEMBERS = 40
SPREAD_S = 3
ODD_FIELDS = [
    {},
    {},
    {"max_tokens": 300},
    {"max_completion_tokens": 300},
    {"max_tokens": 100_000, "max_completion_tokens": 1},
    {"n": 3},
    {"best_of": 5},
    {"service_tier": "priority"},
    {"plugins": [{"id": "web"}]},
]
FILE = {"type": "file", "file": {"file_data": "https://example.com/report.pdf"}}


class Caller:
    """A member who makes random calls, and walks away from many of them."""

    def __init__(self, name, token, budget_usd, rng, seen):
        self.name, self.budget_usd = name, budget_usd
        self._headers = {"Authorization": f"Bearer {token}"}
        self._rng, self._seen = rng, seen

    def calls(self, session, chat_url, run_url):
        """The calls are drawn here, so that the order in which they run changes none of them."""
        rng = self._rng
        for _ in range(rng.choice([1, 1, 3, 12])):
            thinks = rng.choice([50, 400, 1500])
            text = orders(
                self.name,
                thinks=thinks,
                takes_s=thinks / 900,
                usage_after_s=rng.choice([0, 0.2]),
                reports_usage=rng.random() > 0.1,
            )
            patience_s = rng.choice([0.3, 1, 30, 30])
            if rng.random() < 0.4:
                call = self._consult(session, run_url, text, patience_s)
            else:
                body = self._chat_body(text)
                call = self._chat(session, chat_url, body, patience_s, rng.random() < 0.5)
            yield self._after(rng.uniform(0, SPREAD_S), call)

    def _chat_body(self, text):
        rng = self._rng
        content = [{"type": "text", "text": text}]
        fields = {"stream": rng.random() < 0.6}
        if self.budget_usd:  # without a budget, a surcharge is outside the listed price
            content += [FILE] * (rng.random() < 0.1)
            fields |= rng.choice(ODD_FIELDS)
        return {"model": "thinker", "messages": [{"role": "user", "content": content}]} | fields

    async def _after(self, delay_s, call):
        await asyncio.sleep(delay_s)
        with suppress(aiohttp.ClientError):  # its server has been killed
            await call

    async def _chat(self, session, url, body, patience_s, leaves_at_last_token):
        url = f"{url}/v1/chat/completions"
        try:
            async with (
                asyncio.timeout(patience_s),
                session.post(url, json=body, headers=self._headers) as reply,
            ):
                self._seen[reply.status] += 1
                async for line in reply.content:
                    if leaves_at_last_token and body["stream"] and b'"finish_reason": "' in line:
                        self._seen["left at the last token"] += 1
                        return
        except TimeoutError:
            self._seen["timed out"] += 1

    async def _consult(self, session, url, text, patience_s):
        asking = f"{url}/v1/consult?wait={patience_s}"
        body = {"prompt": text, "model": "thinker"}
        async with session.post(asking, json=body, headers=self._headers) as reply:
            run = await reply.json()
        if run.get("status") in ("queued", "running"):
            self._seen["cancelled"] += 1
            async with session.post(f"{url}/v1/runs/{run['id']}/cancel", headers=self._headers):
                pass


@pytest.mark.parametrize("seed", [1, 2])
def test_no_bill_passes_its_budget_and_none_is_booked_short(deploy, provider, model, seed):
    rng, seen = random.Random(seed), Counter()
    cluster = deploy(cluster=True, config=merged(CONFIG, {"timeouts": {"attempt_s": 20}}))
    doomed_worker = cluster.worker()
    doomed_server, server = (cluster.serve(keys=["openrouter"]) for _ in range(2))
    admin = cluster.driver(server)
    callers = []
    for number in range(MEMBERS):
        budget_usd = rng.choice([None, 0.04, 0.1, 0.3, 2])
        user = admin.call("add_user", name=f"member{number}", monthly_budget_usd=budget_usd)
        callers.append(Caller(user.name, user.token, budget_usd, rng, seen))

    async def lose_processes():
        await asyncio.sleep(SPREAD_S * 0.8)
        doomed_worker.kill()
        doomed_server.kill()
        await asyncio.to_thread(cluster.worker)

    async def call_at_random():
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector) as session:
            urls = [rng.choice([doomed_server.url, server.url]) for _ in callers]
            calls = [
                *caller.calls(session, url, server.url)
                for caller, url in zip(callers, urls, strict=True)
            ]
            await asyncio.gather(lose_processes(), *calls)

    asyncio.run(call_at_random())
    eventually(lambda: not provider.in_flight)

    def booked_short():
        spent = admin.call("router_stats").spend.by_user
        booked = {name: spending.cost_usd for name, spending in spent.items()}
        return {name for name, usd in model.bills.items() if booked.get(name, 0) < usd - 1e-9}

    with suppress(AssertionError, TimeoutError):
        eventually(lambda: not booked_short(), interval=0.3)
    assert booked_short() == set()
    used = [model.bills[each.name] / each.budget_usd for each in callers if each.budget_usd]
    assert 0.7 < max(used) <= 1

    reached = {200, 400, 402, "timed out", "cancelled", "left at the last token"}
    assert reached <= seen.keys()
    assert 'outcome="lost"' in cluster.http(server).get("/metrics").text
