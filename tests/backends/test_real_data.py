"""Training on images from disk."""

import os
from pathlib import Path

import pytest

import trainmark
from support.commands import FRAMEWORKS, cli, sabotaged_python, wait_until
from support.datasets import fashion_mnist, photo, write_class_folders, write_idx

SLOW_DISK = """
import time
from trainmark.data.formats.image_files import ImageFiles
read = ImageFiles.__getitem__
ImageFiles.__getitem__ = lambda self, index: time.sleep(0.05) or read(self, index)
"""
SLOW_STEP = """
import time
from trainmark.backends.torch.trainer import TorchTrainer
step = TorchTrainer.step
TorchTrainer.step = lambda self, batch: time.sleep(0.2) or step(self, batch)
"""
PHOTOS = {"data": "set", "batch_size": 4, "repeats": 1, "device": "cpu"}


@pytest.mark.parametrize(
    ("framework", "fault", "starved"),
    [("torch", SLOW_DISK, True), ("jax", SLOW_DISK, True), ("torch", SLOW_STEP, False)],
    ids=["torch-starved", "jax-starved", "fed"],
)
def test_a_result_says_when_input_is_the_bottleneck(framework, fault, starved):
    write_class_folders("set")
    python = {framework: sabotaged_python(fault)}
    (result,) = trainmark.run(
        "lenet", framework=framework, python=python, steps=16, warmup=4, threads=2, **PHOTOS
    )
    assert (result.input_wait_share > 0.2) == starved
    assert any("input is the bottleneck" in warning for warning in result.warnings) == starved


@pytest.mark.slow
def test_input_only_times_the_pipeline_and_trains_nothing():
    write_class_folders("set")
    results = trainmark.run("resnet50", input_only=True, epochs=2, warmup=1, **PHOTOS)
    assert [(result.status, result.samples) for result in results] == [("ok", 48)] * 4
    for result in results:
        assert (result.loss.first, result.flops_per_second, result.accuracy) == (None, None, None)
        assert result.workload.input_shape == (224, 224, 3)


def test_paddles_loader_leaves_nothing_in_shared_memory():
    write_class_folders("set")
    before = set(Path("/dev/shm").glob("paddle_*"))
    (result,) = trainmark.run("lenet", framework="paddle", steps=3, warmup=0, **PHOTOS)
    assert result.status == "ok"
    wait_until(lambda: set(Path("/dev/shm").glob("paddle_*")) <= before, 5)


@pytest.mark.slow
def test_an_image_that_is_damaged_past_the_check_is_named_by_every_loader(monkeypatch):
    monkeypatch.setattr("trainmark.data.check.IMAGES_CHECKED", 2)
    write_class_folders("set")
    os.truncate("set/train/green/3.jpg", 800)
    results = trainmark.run("lenet", epochs=1, warmup=0, mode="loop,fit", **PHOTOS)
    results = [result for result in results if result.status != "unsupported"]
    assert [(result.status, result.throughput) for result in results] == [("failed", None)] * 5
    assert all("green/3.jpg is corrupt" in result.reason for result in results)


@pytest.mark.parametrize(
    "framework",
    ["jax", *(pytest.param(n, marks=pytest.mark.slow) for n in FRAMEWORKS if n != "jax")],
)
@pytest.mark.slow
def test_ten_times_the_images_take_the_same_memory(framework):
    photo("red", size=(300, 300)).save("one.png")
    peaks = []
    for count in (160, 1600):
        for number in range(count):
            path = Path(f"set{count}/{number % 2}/{number}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.hardlink_to("one.png")
        options = PHOTOS | {"data": f"set{count}", "batch_size": 16}
        (result,) = trainmark.run("lenet", framework=framework, epochs=1, warmup=10, **options)
        peaks.append(result.peak_resident_bytes)
    assert peaks[1] < 1.1 * peaks[0]


def test_a_pack_and_a_resized_set_train_as_their_source_does():
    write_idx("set")
    assert cli("data", "pack", "set", "shards").returncode == 0
    options = {"framework": "torch", "epochs": 3, "batch_size": 20, "repeats": 1, "warmup": 0}
    (packed,) = trainmark.run("lenet", data="shards", **options)
    (resized,) = trainmark.run("lenet", data="set", image_size=20, **options)
    assert (packed.workload.input_shape, packed.accuracy) == ((28, 28, 1), 1.0)
    assert (resized.workload.input_shape, resized.accuracy) == ((20, 20, 1), 1.0)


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
