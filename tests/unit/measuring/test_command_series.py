"""A command's case as it is observed, and its repeats as one series."""

import os
import platform
from dataclasses import replace
from pathlib import Path

import pytest

from support.records import HOST, WORK, window
from trainmark.backends.hooks import Training
from trainmark.experiments.resume import adopt_stored
from trainmark.measuring.observed_case import observed_case
from trainmark.measuring.series import Series
from trainmark.planning.plan import plan_suite
from trainmark.planning.suites.catalog import find_suite
from trainmark.results.result import assemble
from trainmark.schema.record import Code
from trainmark.sensors.machine import cpu_name, recorded_variables
from trainmark.worker.own_code import file_digest

SETTINGS = {"threads": 3, "compute_dtype": "bfloat16", "compiler": "inductor"}
TORCH = Training(framework="torch", versions={}, settings=SETTINGS)


def new_series(**options):
    (planned,) = plan_suite(find_suite({"command": ["env", "train.py", "a.yaml"], **options}))
    return Series(planned=planned)


def measured(series, number, samples=10, training=TORCH, **fields):
    blank = series.blank_record(number)
    variables = recorded_variables(os.environ)[0]
    found = {
        "case": observed_case(blank.case, [training], samples),
        "windows": (replace(window(1.0), samples=samples),),
        "environment": replace(HOST, host=platform.node(), cpu=cpu_name(), variables=variables),
        "workload": WORK,
    }
    return replace(blank, status="ok", reason=None, **found | fields)


def observed(trainings, samples, *names):
    stated = observed_case(new_series().planned.case, trainings, samples).stated()
    return [stated[name] for name in names]


def test_a_case_takes_what_the_ranks_were_seen_to_do():
    ranks = [replace(TORCH, device_ids=(number,)) for number in (1, 0)]
    names = "framework device devices device_ids batch_size global_batch_size threads precision"
    expected = ["torch", "gpu", 2, (0, 1), 32, 64, 3, "bf16", "on", None, None]
    assert observed(ranks, 64, *names.split(), "compile", "seed", "data") == expected


def test_what_was_not_seen_stays_unknown():
    plain = Training(framework="python", versions={})
    names = ("device", "batch_size", "global_batch_size", "threads", "precision", "compile")
    assert observed([plain], None, "framework", *names) == ["python", *[None] * 6]
    unlike = [TORCH, replace(TORCH, settings={"threads": 1})]
    assert observed(unlike, 7, "batch_size", "global_batch_size", "threads") == [None, 7, None]


def test_a_repeat_that_fails_before_it_trains_fails_the_whole_result():
    series = new_series()
    series.add(measured(series, 0))
    reason = "out of memory; try a smaller --batch-size"
    series.add(replace(series.blank_record(1), status="oom", reason=reason))
    (found,) = assemble(series.records)
    assert (found.status, found.case.framework, found.throughput) == ("oom", "torch", None)
    assert found.reason == "out of memory; give the script a smaller batch"


def test_one_uncounted_repeat_puts_the_whole_rate_in_steps():
    series = new_series(repeats=2)
    series.add(measured(series, 0))
    series.add(measured(series, 1, samples=None))
    (found,) = assemble(series.records)
    assert (found.samples, *vars(found.throughput).values()) == (None, 1, 1, 1, "steps/s")


def test_batches_that_vary_in_size_are_no_change_of_work():
    series = new_series(repeats=2)
    for number, sizes in enumerate([(30, 34), (35, 31)]):
        windows = tuple(replace(window(1.0), samples=size) for size in sizes)
        series.add(measured(series, number, max(sizes), windows=windows))
    assert [each.throughput.value for each in assemble(series.records)] == [32.5]


@pytest.mark.parametrize(
    ("later", "change"),
    [
        ({"samples": 11}, "the batch size changed from 10 to 11"),
        ({"workload": replace(WORK, parameters=5)}, "the parameter count changed"),
        ({"training": replace(TORCH, settings={"compute_dtype": "float32"})}, "bf16 to fp32"),
        ({"environment": replace(HOST, versions={"torch": "3"})}, "torch changed from 2.13.0"),
        ({"code": Code(fingerprint="b", files={"train.py": "b"})}, "the code changed in train.py"),
    ],
)
def test_a_repeat_of_other_work_is_never_pooled(later, change):
    series = new_series()
    series.add(measured(series, 0, code=Code(fingerprint="a", files={"train.py": "a"})))
    assert change in series.add(measured(series, 1, **later)).reason
    assert [each.status for each in assemble(series.records)] == ["failed"]


@pytest.fixture
def stored():
    for name in ("train.py", "helper.py", "a.yaml"):
        Path(name).write_text("first")
    files = {name: file_digest(Path(name)) for name in ("train.py", "helper.py")}
    series = new_series()
    return [measured(series, 0, code=Code(fingerprint="a", folder=str(Path.cwd()), files=files))]


def resumed(stored, **options):
    series = new_series(**options)
    notices = adopt_stored([series], stored, None)
    return series.missing(), " ".join(notices)


def test_resuming_pairs_by_what_was_asked(stored):
    assert resumed(stored) == ([1, 2], "")
    assert resumed(stored, threads=3) == ([0, 1, 2], "")


@pytest.mark.parametrize("name", ["helper.py", "a.yaml"])
def test_resuming_notices_an_edit(stored, name):
    Path(name).write_text("second")
    os.utime(name, (4e9, 4e9))
    notice = f"train.py starts a new series, since the code changed in {name}."
    assert resumed(stored) == ([0, 1, 2], notice)


def test_resuming_notices_another_folder_or_environment(stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "77")
        assert "OMP_NUM_THREADS" in resumed(stored)[1]
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert "it was measured from" in resumed(stored)[1]
