"""Paddle's loader."""

from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import trainmark
from support.commands import BRIEFLY, wait_until
from support.datasets import write_class_folders

from .child import in_paddle
from .trainers import configure


def test_paddles_loader_leaves_nothing_in_shared_memory():
    write_class_folders("set")
    before = set(Path("/dev/shm").glob("paddle_*"))
    options = BRIEFLY | {"batch_size": 4, "warmup": 0}
    (result,) = trainmark.run("lenet", framework="paddle", data="set", **options)
    assert result.status == "ok"
    wait_until(lambda: set(Path("/dev/shm").glob("paddle_*")) <= before, 5)


@in_paddle
def test_the_loader_is_asked_for_batches_on_the_card(paddle):
    loader = SimpleNamespace(scale=np.ones((1, 3)), shift=np.ones((1, 3)), workers=1, load=None)
    with mock.patch.object(paddle.io.DataLoader, "__iter__", autospec=True) as opened:
        opened.return_value = iter(())
        list(configure(device="gpu").load(loader))
    assert not opened.call_args.args[0].pin_memory
