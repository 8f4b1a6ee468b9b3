"""From the records of repeats to a result."""

from dataclasses import replace

from support.records import CASE, record, window
from trainmark.results.result import assemble
from trainmark.schema.record import Phases


def test_one_failed_repeat_withholds_the_whole_case():
    (result,) = assemble([record(1.0), record(repeat=1, status="diverged", reason="nan")])
    assert (result.status, result.throughput, result.samples) == ("diverged", None, None)


def test_a_retried_repeat_replaces_the_failure_and_says_so():
    (result,) = assemble([record(status="oom", reason="full"), record(2.0)])
    assert result.throughput.value == 5.0
    assert result.warnings == ("repeat 1 was run again after it ended as oom",)


def test_separate_runs_of_one_case_are_never_pooled():
    results = assemble([record(1.0), record(2.0, series="other", run_id="later")])
    assert [result.throughput.value for result in results] == [10.0, 5.0]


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
