import contextlib
import inspect
from pathlib import Path

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

import trainmark
from support.datasets import write_idx
from support.in_process import cli, cli_json
from trainmark.cli import app
from trainmark.options.declarations import OPTIONS, Options
from trainmark.options.parsing import parse_options


def plan(models="lenet", **options):
    return [result.case for result in trainmark.run(models, dry_run=True, **options)]


def test_every_front_end_offers_every_option():
    commands = typer.main.get_command(app.app).commands
    run_flags, verify_flags = (
        {flag.name for flag in commands[name].params} - {"json"} for name in ("run", "verify")
    )
    assert run_flags == OPTIONS.keys()
    assert inspect.signature(trainmark.run).parameters.keys() == OPTIONS.keys()
    assert inspect.signature(trainmark.verify).parameters.keys() == verify_flags


def test_lists_sweep_as_their_product_and_jax_runs_once():
    cases = plan("lenet,fcn5", framework=["torch", "jax"], batch_size="8, 16,8,", compile="off,on")
    assert [(c.model, c.framework, c.batch_size, c.compile) for c in cases] == [
        (model, framework, batch, compile_)
        for model in ("lenet", "fcn5")
        for framework, compiles in (("torch", ("off", "on")), ("jax", ("on",)))
        for batch in (8, 16)
        for compile_ in compiles
    ]


def test_both_batch_sizes_are_stored_with_the_kind_of_scaling():
    (weak,) = plan(framework="torch", devices=4, batch_size=32)
    (strong,) = plan(framework="torch", devices=4, global_batch_size=32)
    assert (weak.batch_size, weak.global_batch_size, weak.scaling) == (32, 128, "weak")
    assert (strong.batch_size, strong.global_batch_size, strong.scaling) == (8, 32, "strong")


def test_defaults_follow_the_model_the_device_and_the_optimizer():
    (case,) = plan("fcn5", framework="PyTorch", device="gpu", precision="amp")
    assert (case.framework, case.batch_size, case.precision) == ("torch", 1024, "fp16")
    assert (case.optimizer, case.lr) == ("momentum", 0.05)
    assert plan("fcn5", optimizer="adam")[0].lr == 0.001


def test_each_size_goes_to_the_models_that_have_it():
    sizes = {"image_size": 64, "seq_len": 20, "classes": 100}
    results = trainmark.run("resnet50,seq2seq", framework="jax", dry_run=True, **sizes)
    assert [result.workload.input_shape for result in results] == [(64, 64, 3), (2, 20)]
    assert results[0].parameters == 25_557_032 - 900 * 2049


def test_a_dry_run_needs_no_device_interpreter_or_data_and_writes_nothing():
    status, results = cli_json(
        *("run", "lenet", "--dry-run", "--device=gpu", "--data=absent", "--python=jax=/absent")
    )
    assert (status, len(results)) == (0, 4)
    assert {(result["status"], result["throughput"]) for result in results} == {("planned", None)}
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resnet2O", "Did you mean 'resnet20'?"),
        ("lenet --framework torch,jaxx", "Did you mean 'jax'?"),
        ("lenet --precision bf61", "Did you mean 'bf16'?"),
        ("lenet --batch-size 0", "--batch-size must be at least 1"),
        ("lenet --batch-size 1.5", "takes a whole number"),
        ("lenet --lr nan", "--lr takes a number above 0"),
        ("lenet --batch-size 8 --global-batch-size 8", "not both"),
        ("lenet --global-batch-size 10 --devices 4", "does not divide among 4"),
        ("lenet --loss-scale 128", "needs --precision fp16"),
        ("lenet --python /usr/bin/python3", "FRAMEWORK=PATH"),
        ("lenet --python jax=/absent/python", "not a Python interpreter"),
        ("lenet --data absent", "no data at"),
        ("lenet --data small --batch-size 101", "more than the 100 samples"),
        ("lenet --data tiny --batch-size 2", "lenet cannot take inputs of 8x8x1"),
        ("lstm-ptb --data small", "trains on running text, but"),
        ("lenet --data small --classes 3", "fewer than the 4"),
        ("lenet --seq-len 8", "needs a model that takes words"),
        ("gpt2 --seq-len 1025", "only 1024 positions"),
        ("lenet --input-only", "needs real data"),
        ("lenet --data small --batch-size 8 --target-accuracy 90", "0.9 means 90%"),
        ("model.py", "model.py:FUNCTION"),
        ("lenet --results a-file", "cannot write results to a-file: it is a file"),
        ("lenet --results /proc/results", "cannot write results to /proc/results"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(arguments, message):
    write_idx("small")
    write_idx("tiny", shape=(8, 8))
    Path("a-file").touch()
    finished = cli("run", *arguments.split(), "--json")
    assert (finished.returncode, finished.stdout) == (2, "")
    (line,) = finished.stderr.splitlines()
    assert message in line
    assert not Path("trainmark-results").exists()


def test_an_unknown_keyword_suggests_the_nearest():
    with pytest.raises(trainmark.InputError, match="Did you mean 'batch_size'"):
        trainmark.run("lenet", batchsize=8)


@given(
    st.sampled_from(sorted(OPTIONS)),
    st.one_of(st.text(max_size=8), st.integers(), st.floats(), st.lists(st.integers(), max_size=3)),
)
def test_any_value_is_accepted_or_refused_cleanly(name, value):
    with contextlib.suppress(trainmark.InputError):
        assert isinstance(parse_options({name: value}), Options)


@given(st.lists(st.integers(1, 9999), min_size=1, unique=True), st.sampled_from([",", " , ", ",,"]))
def test_a_list_means_the_same_as_text_and_as_values(sizes, separator):
    assert parse_options({"batch_size": separator.join(map(str, sizes))}).batch_size == tuple(sizes)
    assert parse_options({"batch_size": sizes}).batch_size == tuple(sizes)
