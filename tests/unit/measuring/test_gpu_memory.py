"""A GPU's peak memory, from the allocator to the result."""

import trainmark
from support.commands import BRIEFLY, sabotaged_python
from trainmark.measuring.series import Series
from trainmark.measuring.startup import _program
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan

# The real framework trains on the CPU, and its job is told that it has a card.
AUTOTUNING_CARD = """
from dataclasses import replace
from trainmark.worker.job import Job
build, peaks = Job.__init__, [9_000]
def on_card(self, runtime, *arguments):
    build(self, runtime, *arguments)
    self._case = replace(self._case, device="gpu")
    runtime.peak_gpu_bytes = lambda: peaks[-1]
    runtime.reset_peak_gpu_bytes = lambda: peaks.append(1_400)
Job.__init__ = on_card
"""


def test_the_search_for_kernels_is_kept_apart_from_trainings_peak():
    python = {"paddle": sabotaged_python(AUTOTUNING_CARD)}
    trainmark.run("lenet", framework="paddle", python=python, **BRIEFLY)
    (stored,) = trainmark.load()
    assert (stored.peak_device_bytes, stored.to_dict()["startup_device_bytes"]) == (1_400, 9_000)


def plan_on_gpu(**options):
    return make_plan(parse_options({"models": "lenet", "device": "gpu", "dry_run": True} | options))


def test_jax_tries_again_with_the_card_in_one_piece_before_it_is_oom():
    def preallocates():
        program = _program(series.planned, series.planned.topology.placements[0])
        return program.defaults["XLA_PYTHON_CLIENT_PREALLOCATE"]

    series = Series(planned=plan_on_gpu(framework="jax", no_tuning=True)[0])
    assert preallocates() == "false"
    assert (series.turn_to_low_memory(), preallocates(), series.turn_to_low_memory()) == (
        True,
        "true",
        False,
    )


def test_cases_that_need_other_variables_share_no_process():
    fp32, tf32 = plan_on_gpu(framework="paddle", precision="fp32,tf32")
    assert fp32.launch_key != tf32.launch_key
