"""Images on disk, as people have them. Each image's one pixel holds its true class and split."""

import functools
import io
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from support.datasets import write_files
from trainmark import InputError
from trainmark.data.check import check_dataset
from trainmark.data.image_sets import open_images

KINDS = ("cat", "dog", "owl")
USES = ("train", "test", "unused")
# The numbers of the images of each use, unless a layout numbers them all from 0.
NUMBERS = {"train": range(9), "test": range(9, 15), "unused": range(15, 21)}


@functools.cache
def png(label, use):
    Image.new("RGB", (1, 1), (label, USES.index(use), 0)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def fields(number):
    label = number % 3
    hot = ",".join(str(int(label == each)) for each in range(3))
    return {
        "n": number,
        "id": number + 1,
        "c": KINDS[label],
        "l": label,
        "l1": label + 1,
        "hot": hot,
    }


def images(pattern, use="train", numbers=None):
    return {pattern.format(**fields(n)): png(n % 3, use) for n in numbers or NUMBERS[use]}


def both(pattern):
    return images(pattern) | images(pattern, "test")


def rows(pattern, use="train", numbers=None):
    return "".join(pattern.format(**fields(n)) + "\n" for n in numbers or NUMBERS[use])


def lists(pattern, train, test, header=""):
    return {train: header + rows(pattern), test: header + rows(pattern, "test")}


def json_rows(use):
    found = ({"file_name": f"{n}.png", "label": n % 3, "text": f"a {n}"} for n in NUMBERS[use])
    return "".join(json.dumps(row) + "\n" for row in found)


SORTED = images("train/{c}/{n}.png") | images("val/{c}/{n}.png", "test")
FLAT_TEST = images("test/{n}.png", "unused", range(6))
JUNK = {"README.md": "x", "__MACOSX/a/train/cat/1.png": "x", "a/annotations/1.xml": "<a/>"}


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


# Each has its files, and a part of each warning that it must give.
LAYOUTS = {
    "doubled splits": (
        images("seg_train/seg_train/{c}/{n}.png")
        | images("seg_test/seg_test/{c}/{n}.png", "test")
        | images("seg_pred/seg_pred/{n}.png", "unused"),
    ),
    "deep wrappers": (under("a/b/c/d/e/f/g/h/i/j/k", SORTED) | JUNK,),
    "a wrapper named as a split": (under("test_data", SORTED),),
    "splits inside the training folder": (under("train", SORTED),),
    "the whole set again": (SORTED | under("chest_xray", SORTED),),
    "the training split again": (
        SORTED | images("seg_train/seg_train/{c}/{n}.png", "unused"),
        "and not seg_train",
    ),
    "the classes again": (images("{c}/{n}.png") | images("flowers/{c}/{n}.png", "unused"),),
    "a split inside itself": (
        SORTED
        | images("train/train/{c}/{n}.png", "unused")
        | images("val/val/{c}/{n}.png", "unused"),
    ),
    "masks beside": (images("images/{c}/{n}.png") | images("masks/{c}/{n}.png", "unused"),),
    "unlabelled val, labelled test": (
        images("Training/{c}/{n}.png")
        | images("val/unknown/{n}.png", "unused")
        | images("Testing/{c}/{n}.png", "test"),
    ),
    "a test folder among the classes": (images("{c}/{n}.png") | FLAT_TEST,),
    "a sorted test folder among the classes": (
        images("{c}/{n}.png") | images("test_set/{c}/{n}.png", "test"),
    ),
    "splits inside the classes": (
        images("{c}/train/{n}.png") | images("{c}/test/{n}.png", "test"),
    ),
    "classes named for their split": (
        images("train/train_{c}/{n}.png") | images("test/test_{c}/{n}.png", "test"),
    ),
    "folders named for a class and a split": (
        images("{c}_train/{n}.png")
        | images("{c}_val/{n}.png", "test")
        | images("{c}_test/{n}.png", "unused"),
        "give the classes cat, dog, owl",
    ),
    "classes under their initials": (
        images("train/{c[0]}/{c}/{n}.png") | images("val/{c[0]}/{c}/{n}.png", "test"),
    ),
    "listed classes": (
        images("animals/{c}/{n}.png", numbers=[0, 1, 3, 4, 6, 7])
        | images("birds/{c}/{n}.png", numbers=[2, 5, 8])
        | {"classes.txt": "animals/cat\nanimals/dog\nbirds/owl\n"},
    ),
    "labels in names": (images("train/train/{c}.{n}.png") | under("test1", FLAT_TEST), "names"),
    "labels in the names of both splits": (
        images("train/{c}_{n}.png") | images("test/{c} ({n}).png", "test"),
        "set/train are taken",
        "set/test are taken",
    ),
    "Tiny ImageNet": (
        images("train/{c}/images/{n}.png")
        | images("val/images/val_{n}.png", "test")
        | {"val/val_annotations.txt": rows("val_{n}.png\t{c}\t0\t0\t9\t9", "test")}
        | FLAT_TEST,
    ),
    "Kaggle's ImageNet, whose training table is partial": (
        images("ILSVRC/Data/CLS-LOC/train/{c}/t_{n}.png")
        | images("ILSVRC/Data/CLS-LOC/val/v_{n}.png", "test")
        | {
            "ILSVRC/ImageSets/CLS-LOC/val.txt": rows("v_{n} {id}", "test"),
            "LOC_train_solution.csv": "ImageId,PredictionString\nt_0,cat 1 2 3 4\nt_1,dog 1 2 3 4",
            "LOC_val_solution.csv": "ImageId,PredictionString\n"
            + rows("v_{n},{c} 1 2 3 4 {c} 5 6 7 8 ", "test"),
        },
    ),
    "numbers for a flat val": (
        images("train/{c}/{n}.png")
        | images("val/{n}.png", "test")
        | {"val.txt": rows("{n}.png {l}", "test")},
        "count the class folders from 0",
    ),
    "GTSRB": (
        images("Train/0000{l}/{n}.png")
        | images("Test/{n}.png", "test")
        | images("Meta/{n}.png", "unused")
        | {"Train.csv": "Width,ClassId,Path\n" + rows("1,{l},Train/0000{l}/{n}.png")}
        | {"Test.csv": "Width,ClassId,Path\n" + rows("1,{l},Test/{n}.png", "test")},
    ),
    "Kaggle's ids, which both splits use": (
        images("train/{n}.png")
        | FLAT_TEST
        | {"trainLabels.csv": "id,label\n" + rows("{n},{c}")}
        | {"sampleSubmission.csv": "id,label\n" + rows("{n},{c}", numbers=range(1, 6))},
    ),
    "Kaggle's labels.csv": (
        under("a/b", images("train/x{n}.png") | FLAT_TEST)
        | {"a/b/labels.csv": "id,breed\n" + rows("x{n},{c}")},
    ),
    "Kaggle's train_images": (
        images("train_images/x{n}.png")
        | images("test_images/x{n}.png", "unused")
        | {"train.csv": "id_code,diagnosis\n" + rows("x{n},{l}")}
        | {"test.csv": "id_code\n" + rows("x{n}", "unused")},
    ),
    "a test table of placeholders": (
        images("images/{n}.png")
        | images("images/{n}.png", "unused")
        | {"train.csv": "image,label\n" + rows("{n}.png,{c}")}
        | {"test.csv": "image,label\n" + rows("{n}.png,-1", "unused")},
    ),
    "two tables, with ids that both use": (
        images("train/{n}.png")
        | images("test/{n}.png", "test", range(6))
        | {"train.csv": "id,class\n" + rows("{n},{c}")}
        | {"test.csv": "id,class\n" + rows("{n},{c}", numbers=range(6))},
    ),
    "pandas' index, and another machine's paths": (
        both("images/{n}.png")
        | lists("{id},/kaggle/input/x/images/{n}.png,{l}.0", "train.csv", "val.csv", ",path,y\n"),
    ),
    "ids that lost their zeros": (
        images("images/{id:05}.png") | {"labels.csv": "id,label\n" + rows("{id},{c}")},
    ),
    "one-hot": (
        both("images/i{n}.png") | lists("i{n},{hot}", "train.csv", "val.csv", "id,cat,dog,owl\n"),
    ),
    "Roboflow": (
        images("train/{n}.png")
        | images("valid/{n}.png", "test")
        | lists(
            "{n}.png, {hot}", "train/_classes.csv", "valid/_classes.csv", "filename, a, b, c\n"
        ),
    ),
    "HAM10000": (
        images("images_part_1/i{n}.png", numbers=range(3))
        | images("images_part_2/i{n}.png", numbers=range(3, 9))
        | {"HAM_metadata.csv": "lesion_id,image_id,dx,sex\n" + rows("h{n},i{n},{c},male")},
        "column 'dx'",
    ),
    "a column of splits": (
        both("img/{n}.png")
        | images("img/{n}.png", "unused")
        | {
            "data.csv": "file;split;species\n"
            + rows("{n}.png;Test;{c}", "unused")
            + rows("{n}.png;train;{c}")
            + rows("{n}.png;valid;{c}", "test")
        },
    ),
    "a column of splits, over class folders": (
        both("{c}/{n}.png")
        | {"x.csv": "name,is_valid\n" + rows("{n}.png,False") + rows("{n}.png,True", "test")},
    ),
    "one table for both folders": (
        images("train/{n}.png")
        | images("test/{n}.png", "test")
        | {"labels.csv": "image,label\n" + rows("{n}.png,{c}") + rows("{n}.png,{c}", "test")},
    ),
    "labels apart from the splits": (
        both("images/i{n}.png")
        | lists("i{n}", "splits/train.txt", "splits/test.txt")
        | {"labels.csv": "id,label\n" + rows("i{n},{c}") + rows("i{n},{c}", "test")},
    ),
    "Hugging Face's metadata.jsonl": (
        images("data/train/{n}.png")
        | images("data/test/{n}.png", "test")
        | {f"data/{use}/metadata.jsonl": json_rows(use) for use in USES[:2]},
    ),
    "Hugging Face's metadata.csv, over folders that are no classes": (
        images("train/x/{n}.png", numbers=range(4))
        | images("train/y/{n}.png", numbers=range(4, 9))
        | images("test/x/{n}.png", "test")
        | {
            "train/metadata.csv": "file_name,label\n"
            + rows("x/{n}.png,{c}", numbers=range(4))
            + rows("y/{n}.png,{c}", numbers=range(4, 9)),
            "test/metadata.csv": "file_name,label\n" + rows("x/{n}.png,{c}", "test"),
        },
    ),
    "captions beside class folders": (
        images("{c}/{n}.png") | {"metadata.csv": "file_name,text\n" + rows("{c}/{n}.png,no {n}")},
    ),
    "Food-101": (
        under("food-101", both("images/{c}/{n}.png"))
        | lists("{c}/{n}", "food-101/meta/train.txt", "food-101/meta/test.txt")
        | {"food-101/meta/classes.txt": "cat\ndog\nowl\n"},
    ),
    "CUB-200": (
        both("images/00{l1}.{c}/{n}.png")
        | images("segmentations/00{l1}.{c}/{n}.png", "unused", range(15))
        | {
            "images.txt": rows("{id} 00{l1}.{c}/{n}.png", numbers=range(15)),
            "image_class_labels.txt": rows("{id} {l1}", numbers=range(15)),
            "train_test_split.txt": rows("{id} 0", "test") + rows("{id} 1"),
        },
        "count from 1",
    ),
    "Imagenette, whose table has noisy labels": (
        SORTED
        | {
            "noisy_imagenette.csv": "path,noisy_labels_0,noisy_labels_50,is_valid\n"
            + rows("train/{c}/{n}.png,{c},cat,False")
            + rows("val/{c}/{n}.png,{c},{c},True", "test")
        },
    ),
    "DTD": (
        both("images/{c}/{n}.png")
        | images("images/{c}/{n}.png", "unused")
        | lists("{c}/{n}.png", "labels/train1.txt", "labels/val1.txt")
        | lists("{c}/{n}.png", "labels/val10.txt", "labels/train10.txt")
        | {"labels/test1.txt": rows("{c}/{n}.png", "unused")},
        "not train10.txt",
    ),
    "MIT Indoor": (
        both("Images/{c}/{n}.png") | lists("{c}/{n}.png", "TrainImages.txt", "TestImages.txt"),
    ),
    "Places365": (
        images("data_256/{c[0]}/{c}/{n}.png")
        | images("val_256/v{n}.png", "test")
        | {"places365_train_standard.txt": rows("/{c[0]}/{c}/{n}.png {l}")}
        | {"places365_val.txt": rows("v{n}.png {l}", "test")},
    ),
    "Oxford Pets": (
        both("images/{c}_{n}.png")
        | images("annotations/trimaps/{c}_{n}.png", "unused", range(15))
        | lists("{c}_{n} {l1} 1 1", "annotations/trainval.txt", "annotations/test.txt"),
        "column 2",
        "count from 1",
    ),
    "Caffe, wrapped": (
        under("a", images("train/{c}/{n}.png") | images("val/{n}.png", "test"))
        | {"a/train.txt": rows("{c}/{n}.png {l}"), "a/val.txt": rows("{n}.png {l}", "test")},
    ),
    "Caffe, from 1": (
        both("{n}.png") | lists("{n}.png {l1}", "train.txt", "val.txt"),
        "count from 1",
    ),
    "MXNet": (both("{n}.png") | lists("{n}\t{l}.000000\t{n}.png", "train.lst", "val.lst"),),
    "labels of several words": (
        both("images/00{n}.png") | lists("00{n} great {c}", "train.txt", "test.txt"),
    ),
    "a table to train on, and folders to test on": (
        images("train/{n}.png")
        | images("val/{c}/{n}.png", "test")
        | {"train.csv": "image,label\n" + rows("{n}.png,{c}")},
    ),
}


def read(path):
    """For each split, its images' true class and use, and the label that they were given."""
    dataset, found = check_dataset(Path(path)), {}
    for split, each in open_images(dataset).items():
        encoded = [each[index] for index in range(len(each))]
        pixels = [Image.open(io.BytesIO(image.content)).getpixel((0, 0)) for image in encoded]
        found[split] = sorted(
            (p[0], USES[p[1]], e.label) for p, e in zip(pixels, encoded, strict=True)
        )
    return dataset, found


def right(use, count):
    return sorted((n % 3, use, n % 3) for n in range(count))


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_each_image_its_class_and_split(name):
    files, *warnings = LAYOUTS[name]
    write_files("set", files)
    dataset, found = read("set")
    tested = 6 if png(0, "test") in files.values() else 0
    assert found == {"train": right("train", 9), "test": right("test", tested)}
    assert dataset.classes == 3
    assert len(dataset.warnings) == len(warnings), dataset.warnings
    assert all(part in whole for part, whole in zip(warnings, dataset.warnings, strict=True))
    if png(0, "unused") in files.values():
        assert dataset.left_out


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("Food-101", "food-101/meta/train.txt"),
        ("DTD", "labels/train1.txt"),
        ("CUB-200", "images.txt"),
        ("Roboflow", "train/_classes.csv"),
        ("a column of splits", "data.csv"),
        ("Kaggle's ImageNet, whose training table is partial", "ILSVRC/Data/CLS-LOC"),
    ],
)
def test_a_table_or_an_inner_folder_can_be_named(name, path):
    write_files("set", LAYOUTS[name][0])
    assert read(f"set/{path}")[1] == {"train": right("train", 9), "test": right("test", 6)}


