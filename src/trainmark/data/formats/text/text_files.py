"""What the text formats share: finding the files of each split."""

import re
from pathlib import Path

from trainmark.data.files import child_named, naming_errors, open_decompressed, visible_entries
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.split_files import sort_into_splits, split_at
from trainmark.data.split_names import TRAINING, last_split_in

_TEXT_SUFFIXES = (".txt", ".text", ".tokens", ".raw", ".md")
_ABOUT_THE_TEXT = re.compile(
    r"readme|licen[cs]e|vocab|requirements\.|makefile|merges\.txt|dict\.|(?:bpe[._]?)?codes?$"
    r"|(?:md5|sha\d+)sums?|.*[-_.]vocab\b"
    # Penn Treebank comes with a second copy that is spelt out in characters.
    r"|.*\.char\."
)
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff")


def text_root(folder: Path) -> Path:
    """aclImdb's archive unpacks into a folder of that name."""
    return child_named(folder, "aclimdb") or folder


def candidates(path: Path) -> list[Path]:
    """The files that could be text to train on: the folder's own, and those of its splits."""
    return [f for f in _files(path) if f == path or not _ABOUT_THE_TEXT.match(f.name.lower())]


def plain_text(path: Path) -> list[Path]:
    files = candidates(path)
    return [file for file in files if _is_named_as_text(file) or _is_bare_text(file)]


def sort_text(found: Findings, files: list[Path]) -> None:
    sort_into_splits(found, files, or_all=True)
    others = {*_files(found.path)} - {*files, found.stated.file}
    found.leave_out(sorted(others), "not text to train on")
    if found.path.is_dir():
        folders = {Path(e.path) for e in visible_entries(text_root(found.path)) if Path(e).is_dir()}
        found.leave_out(
            sorted(folders - {file.parent for file in files}), "folders beside the text"
        )


def outweigh_plain_text(path: Path, tables: list[Path]) -> bool:
    """Whether these are the data, and not a copy of the text beside them or notes on it."""

    def weight(files: list[Path]) -> tuple[bool, int]:
        is_named = any(split_at(file, path) in TRAINING for file in files)
        return is_named, sum(file.stat().st_size for file in files if file.exists())

    if not tables or not path.is_dir():
        return bool(tables)
    text = plain_text(path)
    return not text or (not weight(text)[0] and weight(tables) > weight(text))


def is_binary(file: Path) -> bool:
    with naming_errors(file), open_decompressed(file) as stream:
        head = stream.read(4096)
    return b"\0" in head and not head.startswith(_WIDE_MARKS)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = [Path(entry.path) for entry in visible_entries(text_root(path))]
    texts = [last_split_in(each.name) for each in entries if _is_named_as_text(each)]
    folders = [e for e in entries if e.is_dir() and e.name.isalpha() and last_split_in(e.name)]
    # Beside the training file, such a folder holds a second copy or something else.
    if {*texts}.isdisjoint(TRAINING) and (
        not texts or any(e.name.lower() == "train" for e in folders)
    ):
        entries += [Path(entry.path) for folder in folders for entry in visible_entries(folder)]
    return [each for each in entries if each.is_file()]


def _is_named_as_text(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(_TEXT_SUFFIXES)


def _is_bare_text(file: Path) -> bool:
    return not file.suffix and not is_binary(file)
