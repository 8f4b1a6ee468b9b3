"""Parquet's row groups, shared by processes as a loader forks them."""

import subprocess
import sys

import pytest

import trainmark
from support.shards import colours, write_parquet

# Each of three forked workers takes every third step, as a DataLoader's do.
FORKED = """
import os
from dataclasses import replace
from pathlib import Path
from trainmark.data import photos
from trainmark.data.check import check_dataset
from trainmark.data.formats.shards import parquet_images
from trainmark.data.image_sets import open_images
from trainmark.data.order import Order

def noted(file, column, group, read=parquet_images._images):
    os.write(1, b"group %d\\n" % group)
    return read(file, column, group)

dataset = replace(check_dataset(Path("set")), input_shape=(8, 8, 3))
parquet_images._images = noted
order = Order(samples=120, batch_size=8, seed=0)
loader = photos.training_loader(open_images(dataset)["train"], dataset, order, 3)
for worker in range(3):
    if not os.fork():
        for step in range(worker, order.steps, 3):
            pixels, labels, _ = loader.load(step, None)
            for brightest, label in zip(pixels.mean((1, 2)).argmax(1), labels):
                os.write(1, b"sample %d %d\\n" % (brightest, label))
        os._exit(0)
for worker in range(3):
    os.wait()
"""


def test_forked_workers_unpack_each_row_group_once_between_them():
    write_parquet("set", per_group=10, train=colours(120))
    lines = subprocess.check_output([sys.executable, "-c", FORKED], text=True).splitlines()
    groups = [f"group {number}" for number in range(12)]
    # The classes are blue, green and red.
    assert sorted(lines) == sorted(groups + 40 * ["sample 2 0", "sample 1 1", "sample 0 2"])


@pytest.mark.usefixtures("numpy_backend")
def test_one_device_and_two_train_alike_on_row_groups():
    write_parquet("set", per_group=4, train=colours(48), test=colours(5))
    options = {"global_batch_size": 8, "epochs": 1, "warmup": 0, "repeats": 1, "device": "cpu"}
    one, two = trainmark.run("lenet", framework="numpy", data="set", devices="1,2", **options)
    assert [rank.samples for rank in two.ranks] == [24, 24]
    assert (one.samples, two.loss.last) == (48, pytest.approx(one.loss.last, rel=1e-3))
