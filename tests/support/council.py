"""Script the provider by stage and by model, as a council would meet it."""

import asyncio
import json
import re
from copy import copy

from modelyard.clients.local_inputs import resolve_local_inputs
from modelyard.operations.registry import VERIFY
from modelyard.render.runs import render_run
from tests.support.codex import Repo
from tests.support.provider import answer

HIGH = SOL, OPUS, DEEPSEEK, GLM = [
    "openai/gpt-5.6-sol",
    "anthropic/claude-opus-5",
    "deepseek/deepseek-v4-pro-0813",
    "z-ai/glm-5.3",
]
BALANCED = LUNA, SONNET, FLASH, GEMINI = [
    "openai/gpt-5.6-luna",
    "anthropic/claude-sonnet-5",
    "deepseek/deepseek-v4-flash",
    "google/gemini-3.7-flash",
]
QUICK = ["google/gemini-3.5-flash-lite", FLASH, "anthropic/claude-haiku-4.5"]
DIMENSIONS = ["accuracy", "completeness", "clarity", "conciseness", "relevance"]
SYNTHESIS = "The council's considered answer."

_LABELLED = re.compile(r'<council_draft label="(Response \w)">\n(.*?)\n</council_draft>', re.S)

APP = "def mean(values):\n    return sum(values) / len(values)\n"


def stage_of(seen):
    if "You chair this council" in seen.text:
        return "chair"
    if "<council_draft label=" in seen.text:
        return "review"
    system = seen.body["messages"][0]["content"]
    return "screen" if system.startswith("Score the work") else "draft"


def drafts_shown(seen):
    return dict(_LABELLED.findall(seen.text))


def scores(value=9, **others):
    return {"rubric_scores": dict.fromkeys(DIMENSIONS, value) | others}


def opinion(verdict="approved", reasons="It is sound.", **rubric):
    return answer(f"{reasons}\n{json.dumps({'verdict': verdict} | scores(**rubric))}")


def finding(severity="critical", description="Divides by zero.", location="app.py:2"):
    return {"severity": severity, "description": description, "location": location}


def report(*findings, verdict="approved", confidence=0.9, rationale="Checked.", **more):
    said = {"verdict": verdict, "confidence": confidence, "rationale": rationale}
    return answer(json.dumps({"findings": findings} | said | more))


def ballot(score=lambda draft: 8):
    """Ranks drafts by their score and then by their text, whatever their labels."""

    async def respond(request, seen):
        drafts = drafts_shown(seen)
        given = {label: score(draft) for label, draft in drafts.items()}
        ranking = sorted(drafts, key=lambda label: (-given[label], drafts[label]))
        critique = "\n\n".join(f"{label} earns {given[label]} on its merits." for label in drafts)
        votes = json.dumps({"ranking": ranking, "scores": given})
        return await answer(f"{critique}\n```json\n{votes}\n```")(request, seen)

    return respond


def after(seconds, respond=None):
    async def respond_late(request, seen):
        await asyncio.sleep(seconds)
        return await (respond or by_default)(request, seen)

    return respond_late


hang = after(60)


async def by_default(request, seen):
    wants_json = '"verdict"' in seen.body["messages"][0]["content"][-700:]
    draft = f"Opinion of {seen.body['model']}."
    respond = {
        "screen": answer(json.dumps(scores())),
        "draft": opinion(reasons=draft) if wants_json else answer(draft),
        "review": ballot(),
        "chair": report() if wants_json else answer(SYNTHESIS),
    }[stage_of(seen)]
    return await respond(request, seen)


class CouncilScript:
    def __init__(self, provider):
        self._provider = provider
        self._rules = []
        provider.always("", self._respond)

    def on(self, stage, *replies, model=""):
        """The last reply is repeated, and a later rule goes first. A stage of None is any."""
        self._rules.insert(0, (stage, model, list(replies)))

    def calls(self, stage=None):
        return [seen for seen in self._provider.calls if stage in (None, stage_of(seen))]

    def models(self, stage=None):
        return [seen.body["model"] for seen in self.calls(stage)]

    async def _respond(self, request, seen):
        for stage, model, replies in self._rules:
            if stage in (None, stage_of(seen)) and model in ("", seen.body["model"]):
                return await (replies.pop(0) if replies[1:] else replies[0])(request, seen)
        return await by_default(request, seen)


def ask(client, query="Should we shard the orders table?", **fields):
    """The run, with its text."""
    run = client.run("consult_council", query=query, **fields)
    return run, render_run(run)


def last_json(text):
    return json.loads(text.rpartition("```json\n")[2].removesuffix("```"))


class Repository(Repo):
    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def write(self, files):
        """A content of None deletes the file."""
        for name, content in files.items():
            file = self.folder / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all", "--force")  # whatever the user's own git ignores
        self.git("commit", "--allow-empty", "--message=change")

    def shallow_clone(self, depth):
        clone = copy(self)
        clone.folder = self.folder.with_name(f"clone-{depth}")
        clone.path = str(clone.folder)
        self.git("clone", f"--depth={depth}", self.folder.as_uri(), clone.path)
        return clone

    def request(self, **fields):
        """A verify request, as a client on this machine would send it."""
        fields = {"snapshot_id": self.head, "repo_path": self.path} | fields
        return resolve_local_inputs(VERIFY.parse(fields)).model_dump(exclude_defaults=True)
