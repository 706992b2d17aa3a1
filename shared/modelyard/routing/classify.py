"""Choose a task's type and intent from the model's outputs."""

from collections.abc import Mapping

from modelyard.routing.intents import INTENTS, Intent
from modelyard.routing.reading import Reading
from modelyard.routing.vocabulary import TaskType

# Below this margin the best type is little more than a guess, so no intent is claimed.
CONFIDENT_MARGIN = -0.4

# A sentence that opens with one of these wants work done, however much it mentions reviews.
_BUILDING_VERBS = frozenset(
    {"add", "address", "apply", "build", "create", "fix", "implement", "rewrite", "write"}
)


def classify(outputs: Mapping[str, float], reading: Reading) -> tuple[TaskType, Intent | None]:
    if not reading.sentences:
        return "code", None
    task_type = max(INTENTS, key=lambda name: outputs[f"type:{name}"])
    if outputs[f"type:{task_type}"] < CONFIDENT_MARGIN:
        return task_type, None
    usual, *others = INTENTS[task_type]
    if task_type == "code" and any(words[0] in _BUILDING_VERBS for words in reading.sentences):
        return task_type, usual
    margins = {usual: 0.0} | {intent: outputs[f"intent:{intent.name}"] for intent in others}
    return task_type, max(margins, key=margins.__getitem__)
