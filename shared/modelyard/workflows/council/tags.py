"""Fence text in a prompt, so that a model can tell what it is shown from what it is told."""

import html
import re
from typing import Literal, get_args

Tag = Literal["evidence_item", "reviewed_file", "council_draft", "council_review"]

# Only these tags are escaped: any other markup may be the very code that is under review.
_OPENS_A_TAG = re.compile(rf"<(?=[\s/]*+(?:{'|'.join(get_args(Tag))}))", re.IGNORECASE)


def tagged(tag: Tag, body: str, **attributes: str) -> str:
    pairs = (f' {name}="{html.escape(value)}"' for name, value in attributes.items())
    opening = "".join(pairs).replace("\n", "&#10;")
    return f"<{tag}{opening}>\n{_OPENS_A_TAG.sub('&lt;', body)}\n</{tag}>"


def holds_a_tag(body: str) -> bool:
    return bool(_OPENS_A_TAG.search(body))
