"""A scripted model that keeps the true bill, whatever its caller does or is told."""

import asyncio
import json
import math
import re
from collections import Counter

from aiohttp import web

from tests.support.provider import completion, delta

RUNG = "openrouter:acme/thinker"
PRICE = {"input": 5, "output": 25}
CONFIG = {
    "prices": {RUNG: PRICE},
    "models": {"thinker": {"chain": [RUNG]}},
    "abilities": {RUNG: {"images": True}},
    "runs": {"lease_s": 2},
    "breaker": {"failures": 1_000_000},
}
ANSWER_TOKENS = 10
FILE_TOKENS = 100_000
# What a request's paid options multiply its price by.
SURCHARGES = {"best_of": 5, "service_tier": 2, "plugins": 20, "web_search_options": 20}

_TICK_S = 0.05
_ORDERS = re.compile(r"\[bill (\{.*?\})]")


def orders(payer="admin", thinks=8000, takes_s=0, usage_after_s=0, reports_usage=True):
    """The text with which a prompt tells the model how to behave, and whose bill it is."""
    return f"[bill {json.dumps(locals())}]"


class BillingModel:
    """It heeds only the limit named `limit_field`, and does not show its reasoning.

    It stops when a stream is closed, but finishes and bills a reply that is not streamed.
    """

    def __init__(self, limit_field="max_tokens"):
        self.bills = Counter()
        self._limit_field = limit_field

    async def __call__(self, request, seen):
        body = seen.body
        asked = json.loads(_ORDERS.findall(seen.text)[-1])
        wanted = asked["thinks"] + ANSWER_TOKENS
        written = min(wanted, body.get(self._limit_field) or wanted)
        read = len(seen.text) // 4 + FILE_TOKENS * ("report.pdf" in json.dumps(body))
        copies = body.get("n", 1)
        factor = math.prod(times for name, times in SURCHARGES.items() if name in body)

        def bill(kind, tokens):
            self.bills[asked["payer"]] += tokens * PRICE[kind] * factor / 1e6

        text, reason = ("An answer.", "stop") if written == wanted else ("", "length")
        whole = completion(text, reason, prompt_tokens=read, completion_tokens=written * copies)
        usage = whole["usage"] if asked["reports_usage"] else whole.pop("usage") and None
        bill("input", read)
        if not body.get("stream"):
            bill("output", written * copies)
            await asyncio.sleep(asked["takes_s"])
            return web.json_response(whole)

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send(chunk):
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        await send(delta("Well."))
        ticks = max(1, round(asked["takes_s"] / _TICK_S))
        for _ in range(ticks):
            bill("output", written * copies / ticks)
            await asyncio.sleep(asked["takes_s"] / ticks)
        await send(delta(text, reason))
        await asyncio.sleep(asked["usage_after_s"])
        if usage:
            await send({"choices": [], "usage": usage})
        return response
