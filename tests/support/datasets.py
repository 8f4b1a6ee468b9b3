"""Small data sets in the real formats."""

import gzip
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

CIFAR_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def fashion_mnist():
    folder = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    if not folder.is_dir() and not os.environ.get("CI"):
        pytest.skip("install Debian's dataset-fashion-mnist, or set FASHION_MNIST to its folder")
    return folder


def idx_bytes(values):
    header = bytes([0, 0, 8, values.ndim]) + struct.pack(f">{values.ndim}I", *values.shape)
    return header + values.astype(np.uint8).tobytes()


def write_idx(folder, train=100, test=30, shape=(28, 28), gzipped=False):
    """Each class brightens a band of rows, so a working model learns it at once."""
    folder, random, written = Path(folder), np.random.default_rng(0), {}
    folder.mkdir(parents=True, exist_ok=True)
    for split, prefix, count in (("train", "train", train), ("test", "t10k", test)):
        labels = np.arange(count) % 4
        images = random.integers(64, size=(count, *shape), dtype=np.uint8)
        images[np.arange(shape[0]) * 4 // shape[0] == labels[:, None]] += 190
        written[split] = (images, labels)
        for name, values in (("images-idx3", images), ("labels-idx1", labels)):
            path = folder / f"{prefix}-{name}-ubyte{'.gz' if gzipped else ''}"
            path.write_bytes(gzip.compress(idx_bytes(values)) if gzipped else idx_bytes(values))
    return written


def python2_pickle(pixels, labels):
    """The opcodes that Python 2 wrote for the published batches."""

    def text(content):
        return b"T" + struct.pack("<i", len(content)) + content

    def integer(value):
        return b"J" + struct.pack("<i", value)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\x00K\x01\x87R(K\x03" + text(b"|") + b"NNN"
    dtype += integer(-1) + integer(-1) + b"K\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b")
    array += b"\x87R(K\x01" + integer(len(pixels)) + integer(3072) + b"\x86" + dtype
    array += b"\x89" + text(pixels.tobytes()) + b"tb"
    listed = b"](" + b"".join(integer(label) for label in labels) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(b"labels") + listed + b"u."


def write_cifar(folder, form, per_batch=8):
    """`form` is "binary", "python2" or a pickle protocol."""
    folder, random = Path(folder), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    pixels = random.integers(256, size=(6, per_batch, 3072), dtype=np.uint8)
    labels = (np.arange(6 * per_batch) % 10).reshape(6, -1)
    for name, data, classes in zip(CIFAR_BATCHES, pixels, labels, strict=True):
        if form == "binary":
            records = np.column_stack([classes.astype(np.uint8), data])
            (folder / f"{name}.bin").write_bytes(records.tobytes())
        elif form == "python2":
            (folder / name).write_bytes(python2_pickle(data, classes.tolist()))
        else:
            batch = {b"data": data, b"labels": list(classes)}
            (folder / name).write_bytes(pickle.dumps(batch, protocol=form))
    return pixels, labels


def write_cifar100(folder, train, test, binary=False):
    """The fine labels count down from 99."""
    random, written = np.random.default_rng(0), {}
    for name, count in (("train", train), ("test", test)):
        pixels, fine = (
            random.integers(256, size=(count, 3072), dtype=np.uint8),
            99 - np.arange(count),
        )
        batch = {b"data": pixels, b"coarse_labels": list(fine // 5), b"fine_labels": list(fine)}
        records = np.column_stack([fine // 5, fine, pixels]).astype(np.uint8).tobytes()
        write_files(folder, {f"{name}.bin": records} if binary else {name: pickle.dumps(batch)})
        written[name] = pixels
    names = [f"kind{number}" for number in range(100)]
    meta = {"meta": pickle.dumps({"fine_label_names": names})}
    write_files(folder, {"fine_label_names.txt": "\n".join(names)} if binary else meta)
    return written


COLOURS = {"blue": (20, 20, 230), "green": (20, 230, 20), "red": (230, 20, 20)}


def photo(colour, seed=0, size=(60, 44)):
    noise = np.random.default_rng(seed).integers(-20, 20, (size[1], size[0], 3))
    return Image.fromarray((noise + COLOURS[colour]).astype(np.uint8))


def write_class_folders(folder, train=8, val=3):
    """That many JPEGs of each of three colours."""
    for split, count in (("train", train), ("val", val)):
        for colour in COLOURS:
            for number in range(count):
                path = Path(folder, split, colour, f"{number}.jpg")
                path.parent.mkdir(parents=True, exist_ok=True)
                photo(colour, number).save(path)


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_reviews(folder, count):
    """Each review is 1 to 14 words long, and its last word gives it away."""
    write_files(
        folder,
        {
            f"{split}/{kind}/{number}_7.txt": "Well, " * (number % 14) + f"{verdict}!"
            for split in ("train", "test")
            for kind, verdict in (("pos", "Good"), ("neg", "Bad"))
            for number in range(count)
        },
    )
