"""Whatever trains in a plain loop trains here, and a run that did not really train says so."""

import pytest

from support.commands import FRAMEWORKS, quick_in
from support.own_models import TIMED, WARMUP, Workers

ALL = set(FRAMEWORKS)
EAGER = {"torch", "paddle"}
# The function, the frameworks that have its kind, and its trainable weights counted by hand.
KINDS = [
    ("sparse", ALL, 4000 + 10),
    ("sparse_by_function", {"torch"}, 400),
    ("complex_weights", {"torch"}, 12),
    ("complex_weights", {"jax"}, 42),
    ("imaginary_parts", ALL - {"paddle"}, 10),
    ("lazy", ALL - {"jax"}, 42),
    ("lazy_by_parts", {"tensorflow"}, 42),
    ("frozen_and_integer", ALL, 12),
    ("averaged", {"torch"}, 42),
    ("tied", ALL - {"jax"}, 25),
]
OWN_OPTIMIZERS = [
    ("wrapped", ALL, 42),
    ("several", ALL - {"jax"}, 42),
    ("scaled", {"tensorflow"}, 42),
    ("closure", EAGER, 42),
    ("outside", ALL - {"jax"}, 45),
    ("master_copies", {"torch"}, 42),
    ("lazy_with_step", {"torch"}, 42),
]


@pytest.fixture(scope="module", params=FRAMEWORKS)
def alone(request):
    with Workers(request.param) as workers:
        yield workers


@pytest.fixture(scope="module", params=quick_in("torch", "paddle"))
def pair(request):
    with Workers(request.param, replicas=2) as workers:
        yield workers


def assert_all_learn(workers, kinds, **options):
    for function, frameworks, parameters in kinds:
        if workers.framework in frameworks:
            outcome = workers.train(function, **options)
            assert (function, outcome.reason, outcome.parameters) == (function, None, parameters)
            assert outcome.losses[-1] < outcome.losses[0], function
            assert "never moved" not in outcome.said, function


@pytest.mark.parametrize(
    "optimizer",
    ["momentum", "adamw", *(pytest.param(n, marks=pytest.mark.slow) for n in ("sgd", "adam"))],
)
def test_every_kind_of_weight_trains_with_every_optimizer(alone, optimizer):
    assert_all_learn(alone, KINDS, optimizer=optimizer, lr=0.003)


def test_every_form_of_optimizer_trains_and_its_weights_are_counted(alone):
    assert_all_learn(alone, OWN_OPTIMIZERS)
    if alone.framework != "jax":
        adversarial = alone.train("adversarial")
        assert (adversarial.said, adversarial.parameters) == ("", 42)


def test_weights_of_another_type_train_with_a_warning(alone):
    for dtype, frameworks in (("float64", ALL - {"jax"}), ("bfloat16", ALL - {"paddle"})):
        if alone.framework in frameworks:
            outcome = alone.train(dtype, "adam", lr=0.01)
            assert (outcome.status, outcome.settings["compute_dtype"]) == ("ok", dtype)
            assert outcome.said.startswith("not all of it is fp32")
            assert outcome.losses[-1] < outcome.losses[0]


def test_a_tuning_that_does_not_apply_is_left_off_and_recorded(alone):
    for framework, function, obstacle in (
        ("torch", "sparse", "sparse gradients"),
        ("torch", "complex_weights", "complex weights"),
        ("tensorflow", "bfloat16", "bfloat16 weights"),
    ):
        if alone.framework == framework:
            settings = alone.train(function, "adam").settings
            assert settings["fused_optimizer"] is False
            assert settings["tunings_left_off"] == f"fused_optimizer, for {obstacle}"
    assert "tunings_left_off" not in alone.train("frozen_and_integer", "adam").settings
    if alone.framework == "torch":
        # Each step takes 1 from each of 1,000 weights.
        losses = alone.train("wide_bfloat16", "sgd", lr=1.0).losses
        assert losses[-1] == -1000 * (WARMUP + TIMED)


