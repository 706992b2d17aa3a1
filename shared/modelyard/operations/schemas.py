"""JSON Schemas that every MCP client can read: no references, no unions, a type on everything."""

from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

# Bounds are enforced when a request is parsed. In a schema they only fill the client's context.
_KEPT = ("type", "enum", "description", "required", "default")


def flat_schema(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema()
    definitions = schema.get("$defs", {})

    def flatten(node: Schema) -> Schema:
        if "anyOf" in node:
            (only,) = (choice for choice in node["anyOf"] if choice.get("type") != "null")
            node = only | node
        if "$ref" in node:
            node = definitions[node["$ref"].rpartition("/")[2]] | node
        flat = {key: node[key] for key in _KEPT if node.get(key)}
        if "properties" in node:
            flat.pop("description", None)  # a model's docstring is written for maintainers
            ordered = sorted(
                node["properties"], key=lambda name: name not in flat.get("required", ())
            )
            flat["properties"] = {name: flatten(node["properties"][name]) for name in ordered}
        for key in ("items", "additionalProperties"):
            if isinstance(node.get(key), dict):
                flat[key] = flatten(node[key])
        return flat

    return flatten(schema)
