"""Judge a task's type and difficulty from its text, without calling a model."""

from modelyard.routing.keywords import assess_by_keywords
from modelyard.routing.vocabulary import DEFAULT_WEIGHTS, Assessment, Features


def assess(text: str, weights: Features = DEFAULT_WEIGHTS) -> Assessment:
    return assess_by_keywords(text, weights)
