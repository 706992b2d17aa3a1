"""Map a stated confidence to how often people have upheld verdicts that stated it."""

from bisect import bisect_right
from collections.abc import Sequence

from modelyard.domain.stats import FeedbackCount

RECORDS_NEEDED = 10

Curve = list[tuple[float, float]]


def fit(outcomes: Sequence[FeedbackCount]) -> Curve:
    """Isotonic regression, by pooling adjacent violators. Empty until there is enough to fit."""
    if sum(each.total for each in outcomes) < RECORDS_NEEDED:
        return []
    pools: list[tuple[list[float], int, int]] = []
    for confidence, upheld, total in sorted(outcomes):
        confidences = [confidence]
        while pools and pools[-1][1] / pools[-1][2] >= upheld / total:
            lower, lower_upheld, lower_total = pools.pop()
            confidences = lower + confidences
            upheld, total = upheld + lower_upheld, total + lower_total
        pools.append((confidences, upheld, total))
    return [
        (edge, upheld / total)
        for confidences, upheld, total in pools
        for edge in sorted({confidences[0], confidences[-1]})
    ]


def calibrated(confidence: float, curve: Curve) -> float:
    """A confidence read off the curve, by linear interpolation between its points."""
    if not curve:
        return confidence
    above = bisect_right(curve, confidence, key=lambda point: point[0])
    x0, y0 = curve[max(above - 1, 0)]
    x1, y1 = curve[min(above, len(curve) - 1)]
    return round(y0 if x0 == x1 else y0 + (y1 - y0) * (confidence - x0) / (x1 - x0), 3)
