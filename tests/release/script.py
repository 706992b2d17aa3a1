"""The scripted models and the config, which are the same for the capture and for the tests.

Each run has a name, and its texts hold marks: `<<name>>`, or `<<name/part>>`. An answer holds a
mark too, so the marks in a request show which stored texts and earlier outputs reached the model.
"""

import json
import re

from tests.support.codex import codex_config, runs, says
from tests.support.deployment import merged
from tests.support.provider import SPLIT_PLAN, answer, delta, stream

# A call to this model costs a dollar.
DEAR = "openrouter:acme/dear"
CONFIG = {
    "prices": {DEAR: {"input": 0, "output": 1000}},
    "models": {"dear": {"chain": [DEAR], "plan_max_tokens": 1000}},
    # Named here, so that a change to the catalog does not change who checks an old run.
    "verification": {"verifiers": ["requesty:other/checker"]},
    # So that every Codex job can be in flight at once.
    "providers": {"codex": {"max_concurrency": 8}},
    "breaker": {"failures": 1_000_000},
    "retries": {"connection_wait_s": 0.01},
    # No lease lapses, and no worker is forgotten, because the machine is busy.
    "runs": {"lease_s": 600, "absent_after_s": 600},
}

# Words by which the script knows each of Modelyard's own prompts. If one is reworded, add the new
# words and keep the old, which are in the stored calls.
_STAGES = {
    "chair": ["You chair this council"],
    "review": ["<council_draft label="],
    "spec": ["meet these criteria"],
    "quality": ["Is it also well made"],
    "split": ["Split the requirements"],
    "probe": ["Reply with the word: ready"],
    "challenge": ["Argue against shipping"],
}
_MARK = re.compile(r"<<([\w/-]+)>>")
_LABEL = re.compile(r'<council_draft label="(Response \w)">')
_WRITE = re.compile(r"Put (\S+) in (\S+)\.")
_EVIDENCE = "The work is done."
_RUBRIC = dict.fromkeys(["accuracy", "completeness", "clarity", "conciseness", "relevance"], 9)
_REVIEW = {
    "findings": [],
    "overall_correctness": "patch is correct",
    "overall_explanation": "Nothing is wrong.",
    "overall_confidence_score": 0.9,
}
_FINDING = {
    "severity": "high",
    "title": "Empty input",
    "body": "It divides by zero.",
    "file": "app.py",
    "line_start": 1,
    "line_end": 2,
    "confidence": 0.8,
    "recommendation": "Check the length.",
}


def config_for(folder, provider):
    return merged(CONFIG, codex_config(folder, provider))


def marks_in(seen):
    return sorted(set(_MARK.findall(json.dumps(seen.body))))


def run_of(seen):
    """The name of the run that a request is for, which is in its last mark."""
    if stage_of(seen) == "probe":
        return "health"
    marks = _MARK.findall(seen.text)
    return marks[-1].partition("/")[0] if marks else None


def stage_of(seen):
    found = (stage for stage, words in _STAGES.items() if any(w in seen.text for w in words))
    return next(found, "work")


def gist(seen):
    """What a request took from the stored step, without the words that the code puts around it."""
    body, facts = seen.body, {"rung": seen.rung, "stage": stage_of(seen), "marks": marks_in(seen)}
    if seen.provider == "codex":
        return facts | {"has_schema": "format" in body.get("text", {})}
    return facts | {
        "roles": [message["role"] for message in body["messages"]],
        **{name: body.get(name) for name in ("max_tokens", "reasoning", "reasoning_effort")},
    }


def verdict(passed):
    grounds = {"evidence": [_EVIDENCE]} if passed else {"issues": ["It has no bounds check."]}
    return answer(json.dumps({"passed": passed, "confidence": 0.9, "summary": "Read."} | grounds))


def report(*findings, verdict="approved"):
    said = {"verdict": verdict, "confidence": 0.9, "rationale": "Checked."}
    return answer(json.dumps({"findings": findings} | said))


async def respond(request, seen):
    """Every call succeeds, and its reply depends on nothing but the request."""
    reply = _as_codex(seen) if seen.provider == "codex" else _as_a_model(seen)
    return await reply(request, seen)


def _work(seen):
    marks = _MARK.findall(seen.text)
    return f"This answers <<{marks[-1]}/answer>>.\n{_EVIDENCE}" if marks else _EVIDENCE


def _as_codex(seen):
    if stage_of(seen) == "challenge":
        found = {"verdict": "approve", "summary": "Risky.", "findings": [_FINDING]}
        return says(json.dumps(found | {"next_steps": ["Add a test."]}))
    if order := _WRITE.search(seen.task):
        return runs(f"echo {order[1]} > {order[2]}", then=says(_work(seen)))
    return says(_work(seen) if _MARK.search(seen.text) else json.dumps(_REVIEW))


def _as_a_model(seen):
    first = seen.body["messages"][0]
    wants_verdict = '"verdict"' in first["content"][-700:]
    match stage_of(seen):
        case "spec" | "quality":
            return verdict(True)
        case "split":
            return answer(json.dumps({"tasks": SPLIT_PLAN}))
        case "chair":
            return report() if wants_verdict else answer("The council's answer.")
        case "review":
            labels = _LABEL.findall(seen.text)
            ballot = json.dumps({"ranking": labels, "scores": dict.fromkeys(labels, 8)})
            return answer(f"Each is sound.\n```json\n{ballot}\n```")
    if wants_verdict:
        opinion = json.dumps({"verdict": "approved", "rubric_scores": _RUBRIC})
        return answer(f"{_work(seen)}\n{opinion}")
    if seen.body.get("stream"):
        return stream(delta(_work(seen), "stop"))
    if seen.rung == DEAR:
        return answer(_work(seen), completion_tokens=1000)
    asks_for_status = first["role"] == "system" and "STATUS:" in first["content"]
    return answer(_work(seen) + "\n\nSTATUS: DONE | written" * asks_for_status)
