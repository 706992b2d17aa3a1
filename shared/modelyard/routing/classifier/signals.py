"""Turn a prompt's words into the named numbers that the weights multiply."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from modelyard.routing.classifier.lexicon import LONGEST_TERM, cue_groups
from modelyard.routing.classifier.tokenizer import TokenizedPrompt, stem

# Signals come in batches that share one value, which makes the sum over them cheap.
Signals = list[tuple[float, list[str]]]

# The strength of each kind of signal, chosen by cross-validation.
WORDS = 1.3
OPENINGS = 0.5
FRAGMENTS = 1.0
CUES = 0.2
SHAPE = 0.3
LATER_SENTENCE = 0.6


def signals_of(prompt: TokenizedPrompt) -> Signals:
    words = prompt.words
    sentences = [list(map(stem, sentence)) for sentence in prompt.sentences]
    shape = {
        "question": prompt.asks_question,
        "fault": prompt.reports_fault,
        "pasted": prompt.has_pasted_code,
    }
    return [
        _normalised(WORDS, "word", chain(*sentences, _pairs(sentences))),
        # Fragments of words survive misspelling and carry over between related languages.
        _normalised(FRAGMENTS, "fragment", _fragments(words)),
        _normalised(OPENINGS, "opening", (sentence[0] for sentence in sentences)),
        (SHAPE, [f"shape:{name}" for name, present in shape.items() if present]),
        (math.log1p(min(len(words), 40)) / 3, ["shape:length"]),
        *_cue_signals(sentences),
    ]


def signals_of_word(word: str) -> Signals:
    """Roughly what one word adds to a prompt of usual length."""
    root = stem(word)
    return [
        (WORDS / 5, [f"word:{root}"]),
        (CUES, [f"cue:{group}" for group in cue_groups().get(root, ())]),
    ]


def _normalised(strength: float, kind: str, names: Iterable[str]) -> tuple[float, list[str]]:
    """A batch of fixed overall size, so that a long prompt weighs no more than a short one."""
    distinct = [f"{kind}:{name}" for name in dict.fromkeys(names)]
    return strength / math.sqrt(len(distinct) or 1), distinct


def _pairs(sentences: list[list[str]]) -> list[str]:
    return [f"{first} {second}" for sentence in sentences for first, second in pairwise(sentence)]


def _fragments(words: list[str]) -> list[str]:
    padded = [f"<{word}>" for word in dict.fromkeys(words)]
    return [word[i : i + n] for word in padded for n in (3, 4) for i in range(len(word) - n + 1)]


def _cue_signals(sentences: list[list[str]]) -> Signals:
    """For each group of cues: how many of its terms occur, and whether one opens a sentence."""
    groups = cue_groups()
    found: dict[str, set[str]] = {}
    opens: dict[str, float] = {}
    for number, sentence in enumerate(sentences):
        for position, term in _terms(sentence):
            for group in groups.get(term, ()):
                found.setdefault(group, set()).add(term)
                if position == 0:
                    opens.setdefault(group, LATER_SENTENCE if number else 1.0)
    return [
        *((CUES * math.sqrt(len(options)), [f"cue:{group}"]) for group, options in found.items()),
        *((CUES * value, [f"opening-cue:{group}"]) for group, value in opens.items()),
    ]


def _terms(sentence: list[str]) -> Iterator[tuple[int, str]]:
    for start in range(len(sentence)):
        for end in range(start + 1, min(start + LONGEST_TERM, len(sentence)) + 1):
            yield start, " ".join(sentence[start:end])
