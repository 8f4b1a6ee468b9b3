"""Which folders of a set of images are wrappers, splits and classes. No image is read for this."""

import re
from collections.abc import Iterator
from pathlib import Path

from trainmark.data.files import settings_lines, several_sets, some
from trainmark.data.formats.images.image_files import normalized
from trainmark.data.formats.images.image_tree import FEW_IMAGES, Tree
from trainmark.data.notes import Notes
from trainmark.data.split_names import (
    TESTING,
    TRAINING,
    is_aside,
    other_words,
    plain_split_of,
    preference,
    split_of,
    subject_of,
    words,
)

_CLASS_LIST = re.compile(r"class(es|_?names?)\.txt|categories.*\.txt", re.IGNORECASE)
_IMAGES = re.compile(r"(jpe?g)?(images?|imgs?)|jpe?g|data(set)?", re.IGNORECASE)
_PART = re.compile(r"part|shard|batch|chunk|fold|images?|imgs?")
# These may well name a class, unless another folder shows that they are splits.
_EVERYDAY_WORDS = ("train", "valid", "dev")
_UNLABELLED = ("unlabeled", "unlabelled", "pred", "predict")
# Among more folders than this, one such as `train_station` is a class.
_MOST_SPLITS = 6


class Layout:
    def __init__(self, path: Path) -> None:
        self.path, self.tree, self.notes = path, Tree(), Notes()
        # From the path down to the folder of the training images.
        self.trail: list[Path] = []
        # The training folder of each. Empty where the images are not sorted by class.
        self.classes: dict[str, Path] = {}
        # In order of preference.
        self.tests: list[Path] = []
        # The class of each, where they are of one class, as `cat/test` and `cat_test` are.
        self.test_classes: dict[Path, str] = {}
        # Why the folders alone cannot be read.
        self.problem: str | None = None
        self._descend(path)

    @property
    def train(self) -> Path:
        return self.trail[-1]

    def class_folders(self, folder: Path) -> dict[str, Path]:
        """By name. SUN397 and Places group theirs under the first letter."""
        holders = self.tree.holders(folder)
        if all(map(self._is_initial, holders)):
            holders = [leaf for each in holders for leaf in self._leaves(each)]
        return {normalized(each.relative_to(folder).as_posix()): each for each in holders}

    def _descend(self, folder: Path) -> None:
        self.trail.append(folder)
        holders = self.tree.holders(folder)
        if plain_split_of(folder.name) in TRAINING and len(self.trail) > 1:
            holders = self._without_copies(holders)
        if self._are_tested(holders):
            self.classes = {normalized(each.name): each for each in holders}
            return None
        if self._take_named_for_both(holders):
            return None
        if trains := self._training_folders(holders):
            train = self._choose(trains)
            self._add_tests([each for each in holders if split_of(each.name) in TESTING], train)
            others = [each for each in holders if not (split_of(each.name) or is_aside(each.name))]
            if others and not self.tests:
                self._warn_of_choice(train, others)
            return self._descend(train)
        self._add_tests(list(filter(self._is_held_out, holders)), folder)
        holders = self._without_copies([each for each in holders if each not in self.tests])
        if inner := self._wrapped(folder, holders):
            return self._descend(inner)
        if len(holders) > 1 and not all(is_aside(each.name) for each in holders):
            self._take_classes(folder, holders)
        return None

    def _are_tested(self, holders: list[Path]) -> bool:
        """Folders of images that a test folder has too are classes, whatever their names."""
        names = {each.name for each in holders}
        return (
            len(names) > 1
            and any(names == {each.name for each in self.tree.groups(test)} for test in self.tests)
            and not any(self.tree.groups(each) or _IMAGES.fullmatch(each.name) for each in holders)
            and not _are_parts(holders)
        )

    def _take_named_for_both(self, holders: list[Path]) -> bool:
        """Whether they are folders of images such as `cat_train`, `cat_test` and `dog_train`."""
        names = {each: subject_of(each.name) for each in holders}
        trains = {names[each]: each for each in holders if split_of(each.name) in TRAINING}
        tests = {each: names[each] for each in holders if split_of(each.name) in TESTING}
        if not (
            len(trains) > 1
            and len(trains) + len(tests) == len(holders)
            and trains.keys() == set(tests.values())
            and all(name and not is_aside(name) and not _PART.fullmatch(name) for name in trains)
            and not any(map(self.tree.groups, holders))
        ):
            return False
        self.classes, self.test_classes = dict(sorted(trains.items())), tests
        self.tests = sorted([*self.tests, *tests], key=lambda e: preference(split_of(e.name)))
        self.notes.warnings.append(
            f"the names of the folders in {self.train} are taken to give the classes "
            f"{some(self.classes)}. To state the classes, sort the images into train/CLASS"
        )
        return True

    def _training_folders(self, holders: list[Path]) -> list[Path]:
        named = [each for each in holders if split_of(each.name) in TRAINING]
        tests = [each.name for each in holders if split_of(each.name) in TESTING]
        sorted_by_class = [
            each
            for each in named
            if (plain_split_of(each.name) or len(holders) <= _MOST_SPLITS)
            and (len(self.tree.holders(each)) > 1 or self._has_classes(each))
        ]
        found = sorted_by_class or [
            each
            for each in named
            for test in tests
            if (plain_split_of(each.name) and plain_split_of(test))
            or other_words(each.name) == other_words(test)
            or (len(holders) == len(named) + len(tests) and plain_split_of(each.name))
        ]
        images = [each for each in dict.fromkeys(found) if not is_aside(each.name)]
        return images or found

    def _choose(self, trains: list[Path]) -> Path:
        first, *others = sorted(trains, key=lambda each: len(each.name))
        if others and other_words(first.name):
            self.problem = (
                f"{first.parent} has several training folders: "
                f"{some(each.name for each in trains)}. "
                "Rename one of them to train, or give --data that folder."
            )
        elif others:
            self._warn_of_choice(first, others)
        return first

    def _warn_of_choice(self, chosen: Path, others: list[Path]) -> None:
        self.notes.warnings.append(
            f"{chosen} is trained on, and not {some(each.name for each in others)} beside it. "
            "To train on another folder, give it to --data"
        )

    def _add_tests(self, folders: list[Path], train: Path) -> None:
        self.tests += sorted(
            (each for each in folders if not is_aside(each.name)),
            key=lambda each: (
                preference(split_of(each.name), split_of(train.name)),
                other_words(each.name) != other_words(train.name),
                len(each.name),
            ),
        )

    def _is_held_out(self, folder: Path) -> bool:
        """A test folder with no training folder beside it."""
        split = plain_split_of(folder.name)
        if split not in TESTING or self._has_splits(folder):
            return False
        return split not in _EVERYDAY_WORDS or self._has_classes(folder)

    def _without_copies(self, holders: list[Path]) -> list[Path]:
        """Archives often hold the classes again, in a folder among them."""
        names, kept = {each.name for each in holders}, []
        for each in holders:
            inside = {inner.name for inner in self._inner_groups(each)}
            if len(inside) > 1 and inside <= names - {each.name}:
                self.notes.left_out[each] = "a second copy of the classes beside it"
            else:
                kept.append(each)
        return kept

    def _wrapped(self, folder: Path, holders: list[Path]) -> Path | None:
        """The one folder that holds the whole set."""
        main = [each for each in holders if not is_aside(each.name)] or holders
        if len(main) > 1:
            nested = list(filter(self._has_classes, main))
            if len(nested) != 1 or not self._has_splits(nested[0]):
                return None
            self._warn_of_choice(nested[0], [each for each in main if each not in nested])
            return nested[0]
        if not main or self._has_classes(main[0]):
            return main[0] if main else None
        # `mask` and `no_mask` are two classes, while `masks` and `images` are none.
        is_generic = bool(_IMAGES.fullmatch(main[0].name) or plain_split_of(main[0].name))
        is_alone = len(holders) == 1 or is_generic or bool(self.tree.groups(main[0]))
        return main[0] if is_alone and self.tree.listing(folder).images < FEW_IMAGES else None

    def _take_classes(self, folder: Path, holders: list[Path]) -> None:
        if listed := self._listed_classes(folder):
            self.classes = listed
        elif all(map(self._is_initial, holders)):
            self.classes = self.class_folders(folder)
        elif any(map(self._has_splits, holders)):
            self._take_class_first(folder, holders)
        elif images := self._beside_masks(holders):
            self.classes = images
        elif not _are_parts(holders):
            self.classes = {normalized(each.name): each for each in holders}
            self._doubt_classes(folder, holders)

    def _beside_masks(self, holders: list[Path]) -> dict[str, Path]:
        """Each class's `images`, if all have such a folder and otherwise only such as `masks`."""
        classes, unread = {}, []
        for each in holders:
            inside = self.tree.groups(each)
            main = [inner for inner in inside if not is_aside(inner.name)]
            if len(inside) < 2 or len(main) != 1 or not _IMAGES.fullmatch(main[0].name):
                return {}
            if self._has_classes(main[0]) or self.tree.listing(each).tables or split_of(each.name):
                return {}
            classes[normalized(each.name)] = main[0]
            unread += [inner for inner in inside if inner not in main]
        self.notes.left_out |= dict.fromkeys(unread, "not the images of its class")
        return classes

    def _take_class_first(self, folder: Path, holders: list[Path]) -> None:
        for each in holders:
            inside = self.tree.groups(each)
            trains = [inner for inner in inside if plain_split_of(inner.name) in TRAINING]
            if len(trains) != 1 or self._has_classes(trains[0]) or self.tree.listing(each).tables:
                self.classes, self.problem = {}, several_sets(folder, holders)
                return
            self.classes[normalized(each.name)] = trains[0]
            self._add_tests([one for one in inside if split_of(one.name) in TESTING], each)
        self.test_classes = {each: normalized(each.parent.name) for each in self.tests}
        self.tests.sort(key=lambda each: preference(split_of(each.name)))

    def _doubt_classes(self, folder: Path, holders: list[Path]) -> None:
        in_split = any(split_of(each.name) for each in self.trail[1:])
        inside = {frozenset(inner.name for inner in self._inner_groups(each)) for each in holders}
        file = folder / "classes.txt"
        is_stated = file.is_file() and self.classes.keys() == {
            normalized(line) for line in settings_lines(file) if line
        }
        if is_stated:
            return
        if not in_split and len(inside) == 1 and len(shared := sorted(inside.pop())) > 1:
            outer, inner = some((each.name for each in holders), 3), some(shared, 3)
            self.problem = (
                f"the folders {outer} in {folder} each hold {inner}, so the classes are unclear. "
                f"If they are {inner}, list the images in {folder}/train.csv with the columns "
                f"image and label. If they are {outer}, list those names in {file}. If the outer "
                "folders are splits or versions, name them train and val, or give --data one."
            )
        if nested := [each.name for each in holders if self._has_classes(each)]:
            self.notes.warnings.append(
                f"each folder in {folder} is taken as one class, although there are further "
                f"folders in {some(nested)}. If those are the classes, list their paths in "
                f"{folder}/classes.txt, or give --data the folder that holds them"
            )
        for each in holders if not in_split else ():
            last = words(each.name)[-1:]
            is_doubtful = plain_split_of(each.name) or set(last) & {*TESTING, *_UNLABELLED}
            if is_doubtful and not (each.name.lower() == "valid" and (folder / "invalid").exists()):
                self.notes.warnings.append(
                    f"{each} is taken as a class, and trained on. If it is a split, move it away, "
                    "or give --data the folder to train on"
                )

    def _listed_classes(self, folder: Path) -> dict[str, Path]:
        """Only a list of deeper folders says more than the folders do."""
        for each in dict.fromkeys([folder, *self.trail]):
            for file in self.tree.listing(each).tables:
                if not _CLASS_LIST.fullmatch(file.name):
                    continue
                lines = filter(None, settings_lines(file))
                names = sorted({re.sub(r"\s+\d+$", "", line).strip("/") for line in lines})
                if any("/" in name for name in names) and all(
                    self.tree.holds_images(folder / name) and (folder / name).is_dir()
                    for name in names
                ):
                    self.notes.left_out[file] = ""
                    return {normalized(name): folder / name for name in names}
        return {}

    def _inner_groups(self, folder: Path) -> list[Path]:
        return self.tree.groups(self.tree.innermost(folder))

    def _has_classes(self, folder: Path) -> bool:
        return len(self._inner_groups(folder)) > 1

    def _has_splits(self, folder: Path) -> bool:
        while len(inner := self.tree.groups(folder)) == 1 and not split_of(inner[0].name):
            folder = inner[0]
        return bool(self._training_folders(inner))

    def _is_initial(self, folder: Path) -> bool:
        inner = self.tree.groups(folder) if len(folder.name) == 1 and folder.name.isalpha() else []
        initial = folder.name.lower()
        return bool(inner) and all(
            each.name.lower().startswith(initial) and each.name[1:2].isalpha() for each in inner
        )

    def _leaves(self, folder: Path) -> Iterator[Path]:
        inner = self.tree.groups(folder)
        if not inner or self.tree.listing(folder).images:
            yield folder
        else:
            for each in inner:
                yield from self._leaves(each)


def _are_parts(folders: list[Path]) -> bool:
    """Such as `images_001` and `images_002`, which only divide a large set."""
    stems = {tuple(word for word in words(each.name) if not word.isdigit()) for each in folders}
    (stem, *others) = stems
    return not others and bool(stem) and bool(_PART.fullmatch(stem[-1]))
