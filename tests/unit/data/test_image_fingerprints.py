"""A copy of a set of images has its fingerprint, and other images or labels have another."""

import gzip
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from support.datasets import photo, write_cifar, write_files
from support.formats import WRITERS
from trainmark.data.check import check_dataset


def fingerprint(path):
    return check_dataset(Path(path)).fingerprint


def flip(name, place):
    content = bytearray(Path(name).read_bytes())
    content[place] ^= 1
    Path(name).write_bytes(content)


def repaint(name):
    photo("blue").save(content := io.BytesIO(), "JPEG")
    Path(name).write_bytes(content.getvalue())


def resave(key):
    arrays = dict(np.load("set/digits.npz"))
    np.savez("set/digits.npz", **arrays | {key: 1 - arrays[key]})


def relabel_cifar100():
    path = Path("set/cifar-100-python/test")
    shutil.copy(path.with_name("train"), path)


# One change of an image, and one of a label.
CHANGES = {
    "idx": (
        lambda: flip("set/train-images-idx3-ubyte", 999),
        lambda: flip("set/t10k-labels-idx1-ubyte", -1),
    ),
    "cifar10": (lambda: flip("set/data_batch_3.bin", 999), lambda: flip("set/test_batch.bin", 0)),
    "cifar100": (lambda: flip("set/cifar-100-python/train", 999), relabel_cifar100),
    "numpy": (lambda: resave("x_test"), lambda: resave("y_train")),
    "flowers102": (
        lambda: repaint("set/jpg/image_00004.jpg"),
        lambda: savemat("set/imagelabels.mat", {"labels": [[2, 2, 1, 2]]}),
    ),
    "image-list": (
        lambda: repaint("set/b.jpg"),
        lambda: write_files("set", {"val_list.txt": "d.jpg 0"}),
    ),
    "image-folders": (
        lambda: repaint("set/val/a/1.jpg"),
        lambda: Path("set/train/a/2.jpg").rename("set/train/b/2.jpg"),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_copy_matches_and_a_change_does_not(name):
    WRITERS[name]("set")
    shutil.copytree("set", "else/where", copy_function=shutil.copy)
    seen = [fingerprint("set")]
    assert seen == [fingerprint("else/where")] == [fingerprint("else")]
    for change in CHANGES[name]:
        change()
        assert fingerprint("set") not in seen
        seen.append(fingerprint("set"))


def test_moving_an_image_between_the_splits_is_a_change():
    WRITERS["image-list"]("set")
    before = fingerprint("set")
    write_files("set", {"train_list.txt": "a.jpg 0\nb.jpg 0", "val_list.txt": "c.jpg 1\nd.jpg 1"})
    assert fingerprint("set") != before


def test_arrays_match_however_they_are_packed():
    write_cifar("binary", "binary")
    write_cifar("python", 4)
    assert fingerprint("binary") == fingerprint(shutil.make_archive("cifar", "zip", "python"))
    WRITERS["idx"]("plain")
    files = Path("plain").iterdir()
    write_files("packed", {f"{file.name}.gz": gzip.compress(file.read_bytes()) for file in files})
    assert fingerprint("plain") == fingerprint("packed")
