"""Images that are replaced under the same names between two runs."""

import shutil
from pathlib import Path

import pytest

from support.commands import BRIEF_FLAGS, cli
from support.datasets import photo, write_class_folders

pytestmark = pytest.mark.usefixtures("numpy_backend")


def resume():
    flags = ["--framework=numpy", "--data=set", "--results=results", "--resume", *BRIEF_FLAGS]
    finished = cli("run", "lenet", *flags)
    assert finished.returncode == 0
    return finished.stderr


def test_a_fresh_copy_resumes_and_larger_images_are_neither_resumed_nor_compared():
    write_class_folders("set")
    assert "timing" in resume()
    shutil.copytree("results", "base")

    shutil.copytree(Path("set").rename("original"), "set", copy_function=shutil.copyfile)
    assert "timing" not in resume()

    for file in Path("set").rglob("*.jpg"):
        photo(file.parent.name, size=(120, 88)).save(file)
    assert "starts a new series, since the data changed" in resume()
    compared = cli("compare", "base", "results")
    assert compared.returncode == 3
    assert "inconclusive" in compared.stdout
    assert "the data changed" in compared.stdout
