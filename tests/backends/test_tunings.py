"""Tuned settings, what they may cost, and the cache of compiled code."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import trainmark
from support.commands import BRIEFLY, quick_in, sabotaged_python
from support.records import CASE, record, window
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan
from trainmark.results.result import assemble
from trainmark.schema.record import Phases

WHOLE_STEP = """
from trainmark.backends.torch import compiling
compiling.takes_whole_step = lambda setup: setup.compiled
"""


def test_a_case_that_fits_only_without_the_allocator_settings_runs_without_them():
    greedy = """
    import os
    if "MALLOC_TOP_PAD_" in os.environ:
        hoard = b"x" * 2**30
    """
    python = {"paddle": sabotaged_python(greedy)}
    options = BRIEFLY | {"framework": "paddle", "python": python, "repeats": 2}
    (result,) = trainmark.run("lenet", memory_cap="900M", **options)
    assert (result.status, result.repeats, len(result.records)) == ("ok", 2, 2)
    assert "MALLOC_TOP_PAD_" not in result.environment.variables
    assert any("without the tunings that cost memory" in each for each in result.warnings)


def test_a_worker_over_its_cap_is_out_of_memory():
    (result,) = trainmark.run("lenet", framework="paddle", memory_cap="100M", **BRIEFLY)
    assert (result.status, result.throughput) == ("oom", None)


def test_onednn_is_not_forced_on_a_lone_image():
    options = {"models": "lenet,lstm-ptb", "framework": "tensorflow", "batch_size": "1,2"}
    plan = make_plan(parse_options(options))
    assert [bool(planned.variables) for planned in plan] == [False, True, True, True]


def test_a_layout_goes_to_the_frameworks_and_models_that_have_it():
    results = trainmark.run("lenet,lstm-ptb", layout="nchw", dry_run=True)
    assert [(result.case.layout, bool(result.reason)) for result in results] == [
        *(("channels-first", refused) for refused in (False, True, True, False)),
        *[(None, False)] * 4,
    ]


def test_jax_keeps_its_options_unless_the_user_has_chosen(monkeypatch):
    def options():
        return trainmark.run("lenet", framework="jax", **BRIEFLY)[0].settings["compiler_options"]

    assert "REDUCE" in options()
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_experimental_ynn_fusion_type=dot")
    assert options() is None


def test_compile_times_come_from_the_first_repeat_and_then_the_others():
    def repeat(number, first_step):
        return record(
            1.0,
            repeat=number,
            case=replace(CASE, compile="on"),
            warmup=(window(first_step, compilations=1), window(1.5)),
            phases=Phases(to_first_step=first_step + 2),
        )

    (result,) = assemble([repeat(0, 31.0), repeat(1, 3.0), repeat(2, 5.0)])
    assert (result.compile_seconds, result.later_compile_seconds) == (30, 3)
    assert result.seconds_to_first_step == 33


@pytest.mark.parametrize("framework", quick_in("jax")[:3])
def test_each_case_compiles_cold_once_and_leaves_no_cache_behind(framework, monkeypatch):
    count_cached = """
    import os, pathlib
    from trainmark.worker import main
    keep = main.keep_compiled_code
    def counting(name, folder):
        with open("cached", "a") as counts:
            print(sum(each.is_file() for each in folder.rglob("*")), file=counts)
        keep(name, folder)
    main.keep_compiled_code = counting
    """
    # PyTorch's own compiler commands break on a space.
    with tempfile.TemporaryDirectory(prefix="a b" * (framework != "torch")) as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        options = BRIEFLY | {"compile": "on", "repeats": 2, "batch_size": "4,8"}
        python = {framework: sabotaged_python(count_cached)}
        results = trainmark.run("lenet", framework=framework, python=python, **options)
        assert list(Path(scratch).glob("trainmark-*")) == []
    assert [int(n) > 0 for n in Path("cached").read_text().split()] == [False, False, True, True]
    for result in results:
        first, second = result.records
        assert first.environment.variables == second.environment.variables
        assert first.windows[-1].last_loss == pytest.approx(second.windows[-1].last_loss, rel=1e-4)
        assert result.compile_seconds > 0


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_the_whole_step_that_a_gpu_gets_trains_alike_on_a_cpu(optimizer):
    python = {"torch": sabotaged_python(WHOLE_STEP)}
    options = {"framework": "torch", "optimizer": optimizer, "device": "cpu", "batch_size": 8}
    options |= {"epochs": 2, "epoch_size": 32, "repeats": 1, "warmup": 2}
    eager, whole = trainmark.run("lenet", compile="off,on", python=python, **options)
    assert whole.settings["compiled_parts"] == "forward, loss, backward, update"
    assert whole.loss.epochs == pytest.approx(eager.loss.epochs, rel=1e-2)
    assert not whole.settings["cuda_graphs"]
    about_compiling = [warning for warning in whole.warnings if "compile" in warning]
    assert about_compiling == ["torch.compile left parts of the step out of its CUDA graphs"]
