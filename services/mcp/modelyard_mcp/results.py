"""Shape results for MCP clients, which show a model only the structured part, and only so much."""

import json
from typing import Any

from mcp_types import CallToolResult, TextContent
from pydantic import BaseModel

from modelyard.base.errors import InvalidRequest, ModelyardError, TooLarge
from modelyard.base.text import encodable
from modelyard.base.validation import Json
from modelyard.domain.runs import ACTIVE, UNSETTLED
from modelyard.domain.views import RunView, StepView
lazy from modelyard.render.runs import caveats, cut_short_warning, footer, render_run, render_step

MAX_RESULT_CHARS = 44_000
_PAGE_CHARS = 40_000  # the rest is room for the run's heading and its error
_ATTEMPT_FIELDS = {
    "model",
    "outcome",
    "error",
    "latency_ms",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "estimated",
}


def error_result(error: ModelyardError) -> CallToolResult:
    message = encodable(str(error))
    data = {"error": error.code, "detail": message, **error.facts} if error.facts else None
    text = TextContent(text=_serialized(data) if data else message)
    return CallToolResult(content=[text], structured_content=data, is_error=True)


def plain_result(value: BaseModel, tool: str, offset: int | None) -> CallToolResult:
    """The tool result for anything but a run.

    `offset` is None for a tool that takes none, and so cannot be read in pages.
    """
    data = value.model_dump(mode="json")
    if len(text := _serialized(data)) <= MAX_RESULT_CHARS and not offset:
        return _result(text, data)
    if offset is None:
        raise TooLarge("the result is too long for a tool; narrow it with this tool's arguments")
    heading = {name: each for name, each in data.items() if not isinstance(each, dict | list)}
    return _page(heading, text, offset, tool, "")


def run_result(run: RunView, *, offset: int = 0, one_step: bool = False) -> CallToolResult:
    """The tool result for a run: whole if it fits, and otherwise a page of its text."""
    text = f"{render_step(run.steps[0])}\n\n---\n\n{footer(run)}" if one_step else render_run(run)
    if offset == 0 and len(text) <= MAX_RESULT_CHARS:
        data = _heading(run) | _details(run, one_step)
        if len(_serialized(data)) <= MAX_RESULT_CHARS:
            return _result(text, data)
    return _page(_heading(run), text, offset, "get_run", f"run {run.id}. ")


def _heading(run: RunView) -> Json:
    heading = {"run_id": run.id} | run.model_dump(
        mode="json", include={"kind", "status", "cost_usd", "input_tokens", "output_tokens"}
    )
    notices = run.model_dump(include={"error", "note", "unpriced_attempts"})
    notices["warning"] = cut_short_warning(run)
    return heading | {name: value for name, value in notices.items() if value}


def _details(run: RunView, one_step: bool) -> Json:
    # The result holds the outputs already, and nothing is worth saying twice in a client's context.
    with_texts = one_step or (run.result is None and run.status not in ACTIVE)
    details: Json = {"result": run.result, "steps": [_step(step, with_texts) for step in run.steps]}
    if run.status in ACTIVE:
        details["next"] = "Call get_run with this run_id and wait=240 for the result."
    return details


def _step(step: StepView, with_texts: bool) -> Json:
    fields = {"id", "title", "status", "model", "use_model", "error"}
    shown = step.model_dump(include=fields | {"output", "prompt"} if with_texts else fields)
    attempts = [
        each.model_dump(include=_ATTEMPT_FIELDS, exclude_none=True) for each in step.attempts
    ]
    if step.status in UNSETTLED:
        shown["progress"] = step.progress
    shown |= {"notes": caveats(step), "attempts": attempts}
    return {name: value for name, value in shown.items() if value or name == "attempts"}


def _page(heading: Json, text: str, offset: int, tool: str, about: str) -> CallToolResult:
    total = len(text)
    if offset >= total:
        raise InvalidRequest(f"offset {offset} is past the end; the result has {total} characters")
    page = text[offset : offset + _PAGE_CHARS]
    # Escapes make the structured form longer than the text, by how much depends on the text.
    while (size := len(_serialized(page))) > _PAGE_CHARS:
        page = page[: len(page) * _PAGE_CHARS // size]
    data = heading | {"text": page, "offset": offset, "total_chars": total}
    if (end := offset + len(page)) == total:
        return _result(page, data)
    more = f"Characters {offset}-{end} of {total}. Call {tool} with offset={end}."
    return _result(f"{page}\n\n[{about}{more}]", data | {"next_offset": end, "next": more})


def _serialized(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False)


def _result(text: str, data: Json) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], structured_content=data)
