"""Shards and tables through each framework's own loader."""

import pytest

import trainmark
from support.commands import FRAMEWORKS
from support.shards import colours, write_json_lines, write_parquet, write_webdataset

OPTIONS = {"data": "set", "epochs": 3, "warmup": 0, "repeats": 1, "device": "cpu"}
WRITERS = {
    "parquet": lambda **splits: write_parquet("set", per_group=4, **splits),
    "tar": lambda **splits: write_webdataset("set", **splits),
    "tar.gz": lambda **splits: write_webdataset("set", "{split}-%d.tar.gz", **splits),
}


@pytest.mark.parametrize(
    ("kind", "devices"),
    [
        ("parquet", 1),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [("parquet", 2), ("tar", 1), ("tar", 2), ("tar.gz", 1)]
        ),
    ],
)
def test_images_train_alike_in_all_four(kind, devices):
    WRITERS[kind](train=colours(25), val=colours(7))
    results = trainmark.run("lenet", global_batch_size=8, devices=devices, threads=2, **OPTIONS)
    found = [(result.reason, result.samples, result.accuracy) for result in results]
    assert found == [(None, 3 * 24, 1.0)] * len(FRAMEWORKS)
    for result in results:
        # Tuned PyTorch's pixels differ by up to 1 in 255.
        assert result.loss.epochs == pytest.approx(results[0].loss.epochs, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("write", "devices"), [(write_parquet, 1), (write_json_lines, 2)])
def test_text_of_three_classes_trains_in_all_four(write, devices):
    rows = [{"text": f"well {word}", "label": word} for word in ("good", "fair", "bad")]
    write("set", train=rows * 24, test=rows)
    results = trainmark.run("lstm-imdb", seq_len=4, global_batch_size=8, devices=devices, **OPTIONS)
    found = [(result.samples, result.workload.classes, result.accuracy) for result in results]
    assert found == [(3 * 72, 3, 1.0)] * len(FRAMEWORKS)
