"""Finding and checking images."""

import os
import struct
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from support.datasets import COLOURS, photo, write_class_folders, write_files
from support.images import centre_crops, encoded
from trainmark import InputError
from trainmark.data.check import check_dataset
from trainmark.data.image_sets import open_images


def labels_by_name(path, split="train"):
    images = open_images(check_dataset(Path(path)))[split]
    return {Path(images[n].name).name: images[n].label for n in range(len(images))}


def test_a_messy_folder_just_works():
    folder = Path("set/rouge foncé")
    (folder / "more").mkdir(parents=True)
    red = photo("red")
    red.save(folder / "UPPER.JPG")
    red.convert("CMYK").save(folder / "cmyk.jpeg")
    red.convert("RGBA").save(folder / "really a png.JPEG", "PNG")
    red.convert("P").save(folder / "more/été.gif")
    red.save(folder / "no extension", "JPEG")
    Path("set/grey").mkdir()
    Image.new("L", (9, 700), 100).save("set/grey/8.jpg")
    Image.fromarray(np.full((1, 1), 100 * 257, np.uint16)).save("set/grey/16.png")
    write_files(
        "set",
        dict.fromkeys(["grey/._8.jpg", ".cache/1.jpg", "grey/Thumbs.db", "notes.txt"], "junk"),
    )

    dataset = check_dataset(Path("set"))
    assert (dataset.classes, dataset.count("train"), dataset.count("test")) == (2, 7, 0)
    colours = centre_crops(open_images(dataset)["train"]).mean((1, 2))
    assert colours == pytest.approx(np.array([(100,) * 3] * 2 + [COLOURS["red"]] * 5), abs=6)


@pytest.mark.parametrize(
    ("folders", "counts"),
    [
        ("training/a training/b training/c validation/a", (3, 3, 1)),
        ("seg_train/a seg_train/b seg_test/b", (2, 2, 1)),
        ("bus car train", (3, 3, 0)),
        ("train/a/images train/b/images val/images", (2, 2, 0)),
        ("first/a first/b second/a second/b", None),
    ],
)
def test_splits_are_told_from_classes(folders, counts):
    write_files("set", {f"{name}/1.jpg": encoded(photo("red")).content for name in folders.split()})
    if counts is None:
        with pytest.raises(InputError, match="first, second in set each hold a, b, so the classes"):
            check_dataset(Path("set"))
    else:
        dataset = check_dataset(Path("set"))
        assert (dataset.classes, dataset.count("train"), dataset.count("test")) == counts


def test_validation_folders_keep_the_training_labels():
    write_class_folders("set", train=1, val=1)
    Path("set/val/blue/0.jpg").unlink()
    Path("set/val/red/0.jpg").rename("set/val/red/red.jpg")
    assert labels_by_name("set", "test") == {"0.jpg": 1, "red.jpg": 2}
    Path("set/val/red").rename("set/val/pink")
    with pytest.raises(InputError, match="pink is not one of the classes"):
        check_dataset(Path("set"))


@pytest.mark.parametrize(
    "listing",
    [
        "a/café 1.JPEG 4\nb.jpg 0\n",
        "\ufeffa\\café 1.jpeg\t4\r\n\r\n# the rest\r\ntrain/b.jpg   0 \r\n",
        'file,label\r"a/café 1.JPEG",4\rb.jpg;0;',
        unicodedata.normalize("NFD", "a/café 1.JPEG 4\nb.jpg 0\n"),
        "a/café 1.JPEG 4\nb.jpg 0\n".encode("utf-16"),
        "a/café 1.JPEG 4\nb.jpg 0\n".encode("cp1252"),
    ],
    ids=range(6),
)
def test_an_image_list_reads_the_same_however_it_was_saved(listing):
    image = encoded(photo("red")).content
    files = {"train/a/café 1.JPEG": image, "train/b.jpg": image, "val_set/c.jpg": image}
    write_files("set", files | {"train.txt": listing, "val.txt": "c.jpg 2"})
    assert (
        labels_by_name("set") == labels_by_name("set/train.txt") == {"café 1.JPEG": 4, "b.jpg": 0}
    )
    assert labels_by_name("set", "test") == {"c.jpg": 2}


@pytest.mark.parametrize(
    ("line", "message"), [("b.jpg 1", "there is no image b.jpg"), ("a.jpg cat", "expected")]
)
def test_a_bad_line_of_a_list_is_named(line, message):
    write_files("set", {"a.jpg": encoded(photo("red")).content, "train.txt": f"a.jpg 0\n{line}"})
    with pytest.raises(InputError, match=f"train.txt, line 2: {message}"):
        check_dataset(Path("set"))


def test_flowers_train_on_the_larger_official_split():
    write_files(
        "set", {f"jpg/image_{n:05}.jpg": encoded(photo("red")).content for n in range(1, 6)}
    )
    savemat(
        "set/imagelabels.mat",
        {"labels": np.array([[77, 1, 102, 5, 5]], np.uint8)},
        do_compression=True,
    )
    savemat("set/setid.mat", {"trnid": [[2]], "valid": [[4]], "tstid": [[1, 3, 5]]})
    assert labels_by_name("set") == {
        "image_00001.jpg": 76,
        "image_00003.jpg": 101,
        "image_00005.jpg": 4,
    }
    assert labels_by_name("set", "test") == {"image_00002.jpg": 0}
    Path("set/jpg/image_00003.jpg").unlink()
    with pytest.raises(InputError, match=r"lacks jpg/image_00003\.jpg"):
        check_dataset(Path("set"))


def claim_size(path, side):
    png = bytearray(encoded(photo("red"), "PNG").content)
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    path.write_bytes(png)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: os.truncate(path, path.stat().st_size - 200), "is corrupt"),
        (lambda path: path.write_bytes(b""), "is not an image"),
        (lambda path: os.truncate(path, 2**33), "the limit is 64 MiB"),
        (lambda path: claim_size(path, 9_000), "limit of 80,000,000 pixels"),
        (lambda path: claim_size(path, 60_000), "limit of 80,000,000 pixels"),
    ],
)
def test_a_bad_image_is_named_before_any_work(damage, message):
    write_class_folders("set", 2, 0)
    damage(Path("set/train/green/1.jpg"))
    with pytest.raises(InputError, match=f"green/1.jpg .*{message}"):
        check_dataset(Path("set"))
