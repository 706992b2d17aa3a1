"""The council's operations, and how their runs read."""

from collections.abc import Callable
from typing import Any

from modelyard.operations.operation import Operation
from modelyard.runs.views import RunView

OPERATIONS: list[Operation[Any, Any]] = []
RENDERERS: dict[str, Callable[[RunView], str]] = {}
