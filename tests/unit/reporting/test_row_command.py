"""The command that a row of the report gives."""

import shlex

import trainmark
from support.in_process import cli_json
from support.records import store_case
from trainmark.reporting.command import reproducing_command


def test_a_rows_command_plans_the_same_case():
    options = {
        "framework": "torch",
        "precision": "fp16",
        "loss_scale": 8,
        "no_tuning": True,
        "seed": 3,
    }
    options |= {"devices": 2, "global_batch_size": 6, "epochs": 2, "seq_len": 9, "compile": "on"}
    (planned,) = trainmark.run("gpt2", dry_run=True, **options)
    store_case("trainmark-results", [1], case=vars(planned.case))
    command = shlex.split(reproducing_command(trainmark.load()[0]))
    assert cli_json(*command[1:], "--dry-run")[1][0]["case"] == planned.case.stated()
