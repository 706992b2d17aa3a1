"""Read JSON and YAML so that nothing a person wrote is silently changed or dropped."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import yaml

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import short_repr

# Common mistakes, with their remedies. Parsers report them obscurely, often a line further on.
_CODE_FENCE = (re.compile(r"^```", re.M), "remove the Markdown fence")
_JSON_MISTAKES = [
    _CODE_FENCE,
    (re.compile(r",(?=\s*[]}])"), "remove the trailing comma"),
    (re.compile(r"^[ \t]*(//|/\*|#)", re.M), "remove the comment"),
]
_YAML_MISTAKES = [
    _CODE_FENCE,
    (re.compile(r"^ *\t", re.M), "indent with spaces instead of a tab"),
    (re.compile(r"(:|^ *-?)\xa0", re.M), "replace the no-break space with a plain one"),
]
_MISTAKE_WITHIN_CHARS = 200


def parse_json(text: str, source: str) -> Any:
    try:
        # As text, an id such as 1.10 stays apart from 1.1.
        return json.loads(text.removeprefix("\ufeff"), parse_float=str, object_pairs_hook=_mapping)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{source} is not valid JSON: {_cause(error, text)}") from None


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _LiteralLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"{source} is not valid YAML: {_cause(error, text)}") from None


class _LiteralLoader(yaml.SafeLoader):
    """A YAML loader that leaves scalars as text, and refuses repeated keys.

    YAML would otherwise turn the ids `no`, `010` and `1.10` into other ones.
    """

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
            raise ValueError(f"the key {short_repr(key)} is repeated in one object{where}")


def _cause(error: Exception, text: str) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error}{_remedy(error.doc, error.pos, _JSON_MISTAKES)}"
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        return f"{error.problem}: line {mark.line + 1}{_remedy(text, mark.index, _YAML_MISTAKES)}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _remedy(text: str, position: int, mistakes: Iterable[tuple[re.Pattern[str], str]]) -> str:
    """Advice on a known mistake at `position`, earlier in its line, or in the line before."""
    start_of_line = text.rfind("\n", 0, position) + 1
    start_of_previous = text.rfind("\n", 0, max(0, start_of_line - 1)) + 1
    start = max(start_of_previous, position - _MISTAKE_WITHIN_CHARS)
    for mistake, remedy in mistakes:
        if found := mistake.search(text, start, position + len("```")):
            line = text.count("\n", 0, found.start()) + 1
            return f"; {remedy} on line {line}"
    return ""
