"""What a prompt can ask for within each task type, and the role that does it."""

from collections.abc import Mapping
from typing import NamedTuple

from modelyard.domain.tasks import TaskType
from modelyard.routing.classifier.tokenizer import TokenizedPrompt

# Below this margin the best type is little more than a guess, so no intent is claimed.
CONFIDENT_MARGIN = -0.4

# A sentence that opens with one of these wants work done, however much it mentions reviews.
_BUILDING_VERBS = frozenset(
    {"add", "address", "apply", "build", "create", "fix", "implement", "rewrite", "write"}
)


class Intent(NamedTuple):
    """A kind of request within a task type, and the role that suits it."""

    name: str
    role: str | None


# A type's first intent is its usual one. The others need evidence of their own.
INTENTS: frozendict[TaskType, tuple[Intent, ...]] = frozendict(
    {
        "docs": (Intent("write-docs", "doc-writer"), Intent("explain", "doc-writer")),
        "code": (
            Intent("implement-feature", "coder"),
            Intent("code-review", "code-reviewer"),
            Intent("performance", "performance-reviewer"),
        ),
        "test": (Intent("write-tests", "test-engineer"),),
        "refactor": (Intent("refactor", "coder"),),
        "script": (Intent("bash-script", "script-writer"),),
        "debug": (Intent("fix-bug", "debugger"),),
        "security": (
            Intent("security-review", "security-auditor"),
            Intent("harden", "security-auditor"),
        ),
        "architecture": (Intent("architecture", "architect"), Intent("api-design", "api-reviewer")),
        "research": (
            Intent("research", "researcher"),
            Intent("explore-code", "explorer"),
            Intent("product-analysis", "product-analyst"),
        ),
        "orchestration": (Intent("orchestrate", None),),
    }
)


def classify(
    outputs: Mapping[str, float], prompt: TokenizedPrompt
) -> tuple[TaskType, Intent | None]:
    """The task's type and, if the model is confident of that, its intent."""
    if not prompt.sentences:
        return "code", None
    task_type = max(INTENTS, key=lambda name: outputs[f"type:{name}"])
    if outputs[f"type:{task_type}"] < CONFIDENT_MARGIN:
        return task_type, None
    usual, *others = INTENTS[task_type]
    if task_type == "code" and any(words[0] in _BUILDING_VERBS for words in prompt.sentences):
        return task_type, usual
    margins = {usual: 0.0} | {intent: outputs[f"intent:{intent.name}"] for intent in others}
    return task_type, max(margins, key=margins.__getitem__)
