"""What `doctor` finds out by starting an interpreter."""

import sys
from pathlib import Path

from trainmark.experiments.gpu_advice import describe_interpreter


def test_an_interpreter_lists_its_packages_whatever_lies_in_the_folder(monkeypatch):
    Path("json.py").write_text("raise SystemExit")
    Path("site/jax_cuda12_plugin-1.dist-info").mkdir(parents=True)
    Path("site/jax_cuda12_plugin-1.dist-info/METADATA").write_text("Name: jax_cuda12_plugin\n")
    monkeypatch.setenv("PYTHONPATH", "site")
    assert {"jax-cuda12-plugin", "pytest"} <= describe_interpreter(sys.executable).packages
