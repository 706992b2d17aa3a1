"""The `LLM_COUNCIL_*` variables, as keys of the `[council]` table."""

from collections.abc import Iterator
from typing import get_args

from modelyard.base.parsing import parse_json
from modelyard.base.settings import Settings
from modelyard.base.validation import Json
from modelyard.catalog.council import TierName
from modelyard.domain.rungs import LOCAL

_TIERS: tuple[TierName, ...] = get_args(TierName)


def council_overlays(settings: Settings) -> Iterator[tuple[str, Json]]:
    """Each variable that is set, with what it lays over `[council]`. Later ones win."""
    if text := settings.council_models:
        members = _models(text, "LLM_COUNCIL_MODELS")
        yield "LLM_COUNCIL_MODELS", {"tiers": {tier: {"members": members} for tier in _TIERS}}
    for tier in _TIERS:
        if text := getattr(settings, f"council_models_{tier}"):
            variable = f"LLM_COUNCIL_MODELS_{tier.upper()}"
            yield variable, {"tiers": {tier: {"members": _models(text, variable)}}}
    if text := settings.council_chairman:
        chairman = {"chairman": _model(text)}
        yield "LLM_COUNCIL_CHAIRMAN", {"tiers": dict.fromkeys(_TIERS, chairman)}

    if text := settings.council_coverage_ack_reasons:
        yield "LLM_COUNCIL_COVERAGE_ACK_REASONS", {"coverage_ack_reasons": _items(text.lower())}
    for key in ("coverage_policy", "screening", "screen_min_score", "screen_max_chars"):
        if text := getattr(settings, f"council_{key}"):
            yield f"LLM_COUNCIL_{key.upper()}", {key: text.lower()}


def _models(text: str, variable: str) -> list[object]:
    """The models in a JSON list, or in a list with commas."""
    names = parse_json(text, variable) if text.startswith("[") else _items(text)
    return [_model(name) if isinstance(name, str) else name for name in names]


def _items(text: str) -> list[str]:
    return [item for each in text.split(",") if (item := each.strip())]


def _model(name: str) -> str:
    # llm-council's name for a local model. Taken as it is, it would be asked for at OpenRouter.
    vendor, _, model = name.strip().partition("/")
    return f"{LOCAL}:{model}" if vendor == "ollama" else name
