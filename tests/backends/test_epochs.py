"""Training for whole epochs, and the accuracy that it reaches."""

import pytest

import trainmark
from support.commands import (
    FRAMEWORKS,
    cli_json,
    quick_in,
)
from support.datasets import (
    fashion_mnist,
    write_cifar,
    write_idx,
)


def test_time_to_accuracy_counts_training_alone_and_a_miss_fails():
    write_idx("set")
    options = {"framework": "paddle", "data": "set", "batch_size": 50, "repeats": 1, "warmup": 0}
    (result,) = trainmark.run("lenet", target_accuracy=0.99, lr=1e-4, **options)
    *earlier, last = result.records[0].evaluations
    assert max(each.accuracy for each in earlier) < 0.99 <= last.accuracy == result.accuracy
    assert result.samples == 100 * last.epoch
    assert result.seconds_to_target.value == pytest.approx(result.samples / result.throughput.value)
    assert result.evaluation_seconds > 0

    (missed,) = trainmark.run("lenet", target_accuracy=0.99, lr=1e-4, epochs=1, **options)
    assert (missed.status, missed.seconds_to_target) == ("failed", None)
    assert "short of the target 0.99" in missed.reason


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_lenet_reaches_the_published_accuracy_on_fashion_mnist(framework):
    options = {"data": fashion_mnist(), "target_accuracy": 0.876, "repeats": 1}
    (result,) = trainmark.run("lenet", framework=framework, **options)
    assert result.status == "ok"
    assert result.accuracy >= 0.876


@pytest.mark.parametrize(
    ("framework", "mode"), [*((name, "loop") for name in FRAMEWORKS), ("tensorflow", "fit")]
)
def test_epochs_count_only_what_was_trained_on_and_undo_the_warm_up(framework, mode):
    write_idx("set", train=100, test=37, gzipped=True)
    options = {"data": "set", "epochs": 4, "batch_size": 32, "repeats": 1, "warmup": 2}
    (result,) = trainmark.run("lenet", framework=framework, mode=mode, **options)
    (record,) = result.records
    assert result.samples == 4 * 96
    assert result.accuracy == 1.0
    assert result.workload.classes == 4
    assert len(result.loss.epochs) == 4
    assert result.loss.epochs[-1] < result.loss.epochs[0]
    assert record.windows[0].first_loss == pytest.approx(result.loss.first, rel=1e-5)
    # Warm-up was the first epoch's three steps. Stale optimizer moments would make them differ.
    warm_up_loss = sum(window.mean_loss * window.steps for window in record.warmup) / 3
    assert result.loss.epochs[0] == pytest.approx(warm_up_loss, rel=1e-4)


@pytest.mark.slow
def test_batch_norm_models_are_tested_alike_on_cifar():
    write_cifar("cifar", "binary", per_batch=16)
    results = trainmark.run("resnet20", data="cifar", epochs=1, warmup=0, batch_size=16, repeats=1)
    assert [result.samples for result in results] == [80] * 4
    for result in results:
        assert result.loss.epochs == pytest.approx(results[0].loss.epochs, rel=0.02)
        assert result.accuracy == pytest.approx(results[0].accuracy, abs=2 / 16)


@pytest.mark.parametrize("framework", quick_in("torch"))
def test_lenet_learns_fashion_mnist_in_one_epoch(framework):
    status, (result,) = cli_json(
        *("run", "lenet", "--data", fashion_mnist(), "--framework", framework),
        *("--epochs=1", "--batch-size=128", "--repeats=1"),
    )
    assert (status, result["samples"]) == (0, 59_904)
    assert result["accuracy"] >= 0.82
