"""Which cases get which tunings."""

import trainmark
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan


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
