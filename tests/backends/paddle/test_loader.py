"""What Paddle's loader leaves behind."""

from pathlib import Path

import trainmark
from support.commands import BRIEFLY, wait_until
from support.datasets import write_class_folders


def test_paddles_loader_leaves_nothing_in_shared_memory():
    write_class_folders("set")
    before = set(Path("/dev/shm").glob("paddle_*"))
    options = BRIEFLY | {"batch_size": 4, "warmup": 0}
    (result,) = trainmark.run("lenet", framework="paddle", data="set", **options)
    assert result.status == "ok"
    wait_until(lambda: set(Path("/dev/shm").glob("paddle_*")) <= before, 5)
