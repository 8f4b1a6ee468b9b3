"""tensorflow_benchmark's, NVIDIA's and fluid's flags."""

import json
import re

import pytest

from support.in_process import cli


def plan(*arguments, **variables):
    finished = cli("compat", "--dry-run", "--json", *arguments, **variables)
    return [result["case"] for result in json.loads(finished.stdout)["results"]], finished.stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "tensorflow-benchmark",
            {"model": "resnet56", "mode": "fit", "global_batch_size": 128, "epochs": 1},
        ),
        (
            "tensorflow-benchmark -num_gpus=4 --epochs 3",
            {"device": "gpu", "batch_size": 32, "epochs": 3},
        ),
        ("--device cpu tensorflow-benchmark --num_gpus 2", {"device": "cpu", "devices": 2}),
        (
            "nvidia --mode=training_benchmark --batch_size 96 --use_tf_amp --use_xla "
            "--iter_unit batch "
            "--use_static_loss_scaling --loss_scale=128 --warmup_steps 200 --num_iter 500",
            {"precision": "fp16", "compile": "on", "loss_scale": 128, "steps": 300, "warmup": 199},
        ),
        (
            "nvidia --mode training_benchmark --amp --static_loss_scale 64 --nouse_xla",
            {"loss_scale": 64, "compile": "off"},
        ),
        (
            "fluid",
            {
                "model": "resnet50",
                "classes": 102,
                "batch_size": 32,
                "epochs": 1,
                "epoch_size": 2400,
            },
        ),
        (
            "fluid --model vgg --data_set cifar10 --gpus 2 --pass_num 3",
            {"model": "vgg16", "global_batch_size": 64, "epochs": 3},
        ),
        (
            "fluid --model machine_translation --device CPU --cpus 2",
            {"model": "seq2seq", "devices": 2},
        ),
    ],
)
def test_old_flags_become_cases(arguments, expected):
    (case,), _ = plan(*arguments.split())
    assert {name: case[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (
            "tensorflow-benchmark --buffer_size 9 --verbose 1 --w_index 0",
            "buffer_size verbose w_index",
        ),
        (
            "nvidia --mode training_benchmark --dali --mixup 0.2 --cosine --loss_scale 8",
            "dali mixup cosine_lr static_loss_scale",
        ),
        (
            "fluid --memory_optimize --data_format NHWC --async_mode",
            "memory_optimize data_format async_mode",
        ),
    ],
)
def test_a_flag_that_is_not_honoured_is_named(arguments, named):
    _, said = plan(*arguments.split())
    assert all(re.search(rf"not honoured: .*--{name}\b", said) for name in named.split())


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ("tensorflow-benchmark --train_mode eager", {}, "invalid choice"),
        ("tensorflow-benchmark --steps 5", {}, "go before the tool's name"),
        ("nvidia --mode predict", {}, "--mode predict cannot be honoured"),
        ("nvidia --mode training_benchmark --quantize", {}, "--quantize cannot be honoured"),
        (
            "nvidia --mode training_benchmark --num_iter 50 --iter_unit batch",
            {},
            "no step to measure",
        ),
        ("fluid --iterations 5", {}, "leaves none to time"),
        ("fluid --update_method pserver", {}, "needs PADDLE_TRAINING_ROLE"),
        (
            "fluid --update_method nccl2",
            {"PADDLE_TRAINER_IPS": "a,b", "PADDLE_TRAINER_ID": "-1"},
            "not '-1'",
        ),
        ("caffe", {}, "unknown tool"),
    ],
)
def test_what_cannot_be_done_is_refused(arguments, variables, message):
    finished = cli("compat", *arguments.split(), **variables)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert message in finished.stderr


def test_helpfull_lists_all_twelve_flags():
    listed = set(
        re.findall(r"^  --(\w+)", cli("compat", "tensorflow-benchmark", "--helpfull").stdout, re.M)
    )
    assert len(listed - {"helpfull", "nosetup_cluster"}) == 12
