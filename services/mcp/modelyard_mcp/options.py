"""What a client may choose: by flags over stdio, and in the URL's query over HTTP."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, ValidationError

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import Strict, explain

ToolsetName = Literal["full", "lean"]


class McpOptions(Strict):
    """A client's choice of toolset, and of how long a tool call waits for its run."""

    tools: ToolsetName = "full"
    # For a client that gives up on a call sooner than the server would stop waiting for its run.
    wait: float | None = Field(None, gt=0)

    def overlaid(self, choices: Mapping[str, object]) -> Self:
        """These options with `choices` in place of their own values."""
        try:
            return self.model_validate({**self.model_dump(), **choices})
        except ValidationError as error:
            raise InvalidRequest(explain(error)) from None

    def wait_within(self, tool_wait_s: float) -> float:
        return min(self.wait or tool_wait_s, tool_wait_s)


DEFAULTS = McpOptions()
