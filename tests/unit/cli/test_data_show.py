"""`data show`."""

import json

from support.datasets import write_class_folders, write_files, write_idx
from support.formats import jpeg
from support.in_process import cli


def test_it_prints_what_was_recognised_and_what_was_left_out():
    write_class_folders("set/archive", train=2, val=1)
    write_files("set/archive", {"test/[red]/1.jpg": jpeg(), "[bold]\x1b/1.jpg": jpeg()})
    finished = cli("data", "show", "set")
    rows = [" ".join(line.split()) for line in finished.stdout.splitlines()]
    assert (finished.returncode, finished.stderr) == (0, "")
    assert rows[:5] == [
        "Path set",
        "Format image-folders",
        "Training 6 images",
        "Test 3 images",
        "Classes 3: blue, green, red",
    ]
    assert rows[6].startswith("Left out set/archive/[bold]")
    assert "\x1b" not in finished.stdout
    assert rows[7:] == ["set/archive/test: another split is tested on"]


def test_json_has_the_same_facts():
    write_idx("set", train=12, test=5, shape=(8, 6))
    shown = json.loads(cli("data", "show", "set", "--json").stdout)
    assert len(shown.pop("fingerprint")) == 16
    assert shown == {
        "format": 1,
        "path": "set",
        "data_format": "idx",
        "task": "images",
        "unit": "images",
        "splits": {"train": 12, "test": 5},
        "shape": [8, 6, 1],
        "classes": 4,
        "class_names": [],
        "left_out": [],
        "warnings": [],
    }


def test_text_is_counted_in_tokens():
    write_files("set", {"train.txt": "a b c\n", "valid.txt": "a\n"})
    rows = [" ".join(line.split()) for line in cli("data", "show", "set").stdout.splitlines()]
    assert rows[2:4] == ["Training 4 tokens", "Test 2 tokens"]


def test_a_refusal_is_bad_input():
    write_files("set", {"train/1.jpg": jpeg(), "test/1.jpg": jpeg()})
    finished = cli("data", "show", "set", "--json")
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "set/train has no class folders" in finished.stderr
