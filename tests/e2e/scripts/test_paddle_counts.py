"""Each way trains on 20 samples in batches of 8, 8 and 4, for two epochs."""

import pytest

from support.recordings import record, single_steps

TWO_EPOCHS = single_steps(8, 8, 4, 8, 8, 4)
PLAIN_WAYS = [
    *("plain", "with_a_worker", "without_a_loader", "read_ahead", "minimizing", "own_optimizer"),
    *("look_ahead", "two_optimizers", "with_a_closure", "scaled", "recomputing"),
    *("validating_and_saving", "fit"),
]
STATIC_WAYS = ["static", "static_full_graph", "static_loss", "static_step"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    ways = [*PLAIN_WAYS, "accumulating", "text"]
    return record(tmp_path_factory.mktemp("paddle"), "paddle", "paddle_ways.py", ways)


@pytest.mark.parametrize("way", PLAIN_WAYS)
def test_each_update_has_the_samples_that_it_trained_on(report, way):
    assert report(way)["updates"] == TWO_EPOCHS


@pytest.mark.slow
def test_compiled_layers_and_functions_are_counted(tmp_path):
    report = record(tmp_path, "paddle", "paddle_ways.py", STATIC_WAYS)
    for way in STATIC_WAYS:
        assert report(way)["updates"] == TWO_EPOCHS
        assert report(way)["compilations"] > 0


def test_accumulated_batches_make_one_step(report):
    assert report("accumulating")["updates"] == single_steps(8 + 8, 4 + 8, 8 + 4)


def test_padding_is_no_token(report):
    assert report("text")["tokens"] == 8 * 4


@pytest.mark.parametrize("way", ["validating_and_saving", "fit"])
def test_evaluation_and_checkpoints_between_epochs_are_set_aside(report, way):
    early = {(kind, steps) for kind, steps in report(way)["asides"] if steps < 6}
    assert early == {("evaluation", 3), ("checkpoint", 3)}


def test_the_training_is_described(report):
    training = report("with_a_worker")["training"]
    assert (training["framework"], training["parameters"]) == ("paddle", 3 * 5 + 5 + 5 + 1)
    assert training["settings"]["loader_workers"] == 1
