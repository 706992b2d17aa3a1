"""The full and lean toolsets: the instructions, tools and schemas that a client is shown.

They stay in a client's context all session, so they say each thing once. An argument that a tool's
schema leaves out is accepted all the same.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mcp_types import Tool, ToolAnnotations
from pydantic import Field

from modelyard.operations.base import Operation, RunOptions
from modelyard.operations.registry import CONSULT, EXECUTE, GET_RUN, OPERATIONS, PRESETS
from modelyard.operations.runs import GetRunRequest
from modelyard.operations.schemas import Schema, flat_schema
from modelyard_mcp.options import ToolsetName

AnyOperation = Operation[Any, Any]


class GetRunWithWait(GetRunRequest):
    """`get_run`'s request with a wait, which is MCP's form of HTTP's `?wait=`."""

    wait: float = Field(0, ge=0, description="Seconds to wait for it to end.")


_TOOLS: dict[str, AnyOperation] = {each.name: each for each in OPERATIONS if each.is_tool} | {
    GET_RUN.name: replace(GET_RUN, request=GetRunWithWait)
}

_HOW_TO_WORK = """\
For larger work call analyze_requirements, then execute_routing_plan. Models see only the text and \
files you send; Codex also reads a repo_path. A result with delegateTo "claude" is handed back: do \
that work yourself, and in a plan give your output to resume_run. Long runs return a run_id for \
get_run, which can wait. Every tool that starts a run takes background, local_only, max_cost_usd, \
deadline_s and idempotency_key."""

# The lean set's tools, and the arguments that each lists beside those that it requires.
_LEAN = frozendict(
    consult="context files model effort repo_path continue_from background local_only",
    persistent_consult="context files verification_criteria",
    analyze_requirements="context files",
    execute_routing_plan="repo_path unattended verify background max_cost_usd",
    consult_council="files confidence verdict_type",
    verify="target_paths tier repo_path",
    get_run="step offset wait",
    cancel_run="",
    resume_run="outputs context max_cost_usd",
    list_available_models="",
)


@dataclass(frozen=True)
class Toolset:
    """A set of tools, with the server's instructions for it and the way to make its schemas."""

    instructions: str
    operations: dict[str, AnyOperation]
    schema_of: Callable[[AnyOperation], Schema]

    @cached_property
    def definitions(self) -> dict[str, Tool]:
        return {
            name: Tool(
                name=name,
                description=operation.description,
                input_schema=self.schema_of(operation),
                annotations=_annotations(operation),
            )
            for name, operation in self.operations.items()
        }


def _full_schema(operation: AnyOperation) -> Schema:
    """A tool's schema, less what all tools that start a run share, which `consult` explains."""
    schema = flat_schema(operation.request)
    if operation is CONSULT or not issubclass(operation.request, RunOptions):
        return schema
    arguments = schema["properties"]
    for name in arguments.keys() & CONSULT.request.model_fields.keys():
        arguments[name].pop("description", None)
    shared = set(RunOptions.model_fields)
    if operation in PRESETS:
        shared.add("continue_from")
    if operation is EXECUTE:
        shared -= {"background", "max_cost_usd"}
    if operation.name.startswith("codex_"):
        shared.remove("background")  # its default differs from one Codex job to another
        shared.add("json")  # it changes nothing
    if operation.name.endswith("_review"):
        shared.add("effort")  # its values take more room than its few users justify
    return _listing(schema, arguments.keys() - shared)


def _lean_schema(operation: AnyOperation) -> Schema:
    schema = flat_schema(operation.request)
    return _listing(schema, {*schema.get("required", ()), *_LEAN[operation.name].split()})


def _listing(schema: Schema, names: Collection[str]) -> Schema:
    listed = {name: each for name, each in schema["properties"].items() if name in names}
    return schema | {"properties": listed}


def _annotations(operation: AnyOperation) -> ToolAnnotations:
    if operation.effect == "stops":
        return ToolAnnotations(read_only_hint=False, idempotent_hint=True, open_world_hint=False)
    # Asking a model changes nothing of the caller's, and Codex refuses tools not marked so.
    return ToolAnnotations(read_only_hint=operation.effect != "edits")


TOOLSETS: dict[ToolsetName, Toolset] = {
    "full": Toolset(
        "Modelyard sends work to other models. `consult` routes one question; the tools named "
        f"after a provider ask that one, and take its continue_from too. {_HOW_TO_WORK}",
        _TOOLS,
        _full_schema,
    ),
    "lean": Toolset(
        "Modelyard sends work to other models. `consult` routes one question, or asks the model "
        f"that you name, `codex` and `local` included. {_HOW_TO_WORK}",
        {name: each for name, each in _TOOLS.items() if name in _LEAN},
        _lean_schema,
    ),
}
