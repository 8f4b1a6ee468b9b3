"""Sorting files into splits by their names and their folders' names, each sample only once."""

import glob
import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from trainmark.data.files import naming_errors, some, visible_entries
from trainmark.data.formats.findings import Findings
from trainmark.data.formats.stated import read_stated
from trainmark.data.split_names import (
    TESTING,
    TRAINING,
    last_split_in,
    plain_split_of,
    preference,
    subject_of,
)
from trainmark.errors import InputError

_DEEPEST, _MOST_FOLDERS_WITHOUT, _HEAD_BYTES = 3, 30, 4096
# Names that start with so many letters in common are those of one set.
_LETTERS_ALIKE = 8
# What people add to the name of a file that they have made from another.
_DERIVED = re.compile(
    r"[-_. ](?:copy(?: \d+)?|\(\d+\)|bak|backup|old|orig(?:inal)?|shuf(?:fled)?|clean(?:ed)?|small"
    r"|tiny|subset|sample|tok(?:eni[sz]ed)?|bpe(?:[._]?\d+k?)?|spm|lower|norm|char|ids)(?=[-_. ]|$)"
)
_ENDING = re.compile(r"(?:\.(?:txt|text|tokens|raw|jsonl?|ndjson|tar|tgz|gz))+$")
_NUMBERED = re.compile(r"\d+(?:-of-(?P<total>\d+)(?:-[0-9a-f]{8,})?)?")


def files_below(path: Path, name: re.Pattern[str]) -> Iterator[Path]:
    """The shallowest first. A large tree whose first folders have none is not searched on."""
    if not path.is_dir():
        yield from [path] if name.fullmatch(path.name) else []
        return
    waiting, seen, has_any = deque([(path, 0)]), set[Path](), False
    while waiting and (has_any or len(seen) < _MOST_FOLDERS_WITHOUT):
        folder, depth = waiting.popleft()
        if folder.resolve() in seen or not (
            os.access(folder, os.R_OK) or last_split_in(folder.name)
        ):
            continue
        seen.add(folder.resolve())
        for entry in visible_entries(folder):
            if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and Path(entry).is_dir()):
                waiting += [(Path(entry), depth + 1)] if depth < _DEEPEST else []
            elif name.fullmatch(entry.name):
                has_any = True
                yield Path(entry)


def split_at(file: Path, root: Path) -> str | None:
    """A folder that is named only for a split overrules the files in it."""
    folders = file.relative_to(root).parts[-2::-1]
    names = [*(name for name in folders if name.isalpha()), file.name, *folders]
    return next(filter(None, map(last_split_in, names)), None)


def sort_into_splits(found: Findings, files: list[Path], or_all: bool = False) -> None:
    """Where none is named for training, those of no split are for it, or else, if asked, all."""
    if not files:
        raise InputError(f"{found.path} changed after it was checked.")
    if not found.path.is_dir():
        found.files["train"] = files
        return
    named: dict[str | None, list[Path]] = {}
    root, common = found.path, Path(os.path.commonpath([file.parent for file in files]))
    found.stated = read_stated(root, common)
    if any(last_split_in(file.name) in TRAINING for file in files):
        # A folder that holds them all is no split, whatever its name.
        root = common
    titles = _titles(files, root) if or_all and not found.stated.train else []
    if titles and found.stated.test is None:
        found.warnings.append(
            f"{some(map(found.name, titles))} in {found.path} is trained on with the other files, "
            "since its name is taken for a title. If it is a split, name it train or test"
        )
    for file in files:
        named.setdefault(None if file in titles else split_at(file, root), []).append(file)
    trained_on = next((name for name in TRAINING if name in named), None)
    train = named.get(trained_on) or (files if or_all else [])
    tests = sorted(named.keys() & TESTING, key=lambda name: preference(name, trained_on))
    test = named[tests[0]] if tests else []
    if found.stated.test is not None:
        test = _matching(found, files, found.stated.test)
    if found.stated.train is not None:
        train = _matching(found, files, found.stated.train)
    if found.stated.test is None:
        test = sorted(set(test) - set(train))
    train = sorted(set(train) - set(test))
    if not train:
        raise InputError(
            f"{found.path} has no training files, only {some(map(found.name, files))}. To train "
            f"on those, {found.stated.advice(train=pattern_of(found, files[0]))}."
        )
    unnamed = sorted(set(named.get(None, ())) - {*train, *test})
    is_clear = (
        test or found.stated.train or any(plain_split_of(f.name.split(".")[0]) for f in train)
    )
    if or_all and unnamed and not is_clear and all(last_split_in(file.name) for file in train):
        found.warnings.append(
            f"only {some(map(found.name, train))} in {found.path} is trained on, because of its "
            f"name, and not {some(map(found.name, unnamed))}. To train on all, "
            f"{found.stated.advice(train=found.name(train[0].with_name('*')))}"
        )
    found.leave_out(sorted({*files} - {*train, *test}), "not the training or the test split")
    found.files = {"train": without_copies(found, train), "test": without_copies(found, test)}


