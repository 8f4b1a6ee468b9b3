"""How a GPU's case starts its process, and starts it again when memory runs out."""

from trainmark.measuring.series import Series
from trainmark.measuring.startup import _program
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan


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
