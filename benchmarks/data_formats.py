"""WebDataset, Parquet and JSON Lines: their rate against an image folder's, and their memory."""

import itertools
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from input_pipelines import BATCH_SIZE, DRAINING_ROUNDS, TURN_STEPS, write_photos
from racing import warm_case
from runner.rows import Form, Row
from targets import Figure, Target, geometric_mean

import trainmark
from trainmark.backends.catalog import FRAMEWORKS
from trainmark.measuring.turns import alternate
from trainmark.results.statistics import rate

RATE_TARGET, MEMORY_TARGET = Target(least=0.9), Target(most=1.1)
SHORT_PAIRS, LONG_PAIRS, ROUNDS = 4, 12, 2
# Several times what is unpacked at once, so that row groups are read all through the timed turns.
SAMPLES = {"webdataset": 8_000, "parquet": 8_000, "parquet-100mb": 24_000}
PER_SHARD, FEWER_IMAGES, FEWER_DOCUMENTS, WORDS = 1000, 1000, 2500, 1000
# One whose loader has processes, and one whose loader has threads.
SHORT_RACES = {*itertools.product(SAMPLES, ["torch"]), ("parquet", "jax")}

Writer = Callable[[Path, Sequence[Path]], None]


def rows(form: Form) -> list[Row]:
    pairs = form.count(SHORT_PAIRS, LONG_PAIRS)
    races = [
        Row(
            f"formats/rate/{name}/{framework}",
            f"{pairs} pairs of {2 * ROUNDS * TURN_STEPS} batches each",
            partial(race_folder, name, framework, pairs),
            in_form=form.long or (name, framework) in SHORT_RACES,
        )
        for name in SAMPLES
        for framework in FRAMEWORKS
    ]
    measures = {name: partial(image_memory, name) for name in ("webdataset", "parquet")}
    measures |= {name: partial(text_memory, name) for name in ("parquet-text", "jsonl")}
    covers = "one run at each of two sizes"
    return races + [Row(f"formats/memory/{name}", covers, each) for name, each in measures.items()]


def write_folder(folder: Path, photos: Sequence[Path]) -> None:
    for number, photo in enumerate(photos):
        (folder / photo.parent.name).mkdir(exist_ok=True)
        (folder / photo.parent.name / f"{number}.jpg").hardlink_to(photo)


def write_webdataset(folder: Path, photos: Sequence[Path]) -> None:
    import webdataset

    with webdataset.ShardWriter(f"{folder}/train-%06d.tar", PER_SHARD, verbose=0) as writer:
        for number, photo in enumerate(photos):
            label = int(photo.parent.name)
            writer.write({"__key__": str(number), "jpg": photo.read_bytes(), "cls": label})


def write_parquet(per_group: int, folder: Path, photos: Sequence[Path]) -> None:
    """With Snappy, as most of the Hub's files are, which costs more to read than no compression."""
    import pyarrow
    from pyarrow import parquet

    for first in range(0, len(photos), PER_SHARD):
        table = pyarrow.Table.from_pylist(
            [
                {
                    "image": {"bytes": each.read_bytes(), "path": each.name},
                    "label": int(each.parent.name),
                }
                for each in photos[first : first + PER_SHARD]
            ]
        )
        # A dictionary would store a repeated photo only once.
        options = {"row_group_size": per_group, "use_dictionary": False}
        parquet.write_table(table, folder / f"train-{first:06}.parquet", **options)


WRITERS: dict[str, Writer] = {
    "webdataset": write_webdataset,
    "parquet": partial(write_parquet, 100),
    "parquet-100mb": partial(write_parquet, PER_SHARD),
}


def written(root: Path, write: Writer, samples: int) -> Path:
    if not (root / "photos").exists():
        write_photos(root / "photos")
    photos = itertools.cycle(sorted((root / "photos").rglob("*.jpg")))
    write(folder := Path(tempfile.mkdtemp(dir=root)), list(itertools.islice(photos, samples)))
    return folder


def race_one_pair(sets: Sequence[Path], framework: str) -> list[float]:
    options = {"framework": framework, "input_only": True, "batch_size": BATCH_SIZE, "warmup": 1}
    with (
        warm_case("resnet50", data=sets[0], **options) as first,
        warm_case("resnet50", data=sets[1], **options) as second,
    ):
        turns = alternate([first, second], TURN_STEPS, DRAINING_ROUNDS + ROUNDS)
    return [rate(windows[2 * DRAINING_ROUNDS :]) for windows in turns]


def race_folder(name: str, framework: str, pairs: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as root:
        sets = [written(Path(root), each, SAMPLES[name]) for each in (write_folder, WRITERS[name])]
        # Each side starts first in half of the pairs.
        steps = itertools.islice(itertools.cycle((1, -1)), pairs)
        rates = [race_one_pair(sets[::step], framework)[::step] for step in steps]
    return [
        geometric_mean("rate of the image folder", "images/s", [folder for folder, _ in rates]),
        geometric_mean("over the image folder", "x", [b / a for a, b in rates], RATE_TARGET),
    ]


def memory_figures(model: str, sets: Sequence[Path], **options: object) -> list[Figure]:
    """In JAX, whose loader has threads, so that the worker's peak includes all of the reading."""
    peaks = []
    for data in sets:
        (result,) = trainmark.run(
            model,
            framework="jax",
            device="cpu",
            data=data,
            input_only=True,
            epochs=1,
            repeats=1,
            results=data.parent / "results",
            **options,
        )
        if result.status != "ok":
            raise RuntimeError(result.reason)
        peaks.append(result.peak_resident_bytes)
    return [
        Figure("memory", "MiB", peaks[0] / 2**20),
        Figure("memory at ten times the samples", "x", peaks[1] / peaks[0], target=MEMORY_TARGET),
    ]


def image_memory(name: str) -> list[Figure]:
    with tempfile.TemporaryDirectory() as root:
        sets = [written(Path(root), WRITERS[name], times * FEWER_IMAGES) for times in (1, 10)]
        return memory_figures("lenet", sets, batch_size=BATCH_SIZE)


def documents(count: int) -> Iterator[dict[str, str]]:
    random, words = np.random.default_rng(0), np.array([f"w{number}" for number in range(20_000)])
    return ({"text": " ".join(random.choice(words, WORDS))} for _ in range(count))


def text_memory(name: str) -> list[Figure]:
    import pyarrow
    from pyarrow import parquet

    with tempfile.TemporaryDirectory() as root:
        sets = [Path(root, f"{times}.{name.removesuffix('-text')}") for times in (1, 10)]
        for path, count in zip(sets, (FEWER_DOCUMENTS, 10 * FEWER_DOCUMENTS), strict=True):
            if name == "jsonl":
                path.write_text("".join(json.dumps(each) + "\n" for each in documents(count)))
            else:
                parquet.write_table(pyarrow.Table.from_pylist(list(documents(count))), path)
        return memory_figures("lstm-ptb", sets, batch_size=64, seq_len=256)
