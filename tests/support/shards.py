"""WebDataset, Parquet and JSON Lines, each written by the library that people use for it."""

import io
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from support.datasets import COLOURS, photo, write_files
from trainmark.data.check import check_dataset
from trainmark.data.image_sets import open_images
from trainmark.data.text import Text


def colours(count, label=int):
    """Distinct JPEGs, whose colour gives their class away. `label` makes what is stored of it."""
    rows = []
    for number in range(count):
        photo(list(COLOURS)[number % 3], number).save(content := io.BytesIO(), "JPEG")
        rows.append({"image": content.getvalue(), "label": label(number % 3)})
    return rows


def write_webdataset(folder, pattern="{split}-%06d.tar", per_shard=5, files=None, **splits):
    """Not for unit tests: the library imports PyTorch."""
    import webdataset

    files = files or (lambda row: {"jpg": row["image"], "cls": row["label"]})
    for split, rows in splits.items():
        path = Path(folder, pattern.format(split=split))
        path.parent.mkdir(parents=True, exist_ok=True)
        with webdataset.ShardWriter(str(path), maxcount=per_shard, verbose=0) as writer:
            for number, row in enumerate(rows):
                writer.write({"__key__": f"{split}/{number:06}", **files(row)})


def write_with_tar(folder, **splits):
    for split, rows in splits.items():
        with tempfile.TemporaryDirectory() as loose:
            for number, row in enumerate(rows):
                write_files(
                    loose, {f"{number}.jpg": row["image"], f"{number}.cls": f"{row['label']}\n"}
                )
            shutil.make_archive(f"{folder}/{split}-000000", "tar", loose)


def hugging_face(rows, names=None):
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import datasets

    datasets.disable_progress_bars()
    images = [name for name, value in rows[0].items() if isinstance(value, bytes | Path)]

    def stored(image):
        is_file = isinstance(image, Path)
        return {"bytes": None if is_file else image, "path": str(image) if is_file else None}

    table = datasets.Dataset.from_list([row | {n: stored(row[n]) for n in images} for row in rows])
    for name in images:
        table = table.cast_column(name, datasets.Image())
    return table.cast_column("label", datasets.ClassLabel(names=names)) if names else table


def write_parquet(folder, names=None, per_group=None, **splits):
    """Named as on the Hub."""
    for split, rows in splits.items():
        path = Path(folder, "data", f"{split}-00000-of-00001.parquet")
        path.parent.mkdir(parents=True, exist_ok=True)
        hugging_face(rows, names).to_parquet(path, batch_size=per_group)


def write_with_pyarrow(path, rows, **options):
    import pyarrow
    from pyarrow import parquet

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), path, **options)


def write_json_lines(folder, ending="jsonl", **splits):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        hugging_face(rows).to_json(Path(folder, f"{split}.{ending}"), force_ascii=False)


def counts(dataset):
    return dataset.count("train"), dataset.count("test"), dataset.classes


def stored_rows(dataset, split="train"):
    images = open_images(dataset)[split]
    return [{"image": images[n].content, "label": images[n].label} for n in range(len(images))]


def opened_text(path, *shape, **changes):
    dataset = replace(check_dataset(Path(path)), input_shape=shape, **changes)
    return dataset, Text(dataset)
