"""Read JSON, YAML and TOML so that nothing a person wrote is silently changed or dropped."""

import json
import re
import tomllib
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
    (re.compile(r"""[{\[,:]\s*['\u201c\u201d]"""), "use straight double quotes"),
    (re.compile(r":\s*(True|False|None)\b"), "write true, false or null"),
]
_YAML_MISTAKES = [
    _CODE_FENCE,
    (re.compile(r"^ *\t", re.M), "indent with spaces instead of a tab"),
    (re.compile(r"(:|^ *-?)\xa0", re.M), "replace the no-break space with a plain one"),
    (re.compile(r"""^[ -]*\w+: (?:[@`%]|[^"'{\[|>\n].*:\s)""", re.M), "put the text in quotes"),
]
# Each is tried on the line at fault. No remedy quotes a value, which may be a secret.
_TOML_MISTAKES = [
    _CODE_FENCE,
    (re.compile(r"\xa0"), "replace the no-break space with a plain one"),
    (re.compile(r"^\s*(//|;)"), "start a comment with #"),
    (re.compile(r"=[\s\[]*[\u2018-\u201d]"), "replace the curly quotes with straight ones"),
    (re.compile(r"^\s*\[[^]]*$"), "close the table's name with ]"),
    (re.compile(r"""^\s*\[[^"']*[:/ ][^"']*]"""), "put a name that has : / or a space in quotes"),
    (re.compile(r"^\s*[\w.-]+\s*:(\s|$)"), "write key = value, with no colon"),
    (
        re.compile(r"""^\s*[\w.-]+[:/ ]+[\w.:/-]+\s*="""),
        "put a key that has : / or a space in quotes",
    ),
    (re.compile(r"=\s*(#.*)?$"), "give the key a value"),
    (re.compile(r"=\s*(True|False|TRUE|FALSE|yes|no|on|off)\s*$"), "write true or false"),
    (re.compile(r"=\s*(null|None)\s*$"), "TOML has no null, so remove the key"),
    (re.compile(r"=\s*[$.]?\d[\d.,]* ?[a-z%]{0,7}\s*$"), "write a plain number, such as 30 or 0.5"),
    (re.compile(r"""=[\s\[]*(?!true|false)[^\s"'\[{\d]"""), "put text in double quotes"),
    (re.compile(r'^[^"]*"[^"]*\\'), "double each backslash, or use single quotes"),
    (re.compile(r'^[^"]*("[^"]*"[^"]*)*"[^"]*$'), "close the quotes"),
    (re.compile(r'=\s*\[.*"\s+"'), "put commas between the items"),
    (re.compile(r"=\s*\{.*:"), "write an inline table as { key = value }"),
    (re.compile(r"^\s*[^\s=\[][^=]*$"), "write key = value"),
]
_TOML_KEY = re.compile(r"\s*([\w.-]{1,40})\s*=\s*[^\s=]")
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


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause = f"{error}{_toml_remedy(error)}"
    except (ValueError, RecursionError) as error:
        cause = _cause(error, text)
    raise InvalidRequest(f"{source}: {cause}")


def _toml_remedy(error: tomllib.TOMLDecodeError) -> str:
    """The key on the line at fault and what to do about it, which tomllib says of neither."""
    line = error.doc.split("\n")[error.lineno - 1][:_MISTAKE_WITHIN_CHARS]
    where = f", in {key[1]}" if (key := _TOML_KEY.match(line)) else ""
    if error.msg.startswith("Cannot"):
        return f"{where}; it is set earlier in the file, so merge the two"
    if error.msg.startswith("Unclosed") and not re.search(r'"\s+"', line):
        return "; a comma or a closing bracket is missing before that"
    remedies = (remedy for mistake, remedy in _TOML_MISTAKES if mistake.search(line))
    return f"{where}; {remedy}" if (remedy := next(remedies, None)) else where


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
        remedy = _remedy(text, mark.index, _YAML_MISTAKES)
        start = error.context_mark
        within = f" ({error.context} from line {start.line + 1})" if start else ""
        return f"{error.problem}{within}: line {mark.line + 1}{remedy}"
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
