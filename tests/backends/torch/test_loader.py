"""PyTorch's loader, and its faster resizing."""

import time
from contextlib import closing, nullcontext
from types import SimpleNamespace

import numpy as np
from PIL import Image

from support.datasets import photo, write_class_folders
from support.images import centre_crops, encoded
from trainmark.data.feeds import Loader, as_fault


def test_the_fast_paths_give_the_same_pixels():
    from trainmark.backends.torch.feeder import _resize

    write_class_folders("set", 1, 0)
    smooth = photo("red", size=(9, 7)).resize((901, 703), Image.Resampling.BICUBIC)
    images = [encoded(smooth, "PNG"), encoded(smooth), encoded(photo("blue"))]
    pixels = centre_crops(images, 50).astype(int)
    assert np.abs(pixels[0] - pixels[1]).mean() < 1.5, "a JPEG decoded at a smaller scale"
    assert np.abs(centre_crops(images, 50, _resize) - pixels).max() <= 1


def test_a_slow_reader_gets_each_batch_of_pytorchs_loader_intact():
    import torch

    from trainmark.backends.torch.feeder import TorchFeeder

    def load(step, _resize):
        return np.full((2, 4, 4, 3), step, np.uint8), np.full(2, step), as_fault("")

    ones = np.ones((4, 3), np.float32)
    loader = Loader(load=load, shape=(2, 4, 4, 3), scale=ones, shift=0 * ones, workers=2)
    setup = SimpleNamespace(tuning=True, channels_last=True, device="cpu", weight_dtype="float32")
    with closing(TorchFeeder(setup, nullcontext(), torch.device("cpu")).load(loader)) as batches:
        taken = [(next(batches), time.sleep(0.02))[0] for _ in range(20)]
    assert [(images.unique().tolist(), labels[0]) for images, labels in taken] == [
        ([step], step) for step in range(20)
    ]
