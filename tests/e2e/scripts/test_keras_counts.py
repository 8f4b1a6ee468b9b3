"""Each way trains on 20 samples in batches of 8, 8 and 4, for two epochs."""

import pytest

from support.recordings import record, single_steps

TWO_EPOCHS = single_steps(8, 8, 4, 8, 8, 4)
COUNTS = {
    **dict.fromkeys(
        ["arrays", "generator", "py_dataset", "eagerly", "own_train_step", "on_batch"], TWO_EPOCHS
    ),
    "two_per_execution": [[2, 16], [1, 4]] * 2,
    "eagerly_two_per_execution": [[2, 16], [1, 4]] * 2,
    # Keras goes on accumulating across the end of an epoch.
    "accumulating": single_steps(8 + 8, 4 + 8, 8 + 4),
    "validating_and_saving": TWO_EPOCHS,
    "labelled_by_a_teacher": TWO_EPOCHS,
    "graphs": single_steps(None),
    "two_models": single_steps(8, 8, None),
}
TENSORFLOW_COUNTS = {
    **dict.fromkeys(["tf_data", "compiled", "mirrored"], TWO_EPOCHS),
    "tape": single_steps(*[None] * 6),
}
BACKENDS = [
    "tensorflow",
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("jax", "torch")),
]


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def report(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp(backend)
    return record(folder, "keras", "keras_ways.py", COUNTS, KERAS_BACKEND=backend)


@pytest.mark.parametrize("way", COUNTS)
def test_each_update_has_the_samples_that_it_trained_on(report, way):
    # On JAX, Keras takes the batches of a data set's workers in another order.
    order = sorted if way == "py_dataset" else list
    assert order(report(way)["updates"]) == order(COUNTS[way])


@pytest.mark.slow
def test_tensorflows_own_ways_are_counted(tmp_path):
    ways = TENSORFLOW_COUNTS
    report = record(tmp_path, "keras", "keras_ways.py", ways, KERAS_BACKEND="tensorflow")
    assert {way: report(way)["updates"] for way in ways} == ways


def test_validation_a_checkpoint_and_a_callbacks_prediction_are_set_aside(report):
    kinds = ["evaluation", "checkpoint", "evaluation"]
    wanted = [[kind, steps] for steps in (3, 6) for kind in kinds]
    assert report("validating_and_saving")["asides"] == wanted


def test_a_prediction_that_makes_the_next_batch_is_training(report):
    assert report("labelled_by_a_teacher")["asides"] == []


def test_samples_that_cannot_be_told_have_a_reason(report):
    assert "differ in length" in report("graphs")["reasons"][0]
    assert "several models" in report("two_models")["reasons"][0]


def test_the_framework_is_the_one_under_keras(report, backend):
    training = report("arrays")["training"]
    assert (training["framework"], training["parameters"]) == (backend, 3 + 1)


def test_warm_up_learns_how_many_batches_are_held_ready(report):
    assert [report(way)["training"]["prefetched"] for way in ("arrays", "py_dataset")] == [0, 5]
