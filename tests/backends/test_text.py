"""The models that train on text."""

import math

import pytest

import trainmark
from support.commands import FRAMEWORKS
from support.datasets import write_files, write_reviews


def test_rows_of_one_length_still_stream():
    write_files("set", {"pairs.tsv": "a b\tc\n" * 20})
    (result,) = trainmark.run(
        "seq2seq", framework="jax", data="set", input_only=True, steps=3, repeats=1
    )
    assert all(window.input_wait_seconds for window in result.records[0].windows)


def ran(results):
    found = [result for result in results if result.status != "unsupported"]
    assert [result.reason for result in found] == [None] * len(found)
    assert {result.case.framework for result in found} == set(FRAMEWORKS)
    for result in found:
        assert not any(window.compilations for window in result.records[0].windows)
    return found


@pytest.mark.slow
def test_reviews_train_alike_with_no_compilation_in_a_timed_window():
    write_reviews("set", 28)
    options = {
        "data": "set",
        "seq_len": 16,
        "batch_size": 8,
        "epochs": 3,
        "warmup": 0,
        "repeats": 1,
    }
    results = ran(trainmark.run("lstm-imdb", mode="loop,fit", **options))
    for result in results:
        (record,) = result.records
        assert (result.samples, result.accuracy) == (3 * 56, 1.0)
        assert sum(window.tokens for window in record.windows) == 3 * 4 * sum(range(1, 15))
        assert result.loss.epochs == pytest.approx(results[0].loss.epochs, abs=2e-3)


@pytest.mark.slow
def test_synthetic_translation_is_timed_on_the_same_batches_whatever_the_warm_up():
    options = {"classes": 50, "seq_len": 8, "batch_size": 2, "steps": 4, "repeats": 1}
    results = ran(trainmark.run("seq2seq", mode="loop,fit", **options))
    for result in results:
        assert result.loss.last == pytest.approx(results[0].loss.last, rel=1e-3)
        per_token = result.flops_per_second / result.tokens_per_second
        assert per_token == pytest.approx(
            results[0].flops_per_second / results[0].tokens_per_second
        )


@pytest.mark.slow
def test_a_language_model_trains_to_a_perplexity():
    write_files("set", {"train.txt": "a b c d e f g\n" * 200, "valid.txt": "a b c d e f g\n" * 5})
    options = {"data": "set", "seq_len": 16, "batch_size": 4, "warmup": 0, "repeats": 1}
    results = ran(trainmark.run("lstm-ptb", target_accuracy=1.5, **options))
    for result in results:
        *earlier, last = result.records[0].evaluations
        assert last.perplexity == pytest.approx(math.exp(last.loss))
        assert result.perplexity <= 1.5 < min([9, *(each.perplexity for each in earlier)])
        assert result.perplexity == pytest.approx(results[0].perplexity, rel=0.02)
        assert result.tokens_per_second == pytest.approx(16 * result.throughput.value)
