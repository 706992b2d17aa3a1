"""A file that does not parse is refused with the slip that a person made in it."""

import pytest

from modelyard.base.errors import InvalidRequest
from modelyard.base.parsing import parse_json, parse_yaml


@pytest.mark.parametrize(
    ("parse", "text", "remedy"),
    [
        (parse_json, "```json\n[]\n```\n", "remove the Markdown fence on line 1"),
        (parse_json, '[\n  {"id": 1},\n]\n', "remove the trailing comma on line 2"),
        (parse_json, "[\n  // later\n]\n", "remove the comment on line 2"),
        (parse_yaml, "```yaml\ntasks: []\n```\n", "remove the Markdown fence on line 1"),
        (parse_yaml, "tasks:\n\t- id: a\n", "instead of a tab on line 2"),
        (parse_yaml, "title:\xa0Café\ntasks: []\n", "no-break space with a plain one on line 1"),
    ],
)
def test_a_common_slip_is_named_with_its_line(parse, text, remedy):
    with pytest.raises(InvalidRequest, match=f"{remedy}$"):
        parse(text, "the plan")


def test_what_looks_like_a_slip_far_from_the_fault_is_not_blamed():
    with pytest.raises(InvalidRequest, match=r"line 3 column 3 \(char \d+\)$"):
        parse_json('["[1,]",\n"two"\n  "three"]', "the plan")
