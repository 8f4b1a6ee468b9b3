"""Users' own models, among them every example."""

import shutil
from pathlib import Path

import pytest

import trainmark
from support.commands import ROOT, cli_json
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


def test_a_module_is_found_from_the_working_folder_and_other_frameworks_say_why_not():
    Path("package").mkdir()
    shutil.copy(example("jax_mlp.py"), "package/nets.py")
    status, results = cli_json(
        "run", "package.nets:simple", "--framework=torch,jax", "--steps=2", "--repeats=1"
    )
    assert (status, [result["status"] for result in results]) == (0, ["unsupported", "ok"])
    assert results[0]["reason"] == "package.nets:simple is a jax model"


def test_an_error_in_a_step_shows_the_users_traceback():
    source = Path(example("paddle_mlp.py")).read_text()
    Path("mine.py").write_text(source.replace("model(batch[0])", "model(batch[7])"))
    (result,) = trainmark.run("mine.py:simple", **BRIEFLY)
    assert result.status == "failed"
    assert "model(batch[7])" in result.reason
    assert "trainmark/backends" not in result.reason
