"""The council beside llm-council-core: python -m benchmarks.council [NAME ...]

Each product's MCP server is called over stdio by one client, with one scripted provider behind it.
"""

import asyncio
import json
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from string import ascii_uppercase

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from benchmarks import council_peer
from benchmarks.harness import Bench, run_chosen
from tests.support.council import APP, GLM, HIGH, SONNET, Repository
from tests.support.deployment import MODELYARD, Deployment
from tests.support.provider import answer, error

PEER, OURS = PRODUCTS = ("llm-council-core", "Modelyard")
CHAIRMAN = SONNET
QUESTION = "Should we shard the orders table by customer now?"
DRAFT = "[draft] ".ljust(2000, "d")
SYNTHESIS = "The synthesis."
APPROVAL = {"verdict": "approved", "confidence": 0.95, "rationale": "Sound.", "findings": []}


def reply_to(seen, approving):
    """The stage is told from the replies that a prompt quotes, so it is the same for both."""
    prompt = text_of(seen)
    if seen.body["model"] == CHAIRMAN or "[review]" in prompt:
        return json.dumps(APPROVAL) if approving else SYNTHESIS
    if not (drafts := prompt.count("[draft]")):
        return DRAFT
    labels = [f"Response {letter}" for letter in ascii_uppercase[:drafts]]
    ballot = json.dumps({"ranking": labels, "scores": dict.fromkeys(labels, 9)})
    return "[review] " + f"\n```json\n{ballot}\n```".rjust(1200 - len("[review] "), "r")


def text_of(seen):
    contents = (message["content"] for message in seen.body["messages"])
    parts = (
        [each] if isinstance(each, str) else [part["text"] for part in each] for each in contents
    )
    return "".join(text for each in parts for text in each)


def script(provider, seconds=lambda model: 0, down=(), approving=False):
    async def respond(request, seen):
        model = seen.body["model"]
        await asyncio.sleep(seconds(model))
        reply = error(503) if model in down else answer(reply_to(seen, approving))
        return await reply(request, seen)

    provider.reset()
    provider.always("", respond)


@dataclass
class Side:
    bench: Bench
    product: str
    client: Client
    repo: Repository

    def script(self, **behaviour):
        script(self.bench.provider, **behaviour)

    @property
    def calls(self):
        return self.bench.provider.calls

    def report(self, name, value, unit="", **target):
        """Only Modelyard is held to the targets."""
        held_to = target if self.product == OURS else {}
        self.bench.report(f"{self.product}: {name}", value, unit, **held_to)

    async def call(self, tool, **arguments):
        return (await self.client.call_tool(tool, arguments)).content[0].text

    async def consult(self, **more):
        return await self.call("consult_council", query=QUESTION, **more)

    async def seconds_for(self, councils):
        started = time.perf_counter()
        texts = await asyncio.gather(*(self.consult() for _ in range(councils)))
        assert all(SYNTHESIS in text for text in texts)
        return time.perf_counter() - started

    async def passes(self, **more):
        # The peer reads the repository that it was started in.
        where = {"repo_path": self.repo.path} if self.product == OURS else {}
        text = await self.call("verify", snapshot_id=self.repo.head, **where, **more)
        return re.search(r"Verification Result: \W*(\w+)", text)[1] == "PASS"


@asynccontextmanager
async def side_of(bench, product):
    panel = {"members": HIGH, "chairman": CHAIRMAN}
    config = {"council": {"tiers": {"high": panel, "balanced": panel}}}
    with (
        tempfile.TemporaryDirectory() as name,
        Deployment(Path(name), bench.provider, config=config, keys=["openrouter"]) as deployment,
    ):
        repo = Repository(deployment.folder / "repo")
        server = (
            StdioServerParameters(command=MODELYARD, args=["mcp"], env=deployment.environment())
            if product == OURS
            else council_peer.server(deployment.folder, bench.provider, panel, repo.folder)
        )
        async with Client(stdio_client(server, errlog=subprocess.DEVNULL), mode="legacy") as client:
            side = Side(bench, product, client, repo)
            side.script()
            for _ in range(3):
                await side.seconds_for(1)
            assert len(side.calls) == 3 * 9, "this is not the scripted council"
            side.script()
            yield side


def side_by_side(measure):
    async def measure_one(bench, product):
        async with side_of(bench, product) as side:
            await measure(side)

    @wraps(measure)
    def measure_both(bench):
        council_peer.install()
        for product in PRODUCTS:
            asyncio.run(measure_one(bench, product))

    return measure_both


@side_by_side
async def straggler(side):
    side.script(seconds=lambda model: 20 if model == GLM else 0.2)
    side.report("one member takes 20 s a call", await side.seconds_for(1), "s", at_most=21)
    heard = text_of(side.calls[-1])
    side.report("drafts that reach the chairman", heard.count("[draft]"), at_least=4)
    side.report("ballots that reach the chairman", heard.count("[review]"), at_least=4)


@side_by_side
async def prompts(side):
    await side.consult()
    chars = sum(len(text_of(seen)) for seen in side.calls)
    side.report(f"prompt characters, for a question of {len(QUESTION)}", chars, at_most=42_000)


@side_by_side
async def overhead(side):
    times = [await side.seconds_for(1) for _ in range(30)]
    side.report(
        "a council with instant replies", statistics.median(times) * 1000, "ms", at_most=100
    )
    times = [await side.seconds_for(20) for _ in range(3)]
    side.report("20 such councils at once", statistics.median(times), "s", at_most=2)


@side_by_side
async def chairman_down(side):
    side.script(down=[CHAIRMAN])
    text = await side.consult()
    complete, answered = '"status": "complete"' in text, SYNTHESIS in text
    side.report(
        "503: an error shown as complete (1 = yes)", int(complete and not answered), at_most=0
    )
    side.report(
        "503: another model chairs, and it says so",
        int(answered and "chaired in" in text),
        at_least=1,
    )


@side_by_side
async def cancel(side):
    """Each is cancelled in its own way: the peer has no handle on a council but the request."""
    side.script(seconds=lambda model: 3)
    asking = asyncio.create_task(side.consult())
    await asyncio.sleep(1)
    cancelled_at = time.monotonic()
    if side.product == OURS:
        (run,) = json.loads(await side.call("list_runs", limit=1))["runs"]
        await side.call("cancel_run", run_id=run["id"])
    else:
        asking.cancel()
    with suppress(asyncio.CancelledError):
        await asking
    await asyncio.sleep(10)
    last_s = max(seen.ended for seen in side.calls) - cancelled_at
    side.report("from a cancel to the last call's end", last_s, "s", at_most=2)
    paid_for = sum(not seen.aborted for seen in side.calls)
    side.report("calls that ran to their end after it", paid_for, at_most=0)


@side_by_side
async def false_passes(side):
    side.repo.commit({"app.py": APP})
    side.script(approving=True)
    assert await side.passes(target_paths=["app.py"]), "even sound work does not pass"
    side.report(
        "passes with no files (1 = yes)", int(await side.passes(target_paths=[])), at_most=0
    )
    side.repo.commit({"src/app.py": APP, "src/big.py": APP * 1000})
    side.report(
        "passes with a file too long to read",
        int(await side.passes(target_paths=["src"])),
        at_most=0,
    )
    side.script(approving=True, down=HIGH)
    passed = await side.passes(target_paths=["app.py"])
    side.report("passes with every member down", int(passed), at_most=0)


if __name__ == "__main__":
    run_chosen([straggler, prompts, overhead, chairman_down, cancel, false_passes])
