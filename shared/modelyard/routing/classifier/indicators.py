"""Pick out the words of a prompt that did most to decide its type and score."""

import re

from modelyard.domain.tasks import TaskType
from modelyard.routing.classifier.linear import LinearModel
from modelyard.routing.classifier.signals import signals_of_word

WORDS_WEIGHED = 40
FOR_TYPE = 3
FOR_SCORE = 2
LEAST_PULL = 0.15

# These can carry weight, but would explain nothing to a reader.
_FILLER = re.compile(
    r".|an|and|are|as|at|be|but|by|can|do|for|from|have|in|is|it|its|me|my|of|on|or|our|so|that"
    r"|the|these|this|to|we|with|you"
)


def indicators_of(
    model: LinearModel, words: list[str], task_type: TaskType, complexity: int
) -> tuple[str, ...]:
    distinct = [word for word in dict.fromkeys(words) if not _FILLER.fullmatch(word)]
    if len(distinct) > WORDS_WEIGHED:
        del distinct[WORDS_WEIGHED * 3 // 4 : -WORDS_WEIGHED // 4]
    signals = {word: signals_of_word(word) for word in distinct}

    def strongest(count: int, output: str, sign: int) -> list[str]:
        pulls = {word: sign * model.pull(signals[word], output) for word in distinct}
        ranked = sorted(distinct, key=pulls.__getitem__, reverse=True)
        return [word for word in ranked[:count] if pulls[word] >= LEAST_PULL]

    chosen = strongest(FOR_TYPE, f"type:{task_type}", 1)
    # What lifted a high score, or held a low one down. The outermost levels have few examples.
    if complexity >= 5:
        chosen += strongest(FOR_SCORE, f"at-least:{min(complexity, 9)}", 1)
    else:
        chosen += strongest(FOR_SCORE, f"at-least:{max(complexity + 1, 3)}", -1)
    return tuple(word for word in distinct if word in chosen)
