"""Plain Python, in this process. Every script makes three steps."""

import runpy
import sys
import textwrap
from pathlib import Path

import pytest

from trainmark.hooks.step_function import StepFunction

STEP = "def train_step(x):\n    return x + 1\n"
LEARNER = "class Learner:\n    {}\n    def train_step({}x):\n        return x + 1\n"
LOOP = "for i in range(3):\n    assert {}(i) == i + 1\n"


def loop(call="train_step"):
    return LOOP.format(call)


def in_main(body):
    return f"def main():\n{textwrap.indent(body, '    ')}main()\n"


class Updates:
    def __init__(self):
        self.traced = []

    def when_imported(self, module, then):
        pass

    def on_training(self):
        pass

    def on_update(self, counter):
        self.traced.append(sys.gettrace() is not None)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Gives, for each step, whether Python was still being traced."""
    Path("steps.py").write_text(STEP + LEARNER.format("", "self, "))
    monkeypatch.syspath_prepend(tmp_path)

    def run_script(name, script):
        Path("train.py").write_text(script)
        counter = StepFunction(listener := Updates(), name)
        try:
            counter.install()
            runpy.run_path("train.py", run_name="__main__")
        finally:
            counter._watcher.stop()
            sys.modules.pop("steps", None)
        return listener.traced

    return run_script


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("train_step", STEP + loop()),
        ("train_step", STEP + in_main(loop())),
        ("train_step", in_main(STEP + loop())),
        (
            "train_step",
            in_main(STEP + "def fit():\n    " + loop().replace("\n ", "\n     ") + "fit()\n"),
        ),
        ("train_step", "train_step = None\n" + in_main("global train_step\n" + STEP + loop())),
        ("train_step", "train_step = lambda x: x + 1\n" + loop()),
        ("train_step", "import functools\n@functools.cache\n" + STEP + loop()),
        ("train_step", STEP + "import functools\n" + loop("functools.partial(train_step)")),
        ("train_step", "import steps\n" + loop("steps.train_step")),
        ("train_step", "from steps import train_step as step\n" + loop("step")),
        ("train_step", LEARNER.format("", "self, ") + loop("Learner().train_step")),
        ("main.train_step", in_main(STEP + loop())),
        ("train.py:train_step", STEP + loop()),
        ("train:train_step", STEP + loop()),
        ("train.train_step", STEP + loop()),
        ("steps:train_step", "from steps import train_step\n" + loop()),
        ("steps.train_step", "from steps import *\n" + loop()),
        ("./steps.py:train_step", "import steps\n" + loop("steps.train_step")),
        ("Learner.train_step", "import steps\n" + loop("steps.Learner().train_step")),
        ("steps:Learner.train_step", "import steps\n" + loop("steps.Learner().train_step")),
        ("steps.Learner.train_step", "import steps\n" + loop("steps.Learner().train_step")),
        ("Learner.train_step", LEARNER.format("@staticmethod", "") + loop("Learner().train_step")),
        ("Learner.train_step", LEARNER.format("@classmethod", "_, ") + loop("Learner.train_step")),
        ("one.train_step", "import steps\none = steps.Learner()\n" + loop("one.train_step")),
        (
            "stat:S_IMODE",
            "import runpy, stat\nf = runpy.run_module('stat')['S_IMODE']\n" + loop("1 + f"),
        ),
    ],
)
def test_each_call_is_one_step_and_none_is_traced(run, name, script):
    assert run(name, script) == [False] * 3


@pytest.mark.parametrize("name", ["train.py:train_step", "train:train_step", "__main__.train_step"])
def test_a_function_of_that_name_in_another_file_makes_no_step(run, name):
    script = "import steps\n" + STEP + loop("steps.train_step") + loop()
    assert len(run(name, script)) == 3


def test_a_method_of_that_name_in_another_class_makes_no_step(run):
    script = "import steps\n" + LEARNER.format("", "self, ").replace("Learner", "Teacher")
    script += loop("Teacher().train_step") + loop("steps.Learner().train_step")
    assert len(run("Learner.train_step", script)) == 3


def test_a_call_from_within_a_step_is_part_of_it(run):
    script = "def train_step(x):\n    return train_step(x - 1) + 1 if x else 1\n" + loop()
    assert len(run("train_step", script)) == 3


def test_a_step_that_raises_is_not_counted(run):
    failing = "try:\n    train_step(None)\nexcept TypeError:\n    pass\n"
    assert len(run("train_step", STEP + failing + loop())) == 3


def test_steps_may_be_made_in_a_thread(run):
    script = in_main(STEP + loop()).removesuffix("main()\n")
    script += "import threading\nt = threading.Thread(target=main)\nt.start()\nt.join()\n"
    assert run("train_step", script) == [False] * 3


def test_the_first_weights_are_not_kept_alive(run):
    body = "import weakref\nweights = set()\nfirst = weakref.ref(weights)\n" + STEP
    body += loop() + "weights = None\nassert first() is None\n"
    assert len(run("train_step", in_main(body))) == 3
