"""What each idea of the same case looks past, and what it does not."""

from dataclasses import replace

import pytest

from support.outputs import result
from support.records import CASE, WORK, record
from trainmark.results import identity
from trainmark.results.result import assemble

TWO_DEVICES = {"devices": 2, "global_batch_size": 20, "device_ids": (0, 1)}
LARGER_BATCH = {"batch_size": 20, "global_batch_size": 20}
STRONG = {"scaling": "strong"}
SPLIT = STRONG | {"nodes": 2, "batch_size": 5}


@pytest.mark.parametrize(
    ("key", "first", "second", "is_same"),
    [
        (identity.scaling_key, {}, TWO_DEVICES, True),
        (identity.scaling_key, STRONG, SPLIT, True),
        (identity.scaling_key, STRONG, STRONG | TWO_DEVICES, False),
        (identity.scaling_key, {}, LARGER_BATCH, False),
        (identity.batch_curve_key, {}, LARGER_BATCH, True),
        (identity.batch_curve_key, {}, {"devices": 2, "global_batch_size": 20}, False),
        (identity.baseline_key, {}, TWO_DEVICES | {"steps": 5, "warmup": 2}, True),
        (identity.baseline_key, STRONG, STRONG | TWO_DEVICES, True),
        (identity.baseline_key, STRONG, SPLIT, False),
        (identity.baseline_key, {}, {"precision": "bf16"}, False),
    ],
)
def test_keys_of_cases(key, first, second, is_same):
    assert (key(replace(CASE, **first)) == key(replace(CASE, **second))) == is_same


@pytest.mark.parametrize(
    ("option", "change"),
    [("threads", {"threads": 8}), ("batch_size", LARGER_BATCH), ("device", {"device": "gpu"})],
)
def test_a_request_is_the_same_only_where_the_machine_made_the_choice(option, change):
    def requests(automatic):
        records = [record(1, case=c, automatic=automatic) for c in (CASE, replace(CASE, **change))]
        return set(map(identity.request_key, assemble(records)))

    assert (len(requests((option,))), len(requests(()))) == (1, 2)


def test_frameworks_share_a_peak_and_precisions_do_not():
    plain, jax, bf16 = (
        identity.peak_key(result(case=case))
        for case in ({}, {"framework": "jax"}, {"precision": "bf16"})
    )
    assert plain == jax != bf16


def test_the_report_ranks_only_equal_work():
    others = [result(case={"input_only": True}), result(workload=replace(WORK, classes=5))]
    plain = identity.workload_key(result())
    assert identity.workload_key(result(case={"framework": "jax"})) == plain
    assert plain not in map(identity.workload_key, others)
