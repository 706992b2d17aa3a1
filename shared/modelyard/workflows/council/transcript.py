"""A council's transcript: its stored input, steps and result, arranged by stage.

Nothing is worked out anew here, so that the hash which was stored with a result holds for as long
as those rows are untouched.
"""

import hashlib
import json
from collections.abc import Sequence

from modelyard.base.validation import Json
from modelyard.domain.runs import UNSETTLED, SettledStep
from modelyard.workflows.council.responses import stage_of
from modelyard.workflows.council.usage import STAGE_NAMES

HASH = "integrity_hash"


def stages_of(
    stored_input: Json, steps: Sequence[SettledStep], result: Json | None
) -> dict[str, Json]:
    stages: dict[str, Json] = {
        "request": {key: value for key, value in stored_input.items() if key != "evidence"},
        "evidence": {"items": stored_input["evidence"]},
    }
    for step in steps:
        if step.status not in UNSETTLED:
            name = STAGE_NAMES.get(stage_of(step.id), step.id)
            entry = {"step": step.id, "member": step.title, "status": step.status}
            entry |= step.result.model_dump(exclude_defaults=True)
            stages.setdefault(name, {}).setdefault("calls", []).append(entry)
    if result is not None:
        for name, usage in result["usage"]["by_stage"].items():
            stages.setdefault(name, {})["usage"] = usage
        if "stage3" in stages:
            stages["stage3"]["aggregate"] = result["rankings"]
        stages["result"] = {key: value for key, value in result.items() if key != HASH}
    return stages


def hash_of(stages: dict[str, Json]) -> str:
    digest = hashlib.sha256()
    for name in sorted(stages):
        digest.update(name.encode())
        digest.update(json.dumps(stages[name], sort_keys=True, separators=(",", ":")).encode())
    return digest.hexdigest()
