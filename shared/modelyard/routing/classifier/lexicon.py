"""The groups of related terms in lexicon.toml, looked up by stem."""

import tomllib
from functools import cache
from pathlib import Path

from modelyard.routing.classifier.tokenizer import split_words, stem

LONGEST_TERM = 3


@cache
def cue_groups() -> dict[str, list[str]]:
    """The groups of each term, where a term is a few stems joined by spaces."""
    source = Path(__file__).with_name("lexicon.toml").read_text(encoding="utf-8")
    groups: dict[str, list[str]] = {}
    for group, phrases in tomllib.loads(source).items():
        for term in {_term(phrase) for phrase in phrases.split(",")}:
            groups.setdefault(term, []).append(group)
    return groups


def _term(phrase: str) -> str:
    return " ".join(map(stem, split_words(phrase)[:LONGEST_TERM]))
