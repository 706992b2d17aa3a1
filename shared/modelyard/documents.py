"""Read JSON and YAML so that nothing a person wrote is silently changed or dropped."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import yaml

from modelyard.errors import InvalidRequest
from modelyard.validation import brief


def parse_json(text: str, source: str) -> Any:
    try:
        # As text, an id such as 1.10 stays apart from 1.1.
        return json.loads(text.removeprefix("\ufeff"), parse_float=str, object_pairs_hook=_mapping)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{source} is not valid JSON: {_cause(error)}") from None


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _LiteralLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"{source} is not valid YAML: {_cause(error)}") from None


class _LiteralLoader(yaml.SafeLoader):
    """Leaves scalars as text. YAML would turn the ids `no`, `010` and `1.10` into other ones."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = (key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        _refuse_repeats(keys, f" from line {node.start_mark.line + 1} on")
        return node


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        _refuse_repeats((key for key, _ in pairs), "")
    return mapping


def _refuse_repeats(keys: Iterable[str], where: str) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise ValueError(f"the key {brief(key)} is repeated in one object{where}")


def _cause(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem}: line {error.problem_mark.line + 1}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
