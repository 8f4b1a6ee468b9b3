"""tensorflow_benchmark's, NVIDIA's and fluid's flags and output."""

import json
import re
from pathlib import Path

import pytest

import trainmark
from support.commands import cli, free_port, sabotaged_python
from support.datasets import write_idx
from support.hosts import CONFINED, require

slow = pytest.mark.slow
BRIEF = ["compat", "--steps=2", "--warmup=0"]
TOKEN = {"TRAINMARK_TOKEN": "shared"}


def plan(*arguments, **variables):
    finished = cli("compat", "--dry-run", "--json", *arguments, **variables)
    return [result["case"] for result in json.loads(finished.stdout)["results"]], finished.stderr


def figure(pattern, text):
    return float(re.search(pattern, text, re.MULTILINE)[1])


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


def test_tensorflow_benchmark_prints_its_rows_and_the_true_total():
    flags = ["-train_mode", "loop", "-batch_size", "4", "-display_every=2"]
    finished = cli(*BRIEF, "tensorflow-benchmark", *flags, CUDA_VISIBLE_DEVICES="")
    (result,) = trainmark.load()
    lines = finished.stdout.splitlines()
    assert lines[4:] == [
        "Step\tImg/sec\t\ttotal_loss\taccuracy(%)",
        f"2\t{result.throughput.value:.1f}\t\t{result.loss.last:.4f}\t\tnan",
        f"total images/sec: {result.throughput.value:.2f}",
        "Training Done.",
    ]
    assert "so it is synthetic" in finished.stderr
    assert "so the CPU is used" in finished.stderr


@pytest.mark.hosts
@pytest.mark.parametrize("mode", ["fit", pytest.param("loop", marks=pytest.mark.slow)])
def test_two_local_workers_start_without_ssh_and_without_the_right_to_low_ports(mode):
    require("unshare", "ip", "setpriv", root=True)
    unprivileged = (
        [*CONFINED, "setpriv", "--bounding-set=-net_bind_service"] if mode == "fit" else CONFINED
    )
    flags = [f"--train_mode={mode}", "--workers=localhost:122,localhost:123", "--w_type=worker"]
    flags += ["--w_index=0", "--distribution_strategy=MultiWorker", "--batch_size=4"]
    finished = cli(*BRIEF, "--ssh=false", "tensorflow-benchmark", *flags, prefix=unprivileged)
    (result,) = trainmark.load()
    assert (result.case.nodes, result.samples) == (2, 8)
    assert figure(r"^total images/sec: (\S+)", finished.stdout) == pytest.approx(
        result.throughput.value, abs=0.01
    )
    assert ("port 122 cannot be bound" in finished.stderr) == (mode == "fit")


def test_workers_started_by_hand_join_by_their_index(background):
    flags = [
        *BRIEF,
        "--framework=paddle",
        "tensorflow-benchmark",
        "--train_mode=loop",
        "--batch_size=4",
    ]
    flags += [f"--workers=127.0.0.1:{free_port()},127.0.0.1:{free_port()}", "--nosetup_cluster"]
    flags += ["--distribution_strategy=MultiWorker"]
    second = background(*flags, "--w_index=1", as_json=False, **TOKEN)
    assert "Number of devices: 2" in cli(*flags, **TOKEN).stdout
    assert second.process.wait(10) == 0


@pytest.mark.slow
def test_nvidia_trains_on_tfrecords_and_ends_with_its_summary():
    write_idx("digits", shape=(32, 32))
    assert cli("data", "pack", "digits", "shards", "--shards=2").returncode == 0
    flags = [
        "--arch=resnext101-32x4d",
        "--mode=training_benchmark",
        "--batch_size=2",
        "--data_dir=shards",
    ]
    flags += [
        "--warmup_steps=1",
        "--num_iter=3",
        "--iter_unit=batch",
        "--display_every=2",
        "--results_dir=out",
    ]
    finished = cli("compat", "--device=cpu", "--lr=1e-5", "nvidia", *flags)
    (result,) = trainmark.load()
    assert (result.samples, result.workload.data_format) == (4, "tfrecord")
    assert re.fullmatch(
        rf"DLL \S+ \S+ - \(\) train_throughput : {result.throughput.value} images/s",
        finished.stdout.splitlines()[-1],
    )
    logged = [
        json.loads(line.removeprefix("DLLL "))
        for line in Path("out/log.json").read_text().splitlines()
    ]
    assert [each.get("step") for each in logged] == [None, "PARAMETER", [0, 2], []]
    assert logged[-1]["data"] == {"train_throughput": result.throughput.value}