def _titles(files: list[Path], root: Path) -> list[Path]:
    """Of files among those of no split, such as `strangers_on_a_train.txt` beside `emma.txt`."""
    subjects = {file: subject_of(Path(file.name.removesuffix(".gz")).stem) for file in files}
    alike = Counter(subject[:_LETTERS_ALIKE] for subject in subjects.values())
    titles = [
        file
        for file, subject in subjects.items()
        if " " in subject and alike[subject[:_LETTERS_ALIKE]] == 1 and last_split_in(file.name)
        if not split_at(file.with_name("x"), root)
    ]
    others = {split_at(file, root) for file in files if file not in titles}
    return titles if None in others and others.isdisjoint(TRAINING) else []


def find_shards(path: Path, shards: Iterable[Path]) -> Findings:
    found = Findings(path)
    sort_into_splits(found, list(shards))
    train, test = (_sets(found, files) for files in found.files.values())
    if len(train) > 1 and found.stated.train is None:
        root = found.stated.file.parent
        raise InputError(
            f"there are several sets of training files: {some(root / name for name in train)}. "
            "Give --data the folder or file of one, or "
            f"{found.stated.advice(train=next(iter(train)))}."
        )
    if len(test) > 1 and found.stated.test is None:
        # The set that lies with the training files, such as that of the same configuration.
        home = found.files["train"][0].parent
        chosen = min(test, key=lambda pattern: test[pattern][0].parent != home)
        found.files["test"] = test.pop(chosen)
        found.left_out[some(test)] = "other test sets"
        found.warnings.append(
            f"{path} has several test sets, and {chosen} was taken. To choose another, "
            f"{found.stated.advice(test=next(iter(test)))}"
        )
    for files in found.files.values() if path.is_dir() else ():
        for pattern, present in _sets(found, files).items():
            totals = [int(m["total"]) for m in _NUMBERED.finditer(present[0].name) if m["total"]]
            if totals and totals[-1] != len(present):
                found.warnings.append(
                    f"{path} has {len(present)} of the {totals[-1]} shards that {pattern} promises"
                )
    return found


def without_copies(found: Findings, files: list[Path]) -> list[Path]:
    """Of files whose names differ only as those of copies do, the one with the plainest name."""
    alike: dict[Path, list[Path]] = {}
    for file in sorted(files, key=lambda file: len(file.name)):
        name = _ENDING.sub("", _DERIVED.sub("", file.name.lower()))
        alike.setdefault(file.parent / name, []).append(file)
    kept = sorted(first for first, *_ in alike.values())
    if len(kept) > 2 and (whole := _whole_among(kept)):
        kept = [whole]
    copies = sorted({*files} - {*kept})
    found.leave_out(copies, "another copy of the same split")
    if doubtful := [file for file in copies if file.with_suffix("") not in kept]:
        found.warnings.append(
            f"{some(map(found.name, doubtful))} in {found.path} was taken for a copy of other "
            "files there, and left out. If it is more data, number it like a shard; if it is the "
            "one to use, give it a folder of its own"
        )
    return kept


def _whole_among(files: list[Path]) -> Path | None:
    """A file that is the others joined together, as `cat` and `split` leave it."""
    with naming_errors(files[0].parent):
        sizes = {file: file.stat().st_size for file in files}
        whole = max(files, key=sizes.__getitem__)
        if 2 * sizes[whole] != sum(sizes.values()) or re.search(r"\d", whole.stem):
            return None
        heads = {}
        for file in files:
            with file.open("rb") as stream:
                heads[file] = stream.read(_HEAD_BYTES)
    head = heads.pop(whole)
    return whole if any(map(head.startswith, filter(None, heads.values()))) else None


def pattern_of(found: Findings, file: Path) -> str:
    """That of the shards that were written together with this one."""
    name = _NUMBERED.sub(lambda m: f"*-of-{m['total']}*" if m["total"] else "*", file.name)
    return str(Path(glob.escape(found.name(file.parent)), name))


def _sets(found: Findings, files: list[Path]) -> dict[str, list[Path]]:
    sets: dict[str, list[Path]] = {}
    for file in files:
        # Names that say nothing of a split, such as Spark's, may differ in any way.
        is_free = not last_split_in(file.name) and "-of-" not in file.name
        pattern = pattern_of(found, file.with_name("*") if is_free else file)
        sets.setdefault(pattern, []).append(file)
    return sets


def _matching(found: Findings, files: list[Path], pattern: str) -> list[Path]:
    root = found.stated.file.parent
    matched = {root / name for name in glob.glob(pattern, root_dir=root)}  # noqa: PTH207
    if chosen := [file for file in files if file in matched or file.parent in matched]:
        return chosen
    raise InputError(
        f"{found.stated.file}: '{pattern}' matches none of {some(map(found.name, files))}."
    )
