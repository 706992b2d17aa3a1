"""Which other MCP servers' tools may help with a task. Advice only: nothing here calls them."""

import re
from collections.abc import Iterable

from pydantic import BaseModel

from modelyard.catalog.schema import ToolRule
from modelyard.domain.tasks import TaskType

# The request comes first in a task; what follows is mostly pasted material.
_CHARACTERS_READ = 4000


class Recommendation(BaseModel):
    """Another MCP server's tool that may help with a task, and when to use it."""

    server: str
    tool: str
    when: str


def recommend_tools(
    rules: Iterable[tuple[str, ToolRule]], task_type: TaskType, text: str
) -> list[Recommendation]:
    words = _spaced(text[:_CHARACTERS_READ])
    return [
        Recommendation(server=rule.server, tool=tool, when=rule.when)
        for tool, rule in rules
        if task_type in rule.types or any(_spaced(phrase) in words for phrase in rule.mentions)
    ]


def _spaced(text: str) -> str:
    return " " + " ".join(re.findall(r"\w+", text.lower())) + " "
