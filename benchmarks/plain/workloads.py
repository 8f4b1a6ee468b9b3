"""The sizes that the plain scripts and trainmark both train at."""

from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    batch_size: int
    # Of one image, channels last, or of one row of words.
    shape: tuple[int, ...]
    classes: int
    parameters: int

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        random, shape = np.random.default_rng(0), (self.batch_size, *self.shape)
        if len(self.shape) == 1:
            words, following = random.integers(self.classes, size=(2, *shape))
            return words, following
        images = random.standard_normal(shape, np.float32)
        return images, random.integers(self.classes, size=self.batch_size)


WORKLOADS = {
    "resnet20": Workload(64, (32, 32, 3), 10, 272_474),
    "fcn5": Workload(256, (28, 28, 1), 10, 14_205_962),
    "lstm-ptb": Workload(64, (32,), 10_000, 6_180_624),
    "gpt2": Workload(1, (64,), 50_257, 124_439_808),
}
RESNET20_WIDTHS = [16] * 3 + [32] * 3 + [64] * 3
# PyTorch's and Paddle's LSTM layers have a second bias.
SECOND_BIASES = {"lstm-ptb": 2 * 4 * 256}
