"""Turn the model's outputs into the four features, and the features into a 0-10 score."""

import math
from collections.abc import Mapping

from modelyard.domain.tasks import DEFAULT_WEIGHTS, Features

LEVELS = range(1, 11)
# How sharply a margin becomes a yes or a no. Softer values crowd scores into the middle.
STEEPNESS = 5.0


def features_of(outputs: Mapping[str, float]) -> Features:
    """Each feature's own estimate, all moved by one amount to agree with the overall level.

    The separate estimates tell well which features stand out, but their sum avoids both ends of
    the scale. Asking "is it at least this hard?" for each level does not.
    """
    level = sum(1 + math.tanh(STEEPNESS * outputs[f"at-least:{n}"]) for n in LEVELS) / 2
    estimates = {name: outputs[f"feature:{name}"] for name in Features.model_fields}
    weighted = [(weight, estimates[name]) for name, weight in DEFAULT_WEIGHTS]

    # Bisect for the shift at which the weighted sum meets the level.
    low = -max(estimates.values())
    high = 1 - min(estimates.values())
    for _ in range(12):
        shift = (low + high) / 2
        if 10 * sum(weight * _clamp(value + shift) for weight, value in weighted) < level:
            low = shift
        else:
            high = shift
    return Features(**{name: round(_clamp(value + shift), 2) for name, value in estimates.items()})


def complexity_of(features: Features, weights: Features) -> int:
    total: float = sum(value * getattr(weights, name) for name, value in features)
    # Rounding first keeps an exact half from falling just short in binary.
    return math.floor(round(10 * _clamp(total), 9) + 0.5)


def _clamp(value: float) -> float:
    return min(max(value, 0.0), 1.0)
