"""Agents, samplers and workers in a real Python 3.10, which many vendors' images have."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.cluster import TOOLS
from support.commands import BRIEF_FLAGS, ROOT, cli_json
from support.datasets import fashion_mnist, photo, write_class_folders
from support.hosts import require

PYTHON = TOOLS / "python310/bin/python"


@pytest.fixture(autouse=True)
def python310():
    require(str(PYTHON), advice="`make tools` installs it")


def old_host():
    """Flags for a host whose only Python is 3.10. Its stand-in for ssh runs the command here."""
    ssh = Path("ssh").absolute()
    ssh.write_text(
        f"#!{sys.executable}\nimport os, sys\n"
        "command = sys.argv[-1].replace(sys.executable, '/absent')\n"
        f"os.execve('/bin/sh', ['sh', '-c', command], {{'PATH': '{PYTHON.parent}:/usr/bin:/bin'}})"
    )
    ssh.chmod(0o755)
    return [f"--ssh={ssh}", "--hosts=old", "--framework=jax"]


def test_a_host_with_only_python_3_10_trains_on_image_files():
    write_class_folders("set")
    status, (result,) = cli_json("run", "lenet", "--data=set", *old_host(), *BRIEF_FLAGS)
    assert (status, result["reason"], result["samples"]) == (0, None, 24)
    assert Path(result["environment"]["python"]).parent == PYTHON.parent
    assert "the sampler failed" not in str(result)


def test_all_that_needs_no_other_framework_imports_and_crops_jpegs():
    source = ROOT / "src"
    packages = ("backends/jax", "data", "models", "sensors", "worker")
    files = [file for name in packages for file in (source / "trainmark" / name).rglob("*.py")]
    modules = [".".join(file.relative_to(source).with_suffix("").parts) for file in files]
    photo("red").save("red.jpg")
    code = f"""
import importlib, io, sys
from PIL import Image
for name in {modules}:
    importlib.import_module(name.removesuffix(".__init__"))
from trainmark.data.decoding import Encoded, check_image
from trainmark.data.jpeg import top_rows
cropped = Image.open(io.BytesIO(top_rows(open("red.jpg", "rb").read(), 16)))
check_image(Encoded("red.jpg", open("red.jpg", "rb").read(), 0))
print(sys.version_info[:2], cropped.size)
"""
    said = subprocess.check_output([PYTHON, "-c", code], env={"PYTHONPATH": source}, text=True)
    assert said == "(3, 10) (60, 16)\n"


@pytest.mark.slow
def test_a_3_10_worker_learns_fashion_mnist(record_property):
    flags = [f"--data={fashion_mnist()}", "--epochs=1", "--repeats=1", "--framework=jax"]
    status, (result,) = cli_json("run", "lenet", *flags, f"--python=jax={PYTHON}")
    record_property("figures", (result["samples"], result["accuracy"]))
    assert (status, result["environment"]["python"]) == (0, str(PYTHON))
    assert result["samples"] == 60_000 // 128 * 128
    assert result["accuracy"] > 0.75
