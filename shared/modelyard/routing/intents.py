"""What a prompt can ask for within each task type, and the role that does it."""

from typing import NamedTuple

from modelyard.routing.vocabulary import TaskType


class Intent(NamedTuple):
    name: str
    role: str | None


# A type's first intent is its usual one. The others need evidence of their own.
INTENTS: dict[TaskType, tuple[Intent, ...]] = {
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
