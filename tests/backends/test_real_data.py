"""Each framework's input pipeline, on images from disk."""

import os
from pathlib import Path

import pytest

import trainmark
from support.commands import (
    FRAMEWORKS,
    cli,
)
from support.datasets import (
    photo,
    write_class_folders,
    write_idx,
)
from support.faults import faulty_python, in_torch, workers
from support.tensorflow_shards import write_with_tensorflow

SLOW_DISK = (workers.slow_disk, 0.05)
SLOW_STEP = (in_torch.slow_steps, 0.2)
PHOTOS = {"data": "set", "batch_size": 4, "repeats": 1, "device": "cpu"}


@pytest.mark.parametrize(
    ("framework", "fault", "starved"),
    [("torch", SLOW_DISK, True), ("jax", SLOW_DISK, True), ("torch", SLOW_STEP, False)],
    ids=["torch-starved", "jax-starved", "fed"],
)
def test_a_result_says_when_input_is_the_bottleneck(framework, fault, starved):
    write_class_folders("set")
    python = {framework: faulty_python(*fault)}
    (result,) = trainmark.run(
        "lenet", framework=framework, python=python, steps=16, warmup=4, threads=2, **PHOTOS
    )
    assert (result.input_wait_share > 0.2) == starved
    assert any("input is the bottleneck" in warning for warning in result.warnings) == starved


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_input_only_times_the_pipeline_and_trains_nothing(framework):
    write_class_folders("set")
    options = PHOTOS | {"input_only": True, "epochs": 2, "warmup": 1}
    (result,) = trainmark.run("resnet50", framework=framework, **options)
    assert (result.status, result.samples) == ("ok", 48)
    assert (result.loss.first, result.flops_per_second, result.accuracy) == (None, None, None)
    assert result.workload.input_shape == (224, 224, 3)


@pytest.mark.slow
def test_an_image_that_is_damaged_past_the_check_is_named_by_every_loader(monkeypatch):
    monkeypatch.setattr("trainmark.data.image_check.IMAGES_CHECKED", 2)
    write_class_folders("set")
    os.truncate("set/train/green/3.jpg", 800)
    results = trainmark.run("lenet", epochs=1, warmup=0, mode="loop,fit", **PHOTOS)
    results = [result for result in results if result.status != "unsupported"]
    assert [(result.status, result.throughput) for result in results] == [("failed", None)] * 5
    assert all("green/3.jpg is corrupt" in result.reason for result in results)


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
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


def test_tensorflows_shards_train_alike_in_all_four():
    write_with_tensorflow("shards")
    options = {"data": "shards", "epochs": 3, "batch_size": 8, "warmup": 0, "repeats": 1}
    results = trainmark.run("lenet", mode="loop,fit", **options)
    results = [result for result in results if result.status != "unsupported"]
    assert [(result.status, result.samples) for result in results] == [("ok", 3 * 24)] * 5
    for result in results:
        assert (result.workload.classes, result.accuracy) == (3, 1.0)
        assert result.loss.first == pytest.approx(results[1].loss.first, rel=1e-3)
        assert result.loss.epochs == pytest.approx(results[1].loss.epochs, abs=2e-3)
        assert 0 < result.input_wait_share < 1
