"""Every framework's live steps are broken down, and a planted cause comes first."""

import linecache
import re
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from support import slow_steps
from support.commands import FRAMEWORKS
from trainmark.measuring.breakdown import break_down
from trainmark.measuring.progress import Observer
from trainmark.measuring.recorder import Recorder
from trainmark.measuring.series import Series
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan

SCRIPT = """
import time
import torch

model = torch.nn.Linear(64, 64)

def step(batch):
    model(batch).mean().backward()
    for weight in model.parameters():
        time.sleep(0.04)  # update
        weight.data -= 0.01 * weight.grad

while True:
    step(torch.ones(4, 64))
"""
EVALUATING = """
import time
import torch

class Net(torch.nn.Linear):
    def forward(self, batch):
        if self.training:
            time.sleep(0.05)  # forward
        else:
            time.sleep(0.15)
        return super().forward(batch)

model = Net(64, 64)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
while True:
    model.train()(torch.ones(4, 64)).mean().backward()
    optimizer.step()
    with torch.no_grad():
        model.eval()(torch.ones(4, 64))
"""


def broken_down(steps=16, traces=False, **options):
    (planned,) = make_plan(parse_options({"warmup": 3, **options}))
    repeat, log = Recorder("results", Observer()).new_repeat(Series(planned=planned), 0)
    with repeat.warmed_up(log, None) as session:
        ranks = break_down(session, steps)
        if traces:
            repeat.profile(Path("results"))
    for each in ranks:
        assert sum(asdict(each.shares).values()) == pytest.approx(1)
    return ranks


def of_function(framework, **options):
    model = f"{slow_steps.__file__}:in_{framework}"
    return broken_down(models=model, device="cpu", threads=1, **options)


def named_first(found):
    """The largest phase, and the comment on the costliest line."""
    shares, line = asdict(found.shares), found.lines[0]
    comment = linecache.getline(str(Path(line.file).absolute()), line.line).partition("# ")[2]
    return max(shares, key=shares.get), comment.strip()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_slow_data_set_is_named_by_its_line_in_another_process_or_thread(framework):
    (found,) = of_function(framework)
    assert named_first(found) == ("input", "input")
    assert found.lines[0].function == "__getitem__"
    assert any(re.search("(?i)mm|matmul|dot", each.name) for each in found.operators)


@pytest.mark.parametrize("compiles", ["jax", pytest.param("tensorflow", marks=pytest.mark.slow)])
def test_a_compiled_step_is_divided_by_its_operators_and_said_to_be_fused(compiles):
    (found,) = broken_down(models="lenet", framework=compiles, compile="on", device="cpu")
    assert min(found.shares.forward, found.shares.backward) > found.shares.update > 0
    assert "backward" in found.fused
    assert "convolution (backward)" in [each.name for each in found.operators]
    assert found.lines == ()


@pytest.mark.parametrize("framework", ["torch", pytest.param("paddle", marks=pytest.mark.slow)])
def test_waiting_for_a_slow_rank_is_communication(framework):
    waiting, late = of_function(framework, devices=2, batch_size=2)
    assert named_first(late) == ("forward", "late")
    assert max(asdict(waiting.shares).values()) == waiting.shares.communication


@pytest.mark.slow
def test_an_update_by_hand_is_named_in_a_step_function():
    Path("train.py").write_text(SCRIPT)
    (found,) = broken_down(command=[sys.executable, "train.py"], step_function="__main__:step")
    assert named_first(found) == ("update", "update")
    assert found.lines[0].file == str(Path("train.py").absolute())


def test_a_scripts_evaluation_is_left_out_and_its_trace_is_saved():
    Path("train.py").write_text(EVALUATING)
    (found,) = broken_down(8, traces=True, command=[sys.executable, "train.py"])
    assert named_first(found) == ("forward", "forward")
    assert len(list(Path("results/profiles").glob("*/rank0/trace.json.gz"))) == 1
