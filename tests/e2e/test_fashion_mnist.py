"""The commands and readers, on the whole of a published data set."""

import signal
from pathlib import Path

import numpy as np
import pytest

from support.commands import cli, wait_until
from support.datasets import fashion_mnist
from trainmark.data.arrays import load_arrays
from trainmark.data.check import check_dataset


def test_fashion_mnist_is_read_whole():
    dataset = check_dataset(fashion_mnist())
    assert (dataset.input_shape, dataset.classes) == ((28, 28, 1), 10)
    splits = load_arrays(dataset)
    assert np.bincount(splits["train"].labels).tolist() == [6000] * 10
    assert np.bincount(splits["test"].labels).tolist() == [1000] * 10
    assert splits["train"].images.mean() / 255 == pytest.approx(0.2860, abs=1e-4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_pack_leaves_no_shard(background, number):
    command = background("data", "pack", fashion_mnist(), "shards", "--shards=200")
    wait_until(lambda: len(list(Path("shards").glob(".*/train-*"))) > 2)
    command.process.send_signal(number)
    command.process.wait(60)
    left = [path.name for path in Path("shards").iterdir()]
    assert all(name.startswith(".packing") for name in left)
    assert len(left) == (number == signal.SIGKILL)
    assert "no data set" in cli("run", "lenet", "--data=shards").stderr
