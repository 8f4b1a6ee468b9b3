"""`compare` where the code or the data has changed, or records cannot be read."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support.in_process import cli, cli_json
from support.records import WORK, store_case, window
from trainmark.schema.record import Code

STEADY, SLOW = [120, 120.5, 119.5], [10, 10.1, 9.9]
NATIVE = replace(WORK, flops_per_sample=None, input_shape=None, classes=None, data_format="own")
OWN = {"model": "mine.py:net"}
BEFORE = {
    "case": OWN,
    "workload": NATIVE,
    "code": Code(fingerprint="a", files={"mine.py": "1", "blocks.py": "1"}),
    "batch_shapes": ((10, None, 4), (10,)),
    "data_fingerprint": "d",
}
EDITED = BEFORE | {
    "workload": replace(NATIVE, version=2, flops_per_sample=99),
    "code": Code(fingerprint="b", files={"mine.py": "2", "blocks.py": "1"}),
}


def compared(*flags):
    status, (result,) = cli_json("compare", "base", "new", *flags)
    return status, result


@pytest.mark.parametrize(("rates", "expected"), [(SLOW, (1, "slower")), (STEADY, (0, "same"))])
def test_edited_code_that_does_the_same_work_gets_a_verdict(rates, expected):
    store_case("base", STEADY, **BEFORE)
    store_case("new", rates, **EDITED | {"batch_shapes": ((10, 7, 4), (10,))})
    status, result = compared()
    assert (status, result["verdict"]) == expected
    assert result["notes"] == ["the code changed in mine.py"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"workload": replace(NATIVE, parameters=5)}, "parameter count changed from 33,580 to 5"),
        ({"batch_shapes": ((10, 3, 8), (10,))}, "from 10xanyx4, 10 to 10x3x8, 10"),
        ({"batch_shapes": ((10, 3, 4),)}, "the batch shapes changed"),
        ({"case": OWN | {"batch_size": 5, "global_batch_size": 5}}, "size changed from 10 to 5"),
        ({"data_fingerprint": "e"}, "the data changed"),
    ],
)
def test_other_work_gets_its_ratio_and_what_differs_but_no_verdict(change, said):
    store_case("base", STEADY, **BEFORE, automatic=("batch_size",))
    store_case("new", SLOW, **EDITED | change, automatic=("batch_size",))
    status, result = compared()
    assert (status, result["verdict"]) == (3, "inconclusive")
    assert result["ratio"]["value"] == pytest.approx(1 / 12, 0.01)
    assert said in result["reason"]


@pytest.mark.parametrize(
    ("version", "rates", "verdict"),
    [(1, STEADY, "same"), (2, SLOW, "slower"), (2, STEADY, "inconclusive")],
)
def test_a_record_without_fingerprints_compares_but_vouches_for_no_edit(version, rates, verdict):
    store_case("base", STEADY, case=OWN, workload=NATIVE)
    store_case("new", rates, **EDITED | {"workload": replace(EDITED["workload"], version=version)})
    assert compared()[1]["verdict"] == verdict


@pytest.mark.parametrize(("fingerprint", "verdict"), [("d", "same"), ("e", "missing")])
def test_a_copy_of_the_data_elsewhere_is_the_same_data(fingerprint, verdict):
    store_case("base", STEADY, case={"data": "/a"}, data_fingerprint="d")
    store_case("new", STEADY, case={"data": "/b"}, data_fingerprint=fingerprint)
    assert compared()[1]["verdict"] == verdict


def test_of_a_run_that_was_resumed_after_an_edit_only_the_later_series_counts():
    store_case("base", STEADY, **BEFORE)
    store_case("new", STEADY, **BEFORE)
    store_case("new", SLOW, **EDITED)
    assert compared()[1]["ratio"]["value"] == pytest.approx(1 / 12, 0.01)


@pytest.mark.parametrize("text", ["", '{"format": 99, "id": "x"}', '{"id": "x", "form'])
def test_the_base_never_passes_for_a_new_side_that_cannot_be_read(text):
    store_case("base", STEADY)
    shutil.copytree("base", "new")
    Path("new/renamed.json").write_text(text)
    status, result = compared()
    assert (status, result["ratio"]) == (3, None)
    assert "cannot be read: new/renamed.json" in result["reason"]


@pytest.mark.parametrize(
    ("name", "status"),
    [("20260103T000000-b-lenet", 3), ("20260101T000000-b-lenet", 0), ("output", 0)],
)
def test_only_a_record_since_the_last_run_began_withholds_the_verdict(name, status):
    store_case("base", STEADY)
    store_case("new", STEADY, run="20260102T000000-a")
    Path(f"new/{name}.json").write_text("{")
    assert cli("compare", "base", "new").returncode == status


def test_a_stall_in_the_base_does_not_let_a_slowdown_pass():
    store_case("base", STEADY, windows=(window(1.0, stalled_seconds=0.9),))
    store_case("new", SLOW)
    status, result = compared()
    assert (status, result["ratio"]["value"]) == (3, pytest.approx(1, 0.01))
    assert "a repeat stalled" in result["reason"]
