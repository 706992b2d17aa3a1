import json
from pathlib import Path

import pytest

from modelyard.domain.tasks import BANDS, band_of
from modelyard.routing.classifier.assess import assess
from modelyard.routing.classifier.linear import shipped_model
from modelyard.routing.classifier.signals import signals_of
from modelyard.routing.classifier.tokenizer import tokenize
from scripts.train_router import load_corpus, train

HELD_OUT = Path(__file__).parents[2] / "training" / "held-out.jsonl"


@pytest.fixture(scope="module")
def corpus():
    return load_corpus()


@pytest.fixture(scope="module")
def held_out():
    return [json.loads(line) for line in HELD_OUT.read_text(encoding="utf-8").splitlines()]


def test_the_shipped_weights_are_what_the_corpus_trains(corpus):
    shipped, fresh = shipped_model(), train(corpus)
    remedy = "run scripts/train_router.py"
    assert (shipped.outputs, shipped.rows) == (fresh.outputs, fresh.rows), remedy
    assert shipped.biases == pytest.approx(fresh.biases, abs=1e-3), remedy
    assert shipped.scales == pytest.approx(fresh.scales, rel=1e-2), remedy
    # Another processor may round a weight the other way.
    assert max(abs(a - b) for a, b in zip(shipped.table, fresh.table, strict=True)) <= 1, remedy


def test_the_packed_sum_equals_the_plain_one_even_for_the_most_signals(corpus):
    model = shipped_model()
    words = {word for example in corpus for word in tokenize(example.prompt).words}
    signals = signals_of(tokenize(" ".join(sorted(words, key=lambda word: (-len(word), word)))))
    plain = {
        output: bias + model.pull(signals, output)
        for output, bias in zip(model.outputs, model.biases, strict=True)
    }
    assert model.predict(signals) == pytest.approx(plain, abs=0.01)


def test_the_whole_scale_is_used(corpus):
    ends_and_a_sample = [e for i, e in enumerate(corpus) if e.score in (0, 10) or i % 10 == 0]
    assert {assess(example.prompt).complexity for example in ends_and_a_sample} == set(range(11))


def test_no_held_out_prompt_is_trained_on(corpus, held_out):
    trained = {example.prompt.lower() for example in corpus}
    assert [row["prompt"] for row in held_out if row["prompt"].lower() in trained] == []


def test_held_out_accuracy_meets_the_targets(held_out):
    found = [(assess(row["prompt"]), row) for row in held_out]
    gaps = [abs(BANDS.index(band_of(a.complexity)) - BANDS.index(row["band"])) for a, row in found]
    assert sum(a.task_type == row["type"] for a, row in found) >= 0.85 * len(found)
    assert sum(gap == 0 for gap in gaps) >= 0.65 * len(found)
    assert sum(gap <= 1 for gap in gaps) >= 0.95 * len(found)


def test_a_bad_corpus_line_is_reported_with_its_place(tmp_path):
    (tmp_path / "docs.tsv").write_text("explain\t1\t0\t0\tfine\nfix-bug\t1\t0\t0\tmisfiled\n")
    with pytest.raises(SystemExit, match=r"docs\.tsv:2: fix-bug is not an intent of docs"):
        load_corpus(tmp_path)
