"""What the text formats share: finding the files of each split."""

import re
from pathlib import Path

from trainmark.data.files import TEST_NAMES, child_named, visible_entries


def text_root(folder: Path) -> Path:
    """aclImdb's archive unpacks into a folder of that name."""
    return child_named(folder, "aclimdb") or folder


def split_files(path: Path) -> tuple[list[Path], list[Path]]:
    """Training files and test files, by their names. Where none says `train`, all are for it."""
    if not path.is_dir():
        return [path], []
    files = [
        Path(entry.path)
        for entry in visible_entries(text_root(path))
        if entry.is_file() and not re.match(r"readme|licen[cs]e|vocab", entry.name.lower())
        # Penn Treebank comes with a second copy that is spelt out in characters.
        if ".char." not in entry.name
    ]
    named = {name: [f for f in files if name in _name_parts(f)] for name in ("train", *TEST_NAMES)}
    test_files = next((named[name] for name in TEST_NAMES if named[name]), [])
    return (named["train"], test_files) if named["train"] else (files, [])


def _name_parts(file: Path) -> list[str]:
    return re.split(r"[-_.]", file.name.lower())
