"""Judge a task's type and difficulty from its text, without calling an LLM."""

from modelyard.domain.tasks import DEFAULT_WEIGHTS, Assessment, Features
from modelyard.routing.classifier.indicators import indicators_of
from modelyard.routing.classifier.intents import classify
from modelyard.routing.classifier.linear import LinearModel, shipped_model
from modelyard.routing.classifier.score import complexity_of, features_of
from modelyard.routing.classifier.signals import signals_of
from modelyard.routing.classifier.tokenizer import tokenize


def assess(text: str, weights: Features = DEFAULT_WEIGHTS) -> Assessment:
    """Assess a task with the shipped model.

    The same text always gets the same assessment. `weights` affect only the complexity.
    """
    return assess_with(shipped_model(), text, weights)


def assess_with(model: LinearModel, text: str, weights: Features = DEFAULT_WEIGHTS) -> Assessment:
    prompt = tokenize(text)
    outputs = model.predict(signals_of(prompt))
    task_type, intent = classify(outputs, prompt)
    features = features_of(outputs)
    return Assessment(
        task_type=task_type,
        complexity=complexity_of(features, weights),
        features=features,
        indicators=indicators_of(
            model, prompt.words, task_type, complexity_of(features, DEFAULT_WEIGHTS)
        ),
        intent=intent.name if intent else None,
        intent_role=intent.role if intent else None,
    )
