"""No option is dropped without a word."""

import json
from pathlib import Path

import pytest

from support.released import invoke


def dry_run(*words):
    printed = invoke(*words, "--dry-run", "--json")
    assert printed.status == 0, printed.stderr
    return json.loads(printed.stdout)["results"], printed.stderr


def of_suite(text, *flags):
    Path("s.toml").write_text(f'model = "lenet"\nframework = "torch"\n{text}')
    results, said = dry_run("run", "s.toml", *flags)
    return [result["case"] for result in results], said


def test_a_suite_keeps_its_loss_scale_under_the_same_precision():
    results, said = dry_run("run", "nvidia", "--precision=fp16", "--devices=1", "--compile=off")
    cases = [(each["case"]["batch_size"], each["case"]["loss_scale"]) for each in results]
    assert (cases, said) == ([(128, 128), (64, None)], "")


def test_a_side_keeps_the_gpus_that_were_chosen():
    (race,), said = dry_run("ab", "lenet", "--framework=torch", "--device-ids=1", "--a=--devices 1")
    assert [race[side]["case"]["device_ids"] for side in "ab"] == [[1], [1]]
    assert said == ""


def test_a_side_with_fewer_devices_takes_the_first_of_the_chosen_gpus():
    (race,), said = dry_run("ab", "lenet", "--framework=jax", "--device-ids=3,2", "--a=--devices 1")
    assert [race[side]["case"]["device_ids"] for side in "ab"] == [[3], [3, 2]]
    assert "--device-ids 3,2 is cut to 3, because of --devices 1." in said


@pytest.mark.parametrize(
    ("text", "flag", "field", "value", "dropped"),
    [
        ('precision = "fp16"\nloss_scale = 8', "--precision=bf16", "loss_scale", None, "scale 8"),
        ("device_ids = [1]", "--devices=2", "device_ids", None, "--device-ids 1"),
        ("device_ids = [1]", "--devices=all", "device_ids", None, "--device-ids 1"),
        ("device_ids = [1]", "--device=cpu", "device_ids", None, "--device-ids 1"),
        ("epochs = 2", "--steps=5", "epochs", None, "--epochs 2"),
        ("epochs = 2\nepoch_size = 999", "--steps=5", "epoch_size", None, "--epoch-size 999"),
        ("steps = 5", "--epochs=1", "steps", None, "--steps 5"),
        ("batch_size = 6", "--global-batch-size=4", "batch_size", 4, "--batch-size 6"),
        ("global_batch_size = 6", "--batch-size=4", "scaling", "weak", "--global-batch-size 6"),
        ('hosts = ["a", "b", "c"]', "--hostfile=hosts", "nodes", 2, "--hosts a,b,c"),
        ("steps = 5\n[[cases]]\nepochs = 1", "--seed=0", "steps", None, "--steps 5"),
    ],
)
def test_an_option_that_gives_way_to_another_is_named(text, flag, field, value, dropped):
    Path("hosts").write_text("a\nb")
    (case,), said = of_suite(text, flag)
    assert case[field] == value
    assert f"{dropped} is not used, because of --" in said


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        ("run lstm-ptb --layout nchw", "--layout"),
        ("run tour --seq-len 8", "--seq-len"),
        ("ab lstm-ptb --layout nchw --framework torch", "--layout"),
    ],
)
def test_an_option_that_applies_to_no_case_is_named(words, flag):
    assert (
        f"{flag} is not used, since it applies to none of the cases" in dry_run(*words.split())[1]
    )


def test_an_option_that_applies_to_some_cases_is_not():
    assert dry_run("run", "lenet,lstm-ptb", "--layout=nchw", "--seq-len=8")[1] == ""


def test_an_old_tools_flag_that_gives_way_is_named():
    printed = invoke("compat", "--dry-run", "--steps=5", "tensorflow-benchmark", "--epochs", "7")
    assert "--epochs 7 is not used, because of --steps 5." in printed.stderr


@pytest.mark.parametrize(
    "line", ['memory_cap = ["1G", "2G"]', "repeats = [3, 5]", "error = [2, 5]", "timeout = [9, 8]"]
)
def test_a_list_that_would_make_no_other_case_is_refused(line):
    Path("s.toml").write_text(f'model = "lenet"\n{line}')
    printed = invoke("run", "s.toml", "--dry-run")
    assert printed.status == 2
    assert f"s.toml, line 2: '{line.split()[0]}' takes one value" in printed.stderr


def test_a_list_of_one_is_that_value():
    assert of_suite("repeats = [5]") == of_suite("repeats = 5")


def test_a_case_that_comes_twice_with_other_repeats_says_which_stand():
    cases, said = of_suite("[[cases]]\nrepeats = 4\n[[cases]]\nrepeats = 5")
    assert len(cases) == 1
    assert "s.toml, line 5: its --repeats is not used for a case that s.toml, line 3 has" in said


def test_cases_can_be_excluded_by_no_tuning():
    cases, _ = of_suite(
        'no_tuning = [false, true]\nprecision = ["fp32", "bf16"]\n'
        '[[exclude]]\nno_tuning = true\nprecision = "bf16"'
    )
    found = [(case["tuning"], case["precision"]) for case in cases]
    assert found == [(True, "fp32"), (True, "bf16"), (False, "fp32")]


def test_ab_names_the_keys_of_a_suite_that_it_does_not_use():
    Path("s.toml").write_text('model = "lenet"\nrepeats = 5\nerror = 2\nprofile = true\nseed = 1')
    said = dry_run("ab", "s.toml", "--framework=torch")[1]
    assert said.splitlines() == [
        f"warning: the suite's '{key}' is not used by ab."
        for key in ("repeats", "error", "profile")
    ]