FLAT = images("images/i{n}.png")
REFUSED = {
    "train has no class folders": images("train/{n}.png") | FLAT_TEST,
    "names of its images give no classes": images("train/IMG_{n}.png")
    | images("train/DSC_{n}.png"),
    "images has no class folders": FLAT | images("masks/i{n}.png"),
    "set has no class folders": images("part_1/{n}.png") | images("part_2/{n}.png"),
    "only test images, in val": images("val/{c}/{n}.png"),
    "several training folders: train_a, train_b": images("train_a/{c}/{n}.png")
    | images("train_b/{c}/{n}.png"),
    "several data sets: set/a, set/b": under("a", SORTED) | under("b/c", SORTED),
    "'colour', 'shape'. Rename one of them to 'label'": FLAT
    | {"train.csv": "id,colour,shape\n" + rows("i{n},{c},round")},
    "several lists of training images": FLAT
    | {"family_train.txt": rows("i{n} {c}"), "maker_train.txt": rows("i{n} {l}")},
    "no column, folder or file name gives their classes": FLAT
    | {"train.csv": "id,price\n" + rows("i{n},{l}.5")},
    "line 2: there is no image i99": FLAT | {"train.csv": "id,label\ni99,cat\n" + rows("i{n},{c}")},
    "line 1: there is no image i98": FLAT | {"train.csv": "i98,cat\n" + rows("i{n},{c}")},
    "line 11: there is no image 10": images("train/{n}.png")
    | images("test/{n}.png", "test")
    | {"train.csv": "id,label\n" + rows("{n},{c}") + "10,cat"},
    "val.txt, line 3: there is no image 2.png": images("train/{n}.png")
    | images("val/{n}.png", "test", range(2))
    | {"train.txt": rows("{n}.png {l}"), "val.txt": rows("{n}.png {l}", numbers=range(3))},
    "line 1: expected one JSON object": images("{n}.png")
    | {"metadata.jsonl": "// mine\n" + json_rows("train")},
    "could be set/large/i0.png or set/small/i0.png": images("large/i{n}.png", "test", range(9))
    | images("small/i{n}.png")
    | {"train.csv": "id,label\n" + rows("i{n},{c}")},
    "no training images, but only '0', '1'": FLAT
    | {"labels.csv": "id,label,split\n" + rows("i{n},{c},0") + "i1,dog,1"},
    "'fox' is not one of the classes": images("train/{c}/{n}.png")
    | images("val/{n}.png", numbers=range(501))
    | {"val.csv": rows("{n}.png,{c}", numbers=range(500)) + "500.png,fox"},
    "line 10: expected one JSON object": images("{n}.png")
    | {"metadata.jsonl": json_rows("train") + '{"file_name'},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_ambiguous_or_wrong_is_refused(message):
    write_files("set", REFUSED[message])
    with pytest.raises(InputError) as refusal:
        check_dataset(Path("set"))
    assert message in str(refusal.value)


WARNED = {
    "further folders in pets": images("pets/{c}/{n}.png") | images("cars/{n}.png"),
    "set/train is taken as a class": images("{c}/{n}.png") | images("train/{n}.png"),
    "test_list.mat may set some aside": images("Images/{c}/{n}.png") | {"test_list.mat": "x"},
    "If each folder is a data set": under("a", FLAT | {"labels.csv": rows("i{n},{c}")})
    | under("b", FLAT | {"labels.csv": rows("i{n},{c}")}),
    "3 of the test images are also trained on": FLAT
    | {"train.csv": rows("i{n},{c}"), "val.csv": rows("i{n},{c}", numbers=range(3))},
    "have the split 'trian'": FLAT
    | {"a.csv": "id,label,split\n" + rows("i{n},{c},train", numbers=range(8)) + "i8,owl,trian"},
    "have no label": FLAT | {"train.csv": rows("i{n},{c}", numbers=range(8)) + "i8,"},
    "set/cars_test is taken as a class": images("{c}/{n}.png") | images("cars_test/{n}.png"),
    "taken from column 'age'": FLAT | {"train.csv": "id,age\n" + rows("i{n},2{l}")},
    "9 of the training rows": FLAT | {"train.csv": 2 * rows("i{n},{c}")},
    "makes 21 classes, but only 3 occur": FLAT | {"train.txt": rows("i{n}.png {l}0")},
    "several labels, such as 'cat dog'": FLAT
    | {"train.csv": "id,tags\n" + rows("i{n},{c}", numbers=range(8)) + "i8,cat dog"},
    "hardly differ": FLAT | {"train.csv": rows("i{n},{c}", numbers=range(8)) + "i8,Owl"},
    "every test image in set/test.txt has the same label": both("{n}.png")
    | {"train.txt": rows("{n}.png {l}"), "test.txt": rows("{n}.png 0", "test")},
}


@pytest.mark.parametrize("warning", WARNED)
def test_what_may_be_misread_is_warned_of(warning):
    write_files("set", WARNED[warning])
    assert warning in " ".join(check_dataset(Path("set")).warnings)


@pytest.mark.parametrize(
    "names",
    [
        ("mask", "no_mask"),
        ("invalid", "valid"),
        ("bullet_train", "test_tube"),
        ("0", "1"),
        ("class_0", "class_1"),
        ("A", "B"),
        ("photos", "screenshots"),
    ],
)
def test_classes_with_unlucky_names_stay_classes(names):
    write_files("set", {f"{name}/{n}.png": png(0, "train") for name in names for n in range(2)})
    assert check_dataset(Path("set")).class_names == names


def test_a_test_folder_shows_that_any_name_is_a_class():
    names = ("figures", "test", "train")
    files = [f"{split}/{name}/1.png" for split in ("train", "val") for name in names]
    write_files("set", dict.fromkeys(files, png(0, "train")))
    dataset = check_dataset(Path("set"))
    assert (dataset.class_names, dataset.count("test"), dataset.warnings) == (names, 3, ())


def test_a_table_sorted_by_label_overrules_folders_that_are_no_classes(monkeypatch):
    monkeypatch.setattr("trainmark.data.formats.images.table_cells._SAMPLED_ROWS", 4)
    names = {n: f"{'xy'[n % 2]}/{n}.png" for n in sorted(range(9), key=lambda n: n % 3)}
    table = "".join(f"{name},{KINDS[n % 3]}\n" for n, name in names.items())
    files = {name: png(n % 3, "train") for n, name in names.items()}
    write_files("set", files | {"labels.csv": "image,label\n" + table})
    assert read("set")[1]["train"] == right("train", 9)


def test_what_is_left_out_is_named_with_its_reason():
    extras = {"train/cover.png": png(0, "unused"), "train/empty/notes.md": "x"}
    write_files("set", SORTED | FLAT_TEST | under("copy", SORTED) | extras)
    assert check_dataset(Path("set")).left_out == (
        "1 of the images in set/train: in no class folder",
        "set/copy: not part of the training or test split",
        "set/test: another split is tested on",
        "set/train/empty: no images",
    )


def test_links_are_followed_but_never_in_a_loop():
    write_files("elsewhere", SORTED)
    Path("set").mkdir()
    for name in ("train", "val"):
        Path("set", name).symlink_to(Path("elsewhere", name).absolute())
    for link in ("set/again", "set/train/again", "set/train/cat/again"):
        Path(link).symlink_to(Path("set").absolute())
    Path("set/train/dog/self").symlink_to("self")
    assert read("set")[1] == {"train": right("train", 9), "test": right("test", 6)}


def test_an_unrelated_tree_is_not_searched_to_its_end(monkeypatch):
    for number in range(30 * 30):
        Path(f"set/a/b/{number // 30}/{number}").mkdir(parents=True)
    monkeypatch.setattr("trainmark.data.formats.images.image_tree._SEARCH", 20)
    monkeypatch.setattr("trainmark.data.formats.images.listed_images._MOST_PLACES", 5)
    monkeypatch.setattr("trainmark.data.check._MOST_FOLDERS", 1)
    opened, scandir = set(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: opened.add(str(path)) or scandir(path))
    with pytest.raises(InputError, match="no data set"):
        check_dataset(Path("set"))
    assert len(opened) < 100


@settings(max_examples=25)
@given(
    st.sampled_from([",", ";", "\t"]),
    st.permutations(["file name", "Label", "width"]),
    st.sampled_from(["", ".png"]),
    st.sampled_from(["{}", '"{}"', " {} "]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "My images\n\n", "# by hand\n"]),
)
def test_a_table_reads_the_same_however_it_was_saved(mark, columns, extension, cell, end, start):
    def line(*values):
        named = dict(zip(["file name", "Label", "width"], values, strict=True))
        return mark.join(cell.format(named[name]) for name in columns) + end

    lines = (line(f"é {n}{extension}", f"a {KINDS[n % 3]}", 1) for n in range(9))
    table = start + line("file name", "Label", "width") + "".join(lines)
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, images("images/é {n}.png") | {"train.csv": table})
        dataset, found = read(folder)
    assert (found["train"], dataset.class_names) == (right("train", 9), ("a cat", "a dog", "a owl"))
