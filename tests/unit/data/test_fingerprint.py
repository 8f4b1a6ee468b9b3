"""A digest of data that only a native model reads."""

import shutil
from pathlib import Path

import pytest

from trainmark.data.own_files import fingerprint_path


def of(folder):
    return fingerprint_path(Path(folder), Path(folder, "results"))


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    for name in ("cat/1.bin", "cat/2.bin", "dog/1.bin"):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_bytes(name.encode() * 1000)


def test_a_copy_matches_whatever_running_leaves_beside_it():
    shutil.copytree("data", "elsewhere/copy", copy_function=shutil.copyfile)
    for name in (".DS_Store", "results/record.json", "model.py", "cache.lock"):
        Path("elsewhere/copy", name).parent.mkdir(exist_ok=True)
        Path("elsewhere/copy", name).write_text("x")
    Path("elsewhere/copy/loop").symlink_to(".")
    assert of("elsewhere/copy") == of("data") != of("absent")


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("data/cat/2.bin").write_bytes(bytes(9000)),
        lambda: Path("data/cat/2.bin").rename("data/dog/0.bin"),
        lambda: Path("data/dog/1.bin").unlink(),
    ],
)
def test_other_contents_or_labels_do_not_match(change):
    before = of("data")
    change()
    assert of("data") != before


def test_a_huge_file_is_not_read_whole():
    with Path("huge").open("wb") as file:
        file.truncate(2**40)
        before = of("huge")
        file.seek(2**40 - 1)
        file.write(b"x")
    assert of("huge") != before
