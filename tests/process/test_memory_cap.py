"""A worker's cap on memory, and the tunings that cost memory."""

import pytest

import trainmark
from support.commands import BRIEFLY
from support.faults import faulty_python, workers

pytestmark = pytest.mark.usefixtures("numpy_backend")


def test_a_case_that_fits_only_without_the_allocator_settings_runs_without_them():
    python = {"numpy": faulty_python(workers.hoard_with_the_allocator_settings, 2**30)}
    options = BRIEFLY | {"framework": "numpy", "python": python, "repeats": 2}
    (result,) = trainmark.run("lenet", memory_cap="900M", **options)
    assert (result.status, result.repeats, len(result.records)) == ("ok", 2, 2)
    assert "MALLOC_TOP_PAD_" not in result.environment.variables
    assert any("without the tunings that cost memory" in each for each in result.warnings)


def test_a_worker_over_its_cap_is_out_of_memory():
    (result,) = trainmark.run("lenet", framework="numpy", memory_cap="10M", **BRIEFLY)
    assert (result.status, result.throughput) == ("oom", None)
