"""What the old tools' commands print when they train."""

import re

import pytest

import trainmark
from support.commands import cli, figure, free_port
from support.datasets import write_idx
from support.faults import cards, faulty_python
from support.launchers import TOKEN

pytestmark = pytest.mark.usefixtures("numpy_backend")

COMPAT = ["compat", "--framework=numpy"]
BRIEF = [*COMPAT, "--steps=2", "--warmup=0"]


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


def test_workers_started_by_hand_join_by_their_index(background):
    flags = [
        *BRIEF,
        "tensorflow-benchmark",
        "--train_mode=loop",
        "--batch_size=4",
    ]
    flags += [f"--workers=127.0.0.1:{free_port()},127.0.0.1:{free_port()}", "--nosetup_cluster"]
    flags += ["--distribution_strategy=MultiWorker"]
    second = background(*flags, "--w_index=1", as_json=False, **TOKEN)
    assert "Number of devices: 2" in cli(*flags, **TOKEN).stdout
    assert second.process.wait(10) == 0


def test_on_cards_with_tf32_nvidia_perf_has_eight_runs_that_are_recorded_so():
    python = faulty_python(cards.claim_with_tf32, 2)
    own = ["--device=gpu", f"--python=numpy={python}"]
    finished = cli(*COMPAT, *own, "nvidia-perf", "3", "5")
    kinds = [f"BS={kind},XLA={xla}" for kind in ("5,amp", "3,tf32") for xla in (0, 1)]
    assert finished.stdout.splitlines() == [
        f"{k}{gpus} failed" for gpus in ("", ",GPUs=2") for k in kinds
    ]
    assert finished.returncode == 1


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
        *COMPAT, "fluid", *flags, "--use_reader_op", "--pass_num=2", "--data_path=digits"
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
    flags = [*COMPAT, "fluid", "--model=mnist", "--update_method=pserver", "--iterations=8"]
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
