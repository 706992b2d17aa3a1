"""Tell a plan from requirements, and read a plan in whichever format it was written."""

import json
import re
from difflib import get_close_matches
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from modelyard.base.errors import InvalidRequest
from modelyard.base.parsing import parse_json, parse_yaml
from modelyard.base.validation import check_size, explain
from modelyard.workflows.plan.format import Plan, PlanTask
from modelyard.workflows.plan.spec_kit import plan_from_spec_kit
from modelyard.workflows.plan.task_master import is_task_master, plan_from_task_master, tags_in

_PLAN_WORDS = re.compile(
    r"""(?:\b(?:tasks?|dependencies)|\A(?:#.*\n|[-\s\[{])*+["']?(?:id|description))["']? ?:""", re.I
)
_FINISHED_TASK = re.compile(r"""status["']?: *["']?(?:done|complete|review|cancel)|\[x]""", re.I)
_JSON_START = re.compile(r'(?:\[\s*)?\{\s*"')
_JSON_TASKS = re.compile(r'"tasks"\s*:\s*\[|\A\[\s*\{\s*"(?:id|title|description)"')
_YAML_START = re.compile(
    r"(?:(?:#.*|---)?\r?\n)*+(?:title|context|tasks|verify|local_only|- +(?:id|title|description)):"
)
_YAML_TASKS = re.compile(r"^(?:tasks:(?:\s|#.*)++)?- +(?:\{ *)?(?:id|title|description):", re.M)


def plan_in(text: str, source: str) -> Any:
    """The plan that a text holds, for `read_plan`; or None if the text is requirements.

    `source` names the text in errors. If it is a `.json` file's name, the text must parse.
    """
    text = text.removeprefix("\ufeff")
    suffix = PurePath(source).suffix.lower()
    if suffix in (".yaml", ".yml"):
        document = _yaml_or_prose(text, source)
    elif suffix == ".json" or _is_json_plan(text.strip()):
        document = parse_json(text, source)
    elif _YAML_START.match(text) and _YAML_TASKS.search(text) and not _has_markdown(text):
        document = _yaml_or_prose(text, source)
    else:
        return plan_from_spec_kit(text)
    return document if _is_meant_as_plan(document) else None


def plan_in_requirements(text: str) -> Plan | None:
    """The plan that a text given as requirements already is, or None if it needs a planner.

    A faulty plan goes to the planner too, unless it has finished tasks, which that would redo.
    """
    try:
        written = plan_in(text, "the plan")
        return None if written is None else Plan.model_validate(read_plan(written))
    except (InvalidRequest, ValidationError) as error:
        if not _FINISHED_TASK.search(text):
            return None
        if isinstance(error, InvalidRequest):
            raise
        raise InvalidRequest(f"the requirements are a plan, in which {explain(error)}") from None


def read_plan(written: Any, tag: Any = None) -> Any:
    """A plan in Modelyard's format, from a document or a text in any format that is read."""
    if isinstance(written, str):
        check_size(len(written), "the plan")
        written = plan_in(written, "the plan") or _as_json(written)
    if tag is not None and not tags_in(written):
        raise InvalidRequest("the plan has no tags, as Task Master's tasks.json may; drop the tag")
    if not is_task_master(written):
        return written
    return plan_from_task_master(written, None if tag is None else str(tag))


def _as_json(text: str) -> Any:
    if not text.lstrip("\ufeff \t\r\n").startswith(("{", "[", "```")):
        raise InvalidRequest(
            "the plan is not JSON, YAML or spec-kit's tasks.md; "
            "to have requirements split into tasks, use analyze_requirements"
        )
    return parse_json(text, "the plan")


def _yaml_or_prose(text: str, source: str) -> Any:
    """A YAML text's document, or None if it neither parses nor has any of a plan's keys."""
    try:
        return parse_yaml(text, source)
    except InvalidRequest:
        if _PLAN_WORDS.search(text):
            raise
        return None


def _is_json_plan(text: str) -> bool:
    """Whether the text is a JSON plan, sound or broken, and not prose that opens with JSON."""
    if not (_JSON_START.match(text) and _JSON_TASKS.search(text)):
        return False
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except ValueError, RecursionError:
        return True
    return not re.search(r"\w", text[end:])


def _has_markdown(text: str) -> bool:
    """Whether front matter ends, or a code block starts. In a YAML value both are indented."""
    unindented = [line for line in text.splitlines() if line.strip() and line[0] not in " \t#"]
    return any(line.startswith(("---", "```")) for line in unindented[1:])


def _is_meant_as_plan(document: Any) -> bool:
    """Whether a document is a plan, sound or broken, and not, say, an exported issue."""
    if isinstance(document, list):
        return not document or any(map(_is_meant_as_task, document))
    if not isinstance(document, dict):
        return False
    keys = [str(key).lower()[:100] for key in document]
    return bool(
        document.keys() <= Plan.model_fields.keys()
        or get_close_matches("tasks", keys, cutoff=0.8)
        or tags_in(document)
        or any(_has_dependencies(value) for value in document.values())
    )


def _is_meant_as_task(item: Any) -> bool:
    return isinstance(item, dict) and bool(
        item.keys() <= PlanTask.model_fields.keys() or item.keys() & {"description", "dependencies"}
    )


def _has_dependencies(items: Any) -> bool:
    return isinstance(items, list) and any(
        isinstance(item, dict) and item.keys() >= {"id", "dependencies"} for item in items
    )