@slow
@pytest.mark.hosts
def test_nvidia_under_mpiexec_prints_once():
    require("mpiexec", "unshare", root=True)
    mpiexec = [*CONFINED, "mpiexec", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
    flags = ["--mode=training_benchmark", "--batch_size=2", "--synthetic_data_size=32", "--cpu"]
    finished = cli(*BRIEF, "--framework=torch", "--lr=1e-5", "nvidia", *flags, prefix=mpiexec)
    assert finished.stdout.count("train_throughput") == 1
    assert "Num GPUs 2" in finished.stdout


@pytest.mark.slow
def test_on_cards_with_tf32_nvidia_perf_has_eight_runs_that_are_recorded_so():
    cards = """
    from trainmark.backends.paddle.runtime import PaddleRuntime
    from trainmark.sensors import machine
    PaddleRuntime.gpus = lambda self: ("a card",) * 2
    machine.has_tf32 = lambda number: True
    from trainmark.worker import main
    main.Worker._reserve = PaddleRuntime.require_gpus = lambda *_: exit("pretended")
    """
    own = ["--framework=paddle", "--device=gpu", f"--python=paddle={sabotaged_python(cards)}"]
    finished = cli("compat", *own, "nvidia-perf", "3", "5")
    kinds = [f"BS={kind},XLA={xla}" for kind in ("5,amp", "3,tf32") for xla in (0, 1)]
    assert finished.stdout.splitlines() == [
        f"{k}{gpus} failed" for gpus in ("", ",GPUs=2") for k in kinds
    ]
    assert finished.returncode == 1


@slow
def test_nvidia_perf_writes_its_four_lines_on_a_cpu():
    Path("training_benchmark.txt").write_text("older")
    # At 32 px the last BatchNorms would see two values each, and the gradients reach 1e9.
    small = ["--device=cpu", "--image-size=64", "--lr=1e-6", "--loss-scale=1"]
    finished = cli(*BRIEF, *small, "nvidia-perf", "2", "2")
    assert finished.stdout == Path("training_benchmark.txt").read_text()
    assert Path("training_benchmark.previous.txt").read_text() == "older"
    rates = r"^BS=2,(\w+),XLA=([01]) train_throughput : [\d.]+ images/s$"
    assert re.findall(rates, finished.stdout, re.M) == [
        (precision, xla) for precision in ("amp", "fp32") for xla in "01"
    ], finished.stderr


def test_fluid_packs_its_data_and_tests_after_each_pass():
    write_idx("digits")
    flags = [
        "--model=mnist",
        "--device=CPU",
        "--batch_size=8",
        "--iterations=5",
        "--skip_batch_num=2",
    ]
    finished = cli(
        "compat", "fluid", *flags, "--use_reader_op", "--pass_num=2", "--data_path=digits"
    )
    (result,) = trainmark.load()
    assert result.workload.data_format == "tfrecord"
    steps = re.findall(r"^Pass: (\d), Iter: (\d), Loss: \d+\.\d{6}$", finished.stdout, re.M)
    assert ["".join(each) for each in steps] == ["03", "04", "05", "11", "12", "13"]
    tests = re.findall(
        r"^Pass: (\d), Loss: (\S+) , Test Accuracy: \d\.\d{6}$", finished.stdout, re.M
    )
    assert tests == [(str(number), f"{loss:f}") for number, loss in enumerate(result.loss.epochs)]
    total = r"^Total examples: 48, total time: [\d.]+, ([\d.]+) examples/sed$"
    assert figure(total, finished.stdout) == pytest.approx(result.throughput.value)


def test_fluid_with_a_server_and_two_trainers_started_by_hand(background):
    flags = ["compat", "fluid", "--model=mnist", "--update_method=pserver", "--iterations=8"]
    job = {
        "PADDLE_PSERVER_IPS": "127.0.0.1",
        "PADDLE_CURRENT_IP": "127.0.0.1",
        "PADDLE_TRAINERS": "2",
    }
    job |= {"PADDLE_PSERVER_PORT": str(free_port()), **TOKEN, "as_json": False}
    trainers = [
        background(
            *flags, "--device=CPU", PADDLE_TRAINING_ROLE="TRAINER", PADDLE_TRAINER_ID=n, **job
        )
        for n in "10"
    ]
    server = background(*flags, "--device=GPU", PADDLE_TRAINING_ROLE="PSERVER", **job)
    assert [each.process.wait(200) for each in (*trainers, server)] == [0, 0, 0]
    outputs = [each.stdout.read_text() for each in trainers]
    losses = [figure(r"^Pass: 0, Iter: 8, Loss: (\S+)", output) for output in outputs]
    (result,) = trainmark.load()
    assert losses[0] != losses[1]
    assert sum(losses) / 2 == pytest.approx(result.loss.epochs[0], abs=1e-5)
    assert all("Total examples: 192," in output for output in outputs)
