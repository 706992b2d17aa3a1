"""The baseline to beat: a scorer made of short keyword lists and a length formula."""

import math
import re

from modelyard.domain.tasks import DEFAULT_WEIGHTS, Assessment, Features, TaskType

TYPE_KEYWORDS: dict[TaskType, str] = {
    "docs": "document, readme, explain",
    "code": "implement, function, endpoint",
    "test": "test, coverage, mock",
    "refactor": "rename, extract, cleanup",
    "script": "bash, cli, pipeline",
    "debug": "fix, error, crash",
    "security": "auth, encrypt, xss",
    "architecture": "design, schema, infrastructure",
    "research": "compare, analyze, explore",
    "orchestration": "multi-agent, orchestrate, fleet",
}
INTENTS: tuple[tuple[str, TaskType, str, str], ...] = (
    ("write-docs", "docs", "doc-writer", "jsdoc, docstring"),
    ("code-review", "code", "code-reviewer", "review this"),
    ("implement-feature", "code", "coder", "add feature"),
    ("performance", "code", "performance-reviewer", "optimize, latency"),
    ("write-tests", "test", "test-engineer", "unit test"),
    ("refactor", "refactor", "coder", "restructure"),
    ("bash-script", "script", "script-writer", "cron job"),
    ("fix-bug", "debug", "debugger", "broken, not working"),
    ("security-review", "security", "security-auditor", "vulnerability, owasp"),
    ("architecture", "architecture", "architect", "data model"),
    ("api-design", "architecture", "api-reviewer", "api contract"),
    ("research", "research", "researcher", "evaluate, benchmark"),
)
HIGH = "architect, design, refactor, optimize, security, distributed, concurrent, migration"
MEDIUM = "implement, add, fix, test, review, endpoint, database"
LOW = "simple, typo, comment, rename, readme, bump, boilerplate"
CROSS_CUTTING = "many files, across modules, whole project"
NEW_WORK = "implement, add, create, write, build"
DOUBT = (
    "not sure, might, maybe, investigate, figure out, unclear, debug, strange, error, bug, problem"
)


def assess_by_keywords(text: str, weights: Features = DEFAULT_WEIGHTS) -> Assessment:
    words = re.findall(r"[\w-]+", text.lower())
    padded = f" {' '.join(words)} "

    def hits(terms: str) -> list[str]:
        return [term for term in terms.split(", ") if f" {term} " in padded]

    mean_length = sum(map(len, words)) / max(len(words), 1)
    features = Features(
        lexical=0.4 * _clamp(len(words) / 50) + 0.6 * _clamp((mean_length - 3) / 7),
        semantic=_clamp(
            0.3 + 0.3 * len(hits(HIGH)) + 0.15 * len(hits(MEDIUM)) - 0.1 * len(hits(LOW))
        ),
        scope=0.4 * bool(hits(CROSS_CUTTING))
        + 0.3 * bool(hits(NEW_WORK))
        + min(len(words) / 100, 0.3),
        uncertainty=_clamp(0.2 * len(hits(DOUBT))),
    )
    total = sum(value * getattr(weights, name) for name, value in features)

    intent, task_type, role, triggers = max(INTENTS, key=lambda row: len(hits(row[3])))
    has_intent = bool(hits(triggers))
    if not has_intent:
        task_type = max(TYPE_KEYWORDS, key=lambda name: len(hits(TYPE_KEYWORDS[name])))
        if not hits(TYPE_KEYWORDS[task_type]):
            task_type = "code"
    return Assessment(
        task_type=task_type,
        complexity=math.floor(10 * _clamp(total) + 0.5),
        features=features,
        indicators=tuple(hits(HIGH) + hits(MEDIUM) + hits(LOW)),
        intent=intent if has_intent else None,
        intent_role=role if has_intent else None,
    )


def _clamp(value: float) -> float:
    return min(max(value, 0.0), 1.0)
