"""Users' own models, among them every example."""

import shutil
from pathlib import Path

import pytest

import trainmark
from support.commands import ROOT, cli, cli_json
from support.datasets import write_idx

EXAMPLES = {
    "torch": "torch_mlp",
    "tensorflow": "keras_mlp",
    "jax": "jax_mlp",
    "paddle": "paddle_mlp",
}
BRIEFLY = {"steps": 3, "warmup": 1, "repeats": 1, "device": "cpu"}


def example(name):
    return f"{ROOT}/examples/{name}"


def test_layers_run_in_all_four_on_the_datas_shape_and_classes():
    write_idx("set")
    results = trainmark.run(example("any_framework.py:net"), data="set", **BRIEFLY)
    assert [result.status for result in results] == ["ok"] * 4
    for result in results:
        assert result.parameters == 9 * 32 + 9 * 32 * 64 + 2 * (32 + 64) + 65 * 4
        assert result.loss.last == pytest.approx(results[0].loss.last, rel=1e-3)
        assert result.flops_per_second == pytest.approx(
            result.workload.flops_per_sample * result.throughput.value
        )


@pytest.mark.parametrize("framework", EXAMPLES)
def test_a_native_model_runs_in_its_own_framework_alone(framework):
    models = [example(f"{EXAMPLES[framework]}.py:{name}") for name in ("simple", "custom")]
    simple, custom = trainmark.run(models, batch_size=300, **BRIEFLY)
    assert [(each.case.framework, each.reason) for each in (simple, custom)] == [
        (framework, None)
    ] * 2
    assert simple.parameters == 784 * 512 + 512 * 10 + (0 if framework == "jax" else 522)
    assert (simple.samples, simple.case.optimizer, custom.case.optimizer) == (
        900,
        "momentum",
        "own",
    )
    assert simple.loss.last < simple.loss.first
    # These two loaders end each pass over their 1,000 samples with a batch of 100.
    assert custom.samples == (700 if framework in ("torch", "paddle") else 900)
    assert (simple.input_wait_share, custom.input_wait_share > 0) == (None, True)


@pytest.mark.parametrize(
    ("framework", "options", "dtype"),
    [
        pytest.param("torch", {"precision": "bf16"}, "bfloat16", marks=pytest.mark.slow),
        ("tensorflow", {"precision": "fp16", "mode": "fit"}, "float16"),
        ("jax", {"precision": "fp16"}, "float16"),
        ("paddle", {}, "float32"),
    ],
)
@pytest.mark.slow
def test_a_native_model_compiles_and_takes_a_precision(framework, options, dtype):
    (result,) = trainmark.run(
        example(f"{EXAMPLES[framework]}.py:simple"), compile="on", **options, **BRIEFLY
    )
    assert (result.reason, result.settings["compute_dtype"]) == (None, dtype)
    assert result.settings["compiler"]


@pytest.mark.slow
def test_a_hugging_face_model_from_its_config():
    options = {"seq_len": 16, "precision": "bf16", **BRIEFLY}
    (result,) = trainmark.run(example("hugging_face.py:llama"), **options)
    assert (result.reason, result.samples, result.settings["compute_dtype"]) == (
        None,
        12,
        "bfloat16",
    )
    assert result.loss.last < result.loss.first


def test_a_module_is_found_from_the_working_folder_and_other_frameworks_say_why_not():
    Path("package").mkdir()
    shutil.copy(example("jax_mlp.py"), "package/nets.py")
    status, results = cli_json(
        "run", "package.nets:simple", "--framework=torch,jax", "--steps=2", "--repeats=1"
    )
    assert (status, [result["status"] for result in results]) == (0, ["unsupported", "ok"])
    assert results[0]["reason"] == "package.nets:simple is a jax model"


def test_an_error_in_the_function_shows_the_users_traceback_before_any_work():
    Path("mine.py").write_text(
        "def helper():\n    return 1 / 0\n\ndef net():\n    return helper()\n"
    )
    finished = cli("run", "mine.py:net")
    assert finished.returncode == 2
    assert 'mine.py", line 5, in net' in finished.stderr
    assert "return 1 / 0" in finished.stderr
    assert finished.stderr.count("File ") == 2


def test_an_error_in_a_step_shows_the_users_traceback():
    source = Path(example("paddle_mlp.py")).read_text()
    Path("mine.py").write_text(source.replace("model(batch[0])", "model(batch[7])"))
    (result,) = trainmark.run("mine.py:simple", **BRIEFLY)
    assert result.status == "failed"
    assert "model(batch[7])" in result.reason
    assert "trainmark/backends" not in result.reason


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("def nett(): pass", {}, "Did you mean 'nett'"),
        ("def net(width): pass", {}, "missing a required argument: 'width'"),
        ("def net(): return 5", {}, "returned a int"),
        ("def net(): return {'model': 1, 'los': 2}", {}, "Did you mean 'loss'"),
        ("def net(): return {'model': 1, 'loss': 2}", {}, "one of 'batch' and 'loader'"),
        ("def net(): return {'model': 1, 'loss': 2, 'batch': 3}", {}, "belongs to none of"),
        ("def net(): return Dense(3, 2)", {}, "must say what its layers take"),
        ("def net(input_shape=(4, 4, 1)): return Dense(3, 2)", {}, "cannot take an input"),
        ("def net(input_shape=(4, 4, 1)): return Sequential(ReLU)", {}, "not a trainmark layer"),
        ("def net(): return Conv(1, 4, 3, padding='same')", {}, "(?s)line 2.*padding must be"),
        ("def net(input_shape=(1, 1, 1)): return Flatten()", {"classes": 5}, "cannot reach"),
        (
            "import jax\nx = jax.numpy.ones((35, 2))\n"
            "def net(batch_size=2): return {'model': x, 'batch': x, 'loss': 1}",
            {},
            "first array has 35 rows",
        ),
        ("def net(: pass", {}, "SyntaxError"),
        (
            "import jax\nx = jax.numpy.ones(4)\n"
            "def net(): return {'model': x, 'batch': x, 'loss': 1}",
            {"batch_size": 8},
            "give it a parameter 'batch_size'",
        ),
    ],
)
def test_a_mistake_in_a_model_file_is_explained(body, options, message):
    Path("mine.py").write_text(f"from trainmark.layers import *\n{body}\n")
    with pytest.raises(trainmark.InputError, match=message):
        trainmark.run("mine.py:net", **options)
