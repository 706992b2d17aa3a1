"""Which models are known by name. Callers can make up ids, so the rest share one name."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from heapq import nlargest
from typing import Any

lazy from genai_prices.data import providers as price_lists

from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import LOCAL, Rung

OTHER = "other"
MOST_UNKNOWN_NAMED = 10


class KnownModels:
    """The rungs that the config, a provider's price list or a local server names."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def __contains__(self, name: str) -> bool:
        if name in self._in_config:
            return True
        rung = Rung.parse(name)
        if rung.provider == LOCAL or not rung.model:  # a local server is sent only what it lists
            return True
        if (provider := self._catalog.providers.get(rung.provider)) is None:
            return False
        if provider.cli:
            return rung.model in _listed_ids(None)
        priced_as = self._catalog.providers.get(provider.priced_like or "", provider)
        return bool(priced_as.price_list) and rung.model in _listed_ids(priced_as.price_list)

    def label(self, name: str) -> str:
        """A rung's own name if it is known, and otherwise `provider:other`."""
        return name if name in self else f"{Rung.parse(name).provider}:{OTHER}"

    def labels(self, uses: Mapping[str, tuple[float, ...]]) -> dict[str, str]:
        """Each rung's label in a report that also names the few unknown ones of most use."""
        unknown = (name for name, use in uses.items() if any(use) and self.label(name) != name)
        named = set(nlargest(MOST_UNKNOWN_NAMED, unknown, key=uses.__getitem__))
        return {name: name if name in named else self.label(name) for name in uses}

    @cached_property
    def _in_config(self) -> frozenset[str]:
        # A rung can be named in a chain, a tier, a ladder, a council, a price and elsewhere.
        texts = set(_texts_in(self._catalog.model_dump()))
        aliased = (
            f"{name}:{model}"
            for name, provider in self._catalog.providers.items()
            for model in provider.aliases.values()
        )
        return frozenset([*texts, *aliased, *(f"requesty:{text}" for text in texts if "/" in text)])


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _texts_in(list(value.items()))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts_in(inner)


@cache
def _listed_ids(price_list: str | None) -> frozenset[str]:
    """The exact ids in one price list, or in all. Prices go by patterns, which fit endless ids."""
    return frozenset(
        model.id for each in price_lists if price_list in (None, each.id) for model in each.models
    )
