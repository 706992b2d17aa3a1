"""Train the task classifier on training/corpus and write the weights that the package ships."""

import argparse
import random
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix  # type: ignore[import-untyped]
from sklearn.linear_model import Ridge  # type: ignore[import-untyped]
from sklearn.svm import LinearSVC  # type: ignore[import-untyped]
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from modelyard.domain.tasks import TaskType
from modelyard.routing.classifier.assess import assess_with
from modelyard.routing.classifier.intents import INTENTS
from modelyard.routing.classifier.linear import SHIPPED_FILE, ZERO, LinearModel
from modelyard.routing.classifier.score import LEVELS
from modelyard.routing.classifier.signals import signals_of
from modelyard.routing.classifier.tokenizer import tokenize

CORPUS = Path(__file__).parents[1] / "training" / "corpus"
SVM_COST = 0.3
FOLDS = 10

# One output's weight for each signal, and its bias.
Fit = tuple[np.ndarray, float]


class Example(NamedTuple):
    task_type: TaskType
    intent: str
    score: int
    scope: int
    uncertainty: int
    prompt: str


def load_corpus(folder: Path = CORPUS) -> list[Example]:
    examples = []
    for task_type in INTENTS:
        path = folder / f"{task_type}.tsv"
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            try:
                examples.append(_parse(task_type, line))
            except ValueError as error:
                raise SystemExit(f"{path}:{number}: {error}; see docs/scoring.md") from error
    return examples


def _parse(task_type: TaskType, line: str) -> Example:
    intent, score, scope, uncertainty, prompt = line.split("\t")
    prompt = prompt.replace("\\n", "\n").replace("\\t", "\t")
    example = Example(task_type, intent, int(score), int(scope), int(uncertainty), prompt)
    if intent not in {known.name for known in INTENTS[task_type]}:
        raise ValueError(f"{intent} is not an intent of {task_type}")
    if example.score not in range(11) or not {example.scope, example.uncertainty} <= {0, 1, 2, 3}:
        raise ValueError("the score runs from 0 to 10, scope and uncertainty from 0 to 3")
    return example


def train(examples: list[Example]) -> LinearModel:
    signals, matrix = _signal_matrix(examples)
    types = np.array([example.task_type for example in examples])
    intents = np.array([example.intent for example in examples])
    scores = np.array([example.score for example in examples])
    targets = [_feature_targets(example) for example in examples]

    fits: dict[str, Fit] = {}
    with threadpool_limits(1):
        for task_type, (_, *unusual) in INTENTS.items():
            own = types == task_type
            fits[f"type:{task_type}"] = _fit_question(matrix, own)
            for name, _role in unusual:
                fits[f"intent:{name}"] = _fit_question(matrix[own], intents[own] == name)
        for level in LEVELS:
            fits[f"at-least:{level}"] = _fit_question(matrix, scores >= level)
        for name in targets[0]:
            ridge = Ridge(tol=1e-6).fit(matrix, [target[name] for target in targets])
            fits[f"feature:{name}"] = ridge.coef_, ridge.intercept_
    return _quantise(signals, fits)


def _signal_matrix(examples: list[Example]) -> tuple[list[str], csr_matrix]:
    values = [
        {name: value for value, names in signals_of(tokenize(example.prompt)) for name in names}
        for example in examples
    ]
    # Signals seen once are two thirds of the total, and add no accuracy.
    counts = Counter(name for row in values for name in row)
    signals = sorted(name for name, count in counts.items() if count > 1)
    columns = {name: column for column, name in enumerate(signals)}
    cells = [
        (value, index, columns[name])
        for index, row in enumerate(values)
        for name, value in row.items()
        if name in columns
    ]
    data, *position = zip(*cells, strict=True)
    return signals, csr_matrix((data, position), shape=(len(examples), len(signals)))


def _feature_targets(example: Example) -> dict[str, float]:
    long_words = {word for word in tokenize(example.prompt).words if len(word) >= 8}
    return {
        "lexical": min(len(long_words) / 6, 1),
        "semantic": example.score / 10,
        "scope": example.scope / 3,
        "uncertainty": example.uncertainty / 3,
    }


def _fit_question(matrix: csr_matrix, answers: np.ndarray) -> Fit:
    """A yes-or-no model. The rarer answer counts for more, or 0 and 10 would never be given."""
    odds = (~answers).sum() / answers.sum()
    svm = LinearSVC(
        C=SVM_COST,
        class_weight={True: max(odds, 1) ** 0.5, False: max(1 / odds, 1) ** 0.5},
        dual=True,
        max_iter=10_000,
        random_state=0,
    ).fit(matrix, answers)
    return svm.coef_[0], svm.intercept_[0]


def _quantise(signals: list[str], fits: dict[str, Fit]) -> LinearModel:
    weights = np.column_stack([column for column, _ in fits.values()])
    scales = np.abs(weights).max(axis=0) / 127
    return LinearModel(
        outputs=list(fits),
        biases=[round(float(bias), 6) for _, bias in fits.values()],
        scales=[round(float(scale), 8) for scale in scales],
        rows={name: row for row, name in enumerate(signals)},
        table=np.rint(weights / scales + ZERO).astype(np.uint8).tobytes(),
    )


def cross_validate(examples: list[Example]) -> dict[str, float]:
    shuffled = random.Random(0).sample(examples, len(examples))
    right: Counter[str] = Counter()
    for fold in range(FOLDS):
        model = train([example for i, example in enumerate(shuffled) if i % FOLDS != fold])
        for example in shuffled[fold::FOLDS]:
            found = assess_with(model, example.prompt)
            gap = abs(_band(found.complexity) - _band(example.score))
            right["type"] += found.task_type == example.task_type
            right["intent"] += found.intent == example.intent
            right["band"] += gap == 0
            right["within one band"] += gap <= 1
    return {measure: count / len(examples) for measure, count in right.items()}


def _band(score: int) -> int:
    return max(score - 1, 0) // 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cross-validate", action="store_true", help="report accuracy and write nothing"
    )
    cross_validating = parser.parse_args().cross_validate
    examples = load_corpus()
    if cross_validating:
        for measure, share in cross_validate(examples).items():
            print(f"{measure}: {share:.1%}")
        return
    model = train(examples)
    SHIPPED_FILE.write_bytes(model.to_bytes())
    print(f"wrote {SHIPPED_FILE}: {len(model.rows)} signals from {len(examples)} prompts")


if __name__ == "__main__":
    main()
