"""Judge a task's type and difficulty from its text, without calling an LLM."""

from modelyard.routing.classify import classify
from modelyard.routing.indicators import indicators_of
from modelyard.routing.linear import LinearModel, shipped_model
from modelyard.routing.reading import read
from modelyard.routing.score import complexity_of, features_of
from modelyard.routing.signals import signals_of
from modelyard.routing.vocabulary import DEFAULT_WEIGHTS, Assessment, Features


def assess(text: str, weights: Features = DEFAULT_WEIGHTS) -> Assessment:
    """The same text always gets the same assessment. `weights` affect only the complexity."""
    return assess_with(shipped_model(), text, weights)


def assess_with(model: LinearModel, text: str, weights: Features = DEFAULT_WEIGHTS) -> Assessment:
    reading = read(text)
    outputs = model.predict(signals_of(reading))
    task_type, intent = classify(outputs, reading)
    features = features_of(outputs)
    return Assessment(
        task_type=task_type,
        complexity=complexity_of(features, weights),
        features=features,
        indicators=indicators_of(
            model, reading.words, task_type, complexity_of(features, DEFAULT_WEIGHTS)
        ),
        intent=intent.name if intent else None,
        intent_role=intent.role if intent else None,
    )
