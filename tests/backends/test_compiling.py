"""Each framework's compiler, and the cache of compiled code."""

import tempfile
from pathlib import Path

import pytest

import trainmark
from support.commands import (
    BRIEFLY,
    quick_in,
)
from support.faults import faulty_python, workers


@pytest.mark.parametrize("framework", quick_in("jax")[:3])
def test_each_case_compiles_cold_once_and_leaves_no_cache_behind(framework, monkeypatch):
    # PyTorch's own compiler commands break on a space.
    with tempfile.TemporaryDirectory(prefix="a b" * (framework != "torch")) as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        options = BRIEFLY | {"compile": "on", "repeats": 2, "batch_size": "4,8"}
        python = {framework: faulty_python(workers.count_cached_files, "cached")}
        results = trainmark.run("lenet", framework=framework, python=python, **options)
        assert list(Path(scratch).glob("trainmark-*")) == []
    assert [int(n) > 0 for n in Path("cached").read_text().split()] == [False, False, True, True]
    for result in results:
        first, second = result.records
        assert first.environment.variables == second.environment.variables
        assert first.windows[-1].last_loss == pytest.approx(second.windows[-1].last_loss, rel=1e-4)
        assert result.compile_seconds > 0


def test_each_compiler_is_read_back_and_keeps_the_losses():
    results = trainmark.run("lenet", compile="on", mode="loop,fit", **BRIEFLY)
    ran = [result for result in results if result.status == "ok"]
    compilers = [result.settings["compiler"] for result in ran]
    assert compilers == ["inductor", "xla", "xla", "xla", "to_static"]
    for result in ran:
        (record,) = result.records
        assert result.loss.last == pytest.approx(ran[0].loss.last, rel=2e-3)
        assert record.warmup[0].compilations > 0
        assert not any(window.compilations for window in record.windows)
