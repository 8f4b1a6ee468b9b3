"""Workers in other environments, and trainmark installed outside the checkout."""

import json
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support.commands import BRIEF_FLAGS, ROOT, cli, cli_json
from support.datasets import write_class_folders

DISTRIBUTIONS = {
    "torch": ["torch"],
    "tensorflow": metadata.packages_distributions()["tensorflow"][:1],
    "jax": ["jax"],
    "paddle": ["paddlepaddle", "setuptools"],
}
CORE = ["cloudpickle", "numpy", "pillow", "pydantic", "rich", "scipy", "typer"]
CORE += ["fastapi", "jinja2", "nvidia-ml-py", "plotly", "pyyaml", "uvicorn"]
LIST_MODULES_AT_EXIT = """
import json, os, sys
leave = os._exit
def list_and_leave(status):
    modules = list(sys.modules.items())
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules}
    with open("modules.json", "w") as listing:
        json.dump(files, listing)
    leave(status)
os._exit = list_and_leave
"""


def environment_with(folder, *names):
    """A virtual environment holding these installed packages and their requirements, as links."""
    folder = Path(folder).absolute()
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    waiting, seen = list(names), set()
    while waiting:
        package = metadata.distribution(waiting.pop())
        if package.name in seen:
            continue
        seen.add(package.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for requirement in map(Requirement, package.requires or []):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                waiting.append(requirement.name)
    return folder, site


@pytest.mark.parametrize("framework", DISTRIBUTIONS)
def test_a_worker_needs_only_numpy_and_its_framework(framework):
    folder, site = environment_with("bare", "numpy", *DISTRIBUTIONS[framework])
    (site / "sitecustomize.py").write_text(LIST_MODULES_AT_EXIT)
    status, (result,) = cli_json(
        "run", "lenet", *BRIEF_FLAGS, f"--framework={framework}", f"--python={framework}={folder}"
    )
    assert (status, result["environment"]["python"]) == (0, str(folder / "bin/python"))
    modules = json.loads(Path("modules.json").read_text())
    assert framework in modules
    assert not {"typer", "pydantic", "psutil", *DISTRIBUTIONS} - {framework} & set(modules)
    homes = (str(site), sys.base_prefix + "/lib", str(ROOT / "src/trainmark"), "/tmp/__autograph")
    files = [file for file in modules.values() if file and file.startswith("/")]
    assert [file for file in files if not file.startswith(homes)] == []


def test_tfrecords_and_native_models_need_neither_tensorflow_nor_trainmark():
    folder, _ = environment_with("bare", "numpy", "pillow", "jax")
    write_class_folders("set")
    assert cli("data", "pack", "set", "shards").returncode == 0
    flags = [*BRIEF_FLAGS, "--framework=jax", f"--python=jax={folder}"]
    for arguments in (["lenet", "--data=shards"], [f"{ROOT}/examples/jax_mlp.py:simple"]):
        status, (result,) = cli_json("run", *arguments, *flags)
        assert (status, result["environment"]["python"]) == (0, str(folder / "bin/python"))


def test_a_missing_framework_fails_its_case_and_the_sweep_goes_on():
    folder, _ = environment_with("bare", "numpy")
    python = f"--python=jax={folder}/bin/python"
    status, results = cli_json("run", "lenet", *BRIEF_FLAGS, "--framework=jax,paddle", python)
    assert (status, [result["status"] for result in results]) == (1, ["failed", "ok"])
    assert "jax is not installed" in results[0]["reason"]

    doctor = cli("doctor", "--framework=jax,paddle", python)
    assert doctor.returncode == 1
    assert "--python jax=PATH" in doctor.stdout
    assert metadata.version("paddlepaddle") in doctor.stdout


def test_an_environment_without_numpy_says_so():
    folder, _ = environment_with("empty")
    _, (result,) = cli_json("run", "lenet", "--framework=jax", f"--python=jax={folder}")
    assert "NumPy is not installed" in result["reason"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout_with_no_framework(source):
    def call(*command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    shutil.copytree(ROOT / "src", "copy/src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "copy")
    requirement = "./copy"
    if source == "git":
        git = ["git", "-C", "copy", "-c", "user.name=test", "-c", "user.email=test@example.test"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
            call(*git, *step)
        requirement = f"git+file://{Path('copy').absolute()}"
    pip = [sys.executable, "-m", "pip"]
    call(*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", requirement)
    shutil.rmtree("copy")
    folder, _ = environment_with("installed", *CORE)
    (wheel,) = Path().glob("*.whl")
    call(*pip, "--python", folder / "bin/python", "install", "--no-index", wheel)

    command = folder / "bin/trainmark"
    assert "resnet56" in call(command, "list")
    output = call(
        command, "run", "lenet", *BRIEF_FLAGS, f"--python=paddle={sys.executable}", "--json"
    )
    (result,) = json.loads(output)["results"]
    assert (result["case"]["framework"], result["status"]) == ("paddle", "ok")
    call(command, "report")
    assert "Plotly" in Path("trainmark-report.html").read_text()