def test_a_step_that_stops_updating_fails_although_its_statistics_move(alone):
    early, late = alone.train("stops_in_warmup"), alone.train("stops_in_timing")
    assert (early.status, late.status) == ("failed", "failed")
    assert "never moved after warm-up" in early.reason
    assert "stopped updating" in late.reason
    if alone.framework in EAGER:
        assert "stopped updating" in alone.train("only_decays").reason


def test_a_detached_trunk_gets_a_warning_with_its_share_despite_weight_decay(alone):
    outcomes = [alone.train("detached", optimizer) for optimizer in ("momentum", "adamw")]
    if alone.framework == "jax":
        outcomes.append(alone.train("detached_and_clipped"))
    for outcome in outcomes:
        # 30 of 42.
        assert outcome.said.startswith("71% of the trainable weights never moved")
        assert outcome.status == "ok"


def test_weights_that_rest_for_a_good_reason_do_not_fail(alone):
    assert alone.train("accumulating").said == ""
    for outcome, cause in (
        (alone.train("converged"), "has converged"),
        (
            alone.train("frozen_and_integer" if alone.framework == "jax" else "tied", lr=1e-30),
            "too small",
        ),
        (alone.train("schedule_ends"), "learning rate to 0"),
    ):
        assert (outcome.status, cause in outcome.said) == ("ok", True), outcome.said


def test_each_mistake_says_what_to_change(alone):
    for function, frameworks, words in (
        ("vector_loss", ALL - {"tensorflow"}, "shape (8,). Return one number"),
        ("pair_of_losses", ALL, "a tuple. Return the loss alone"),
        ("no_gradient", ALL, "without detaching"),
        ("wrong_arguments", ALL, "a function of (model, batch)"),
        ("outside_untrained", {"torch", "tensorflow"}, "3 weights that are not in the model"),
        ("updates_just_after_the_timing", {"torch"}, "enough to include an update"),
        ("compiles_itself", {"torch"}, "Give --compile on"),
        ("refused_in_backward", {"torch"}, "torch raised an error in a call that trainmark made"),
    ):
        if alone.framework in frameworks:
            said = alone.train(function).said
            assert words in said
            assert "the model raised" not in said
    assert alone.train("raises").reason.startswith("the model raised an error")


def test_replicas_keep_every_kind_of_weight_in_step(pair):
    assert_all_learn(pair, KINDS + OWN_OPTIMIZERS, lr=0.003)
    assert pair.train("detached").said.startswith("71%")
    assert pair.train("converged").status == "ok"


def test_replicas_that_exchange_nothing_say_so_even_on_the_same_data(pair):
    if pair.framework == "jax":
        # XLA adds the collectives to any step.
        assert pair.train("accumulating").said == ""
    else:
        assert "no gradients were seen to be averaged" in pair.train("step_by_hand").said


# Rank 0's loss is the sum of the weights. The two ranks give each a gradient of 1 and 2 for each
# use, so a step takes the rate times 1.5 from it, or times 0.5 where only rank 0 uses it.
@pytest.mark.parametrize(
    ("function", "fall", "overlaps_in"),
    [
        ("reentrant", 4.5, {"torch"}),
        ("reentrant_and_unused", 3, set()),
        ("reentrant_and_sometimes", 3.5, {"torch"}),
        ("checkpoint_and_sometimes", 3.5, EAGER),
        ("reentrant_twice", 2 * 3 + 3, set()),
        ("reentrant_with_step", 4.5, {"torch"}),
        ("step_by_forward", 4.5, EAGER),
        ("step_by_method", 4.5, set()),
        ("step_by_both", 4.5, set()),
    ],
)
@pytest.mark.parametrize("pair", ["torch", "paddle"], indirect=True)
def test_gradients_are_really_averaged(pair, function, fall, overlaps_in):
    outcome = pair.train(function, "sgd", lr=0.01)
    assert outcome.reason is None
    assert outcome.losses[0] - outcome.losses[-1] == pytest.approx(0.01 * fall * (TIMED - 1), 1e-4)
    is_late = pair.framework not in overlaps_in
    assert outcome.settings["engine"].startswith("all_reduce after backward") == is_late
    assert ("without overlapping" in outcome.said) == is_late
