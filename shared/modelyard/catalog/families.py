"""Which models are kin, and so share their blind spots."""

import re

from modelyard.catalog.schema import Catalog, Rung

_LEADING_WORD = re.compile(r"[a-z]+")


def family_of(catalog: Catalog, rung: Rung) -> str:
    """By the catalog's marks in its id or its provider's name, else by its id's first word."""
    name = rung.model.lower().rpartition("/")[2]
    for text in (name, rung.provider):
        for family, marks in catalog.families.items():
            if any(mark in text for mark in marks):
                return family
    word = _LEADING_WORD.search(name)
    return word[0] if word else rung.provider
