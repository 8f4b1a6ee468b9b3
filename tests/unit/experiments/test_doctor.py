"""What `doctor` says on machines with GPUs, whose drivers are fakes and whose /sys is a folder."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from support.commands import ROOT
from trainmark.backends.builds import BUILDS
from trainmark.errors import CaseError
from trainmark.experiments import doctor
from trainmark.experiments.gpu_advice import Interpreter
from trainmark.options.parsing import parse_options
from trainmark.sensors import inventory, nvidia_driver
from trainmark.sensors.nvidia_driver import NvidiaDriver

H100 = NvidiaDriver(cards=["H100"], cuda=13000, capability=90, fault=None)
MI300 = {
    "dev/kfd": "",
    "sys/class/kfd/kfd/topology/nodes/0/properties": "simd_count 0\ngfx_target_version 0",
    "sys/class/kfd/kfd/topology/nodes/1/properties": "simd_count 1216\ngfx_target_version 90402",
}


def card(cuda, capability):
    return NvidiaDriver(cards=["a card"], cuda=cuda, capability=capability, fault=None)


def on_the_bus(vendor, kind, driver=None):
    folder = Path("sys/bus/pci/devices", f"0000:{len(list(Path().glob('sys/bus/*/*/*')))}:00.0")
    folder.mkdir(parents=True)
    (folder / "vendor").write_text(f"{vendor}\n")
    (folder / "class").write_text(f"{kind}\n")
    if driver:
        (folder / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")


@pytest.fixture
def advice(monkeypatch):
    """For one framework, which reports those versions and GPUs, on the machine in this folder."""

    def run(
        name, driver=None, files=None, toolkit=None, packages=(), gpus=(), python=None, **variables
    ):
        for path, text in (files or {}).items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(text)

        def probe(*_):
            if toolkit == "absent":
                raise CaseError("failed", "it does not load")
            return SimpleNamespace(versions={name: "1.0", **(toolkit or {})}, gpus=gpus)

        monkeypatch.setattr(nvidia_driver, "ask", lambda *_: driver or NvidiaDriver())
        monkeypatch.setattr(doctor, "find_gpus", lambda: inventory.find_gpus(Path(), variables))
        monkeypatch.setattr(doctor, "has_gpu_driver", lambda: False)
        monkeypatch.setattr(doctor, "probe", probe)
        python = Interpreter("py", frozenset(packages), **python or {})
        monkeypatch.setattr(doctor, "describe_interpreter", lambda *_: python)
        lines = doctor.diagnose(parse_options({"framework": name})).advice
        return "\n".join(line for line in lines if "CPU energy" not in line)

    return run


@pytest.mark.parametrize(
    ("name", "driver", "ending"),
    [
        ("torch", H100, "install torch --index-url https://download.pytorch.org/whl/cu130"),
        ("torch", card(12020, 80), "/whl/cu126"),
        ("torch", card(12080, 100), "/whl/cu129"),
        ("torch", card(13000, 70), "/whl/cu126"),
        ("torch", card(None, None), "/whl/cu126"),
        ("torch", card(11040, 80), "update the driver to 525 or later."),
        ("jax", H100, '"jax[cuda13]"'),
        ("jax", card(12080, 100), '"jax[cuda12]"'),
        ("tensorflow", H100, '"tensorflow[and-cuda]"'),
        ("paddle", card(12040, 90), "/packages/stable/cu126/"),
    ],
)
def test_a_cpu_build_is_told_the_cuda_build_for_the_driver_and_card(advice, name, driver, ending):
    said = advice(name, driver)
    assert said.startswith(f"{name} is a CPU build, which cannot use the NVIDIA GPU.")
    assert said.endswith(ending)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("torch", "/whl/rocm7"),
        ("jax", "jax[rocm7-local]"),
        ("tensorflow", "tensorflow-rocm>="),
        ("paddle", "publishes none for AMD"),
    ],
)
def test_a_cpu_build_is_told_the_rocm_build(advice, name, part):
    said = advice(name, files=MI300)
    assert said.startswith(f"{name} is a CPU build, which cannot use the AMD GPU.")
    assert part in said
    assert inventory.find_gpus(Path(), {})[0].cards == ("gfx942",)


@pytest.mark.parametrize(
    ("name", "machine", "parts"),
    [
        (
            "torch",
            {"files": MI300, "toolkit": {"cuda": "13.0"}, "packages": ["torch", "triton"]},
            ["CUDA 13.0 build, which cannot use the AMD GPU", "uninstall -y torch triton &&"],
        ),
        (
            "torch",
            {"driver": H100, "toolkit": {"rocm": "7.2"}},
            ["ROCm build, which cannot use the NVIDIA GPU", "cu130"],
        ),
        (
            "torch",
            {"driver": card(12040, 90), "toolkit": {"cuda": "13.0"}},
            ["only up to CUDA 12.4", "cu126"],
        ),
        (
            "jax",
            {"driver": card(12040, 90), "packages": ["jax-cuda13-plugin", "jax-cuda13-pjrt"]},
            ["only up to CUDA 12.4", "uninstall -y jax-cuda13-plugin jax-cuda13-pjrt", "[cuda12]"],
        ),
        (
            "torch",
            {"driver": card(13000, 70), "toolkit": {"cuda": "13.0"}, "gpus": ("V100",)},
            ["no kernels for compute capability 7.0", "cu126"],
        ),
        (
            "torch",
            {"driver": card(13000, 120), "toolkit": {"cuda": "12.6"}, "gpus": ("RTX 5090",)},
            ["no kernels for compute capability 12.0", "cu130"],
        ),
        (
            "tensorflow",
            {"driver": H100, "toolkit": {"cuda": "12.5.1"}, "CUDA_VISIBLE_DEVICES": "GPU-89"},
            ["CUDA 12.5 build, but finds no GPU", "CUDA_VISIBLE_DEVICES=GPU-89", "[and-cuda]"],
        ),
        (
            "paddle",
            {"files": MI300, "toolkit": "absent", "packages": ["paddlepaddle-gpu"]},
            ["CUDA build, which cannot use the AMD GPU"],
        ),
        (
            "tensorflow",
            {"driver": H100, "packages": ["tensorflow"]},
            ["CUDA 12 build, but finds no GPU. Its libraries may be missing", "[and-cuda]"],
        ),
        ("jax", {"driver": H100, "toolkit": "absent"}, ["needs a CUDA build", "jax[cuda13]"]),
    ],
)
def test_a_gpu_build_that_does_not_fit_is_told_why(advice, name, machine, parts):
    said = advice(name, **machine)
    assert [part for part in parts if part not in said] == []
    assert "CPU build" not in said


@pytest.mark.parametrize(
    ("name", "machine"),
    [
        ("torch", {"driver": H100, "toolkit": {"cuda": "12.6"}, "NVIDIA_VISIBLE_DEVICES": "void"}),
        ("torch", {"driver": card(12020, 90), "toolkit": {"cuda": "13.0"}}),
        ("torch", {"driver": H100, "files": MI300, "toolkit": {"rocm": "7.2"}}),
        (
            "jax",
            {
                "driver": H100,
                "files": MI300,
                "toolkit": {"cuda": "13000"},
                "HIP_VISIBLE_DEVICES": "",
            },
        ),
        ("tensorflow", {"driver": card(13000, 100), "toolkit": {"cuda": "12.5.1"}}),
        ("paddle", {"files": MI300, "toolkit": {"cuda": "False"}}),
    ],
)
def test_a_framework_that_has_its_gpu_needs_nothing(advice, name, machine):
    assert advice(name, gpus=("a card",), **machine) == ""


@pytest.mark.parametrize("value", ["", "-1", "1", "NoDevFiles"])
@pytest.mark.parametrize(
    ("variable", "machine"),
    [
        ("CUDA_VISIBLE_DEVICES", {"driver": H100, "toolkit": {"cuda": "13.0"}}),
        ("ROCR_VISIBLE_DEVICES", {"files": MI300, "toolkit": {"rocm": "7.2"}}),
        ("HIP_VISIBLE_DEVICES", {"files": MI300, "toolkit": {"rocm": "7.2"}}),
    ],
)
def test_hidden_devices_are_blamed_on_the_variable_alone(advice, variable, machine, value):
    said = advice("torch", **machine, **{variable: value})
    assert said.startswith(f"{variable}={value!r} hides every")
    assert "pip" not in said


def test_jax_that_is_confined_to_the_cpu_is_not_reinstalled(advice, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    said = advice("jax", H100, packages=["jax-cuda13-plugin"])
    assert said == "JAX_PLATFORMS=cpu keeps jax off the GPU: unset it."


@pytest.mark.parametrize(
    ("device", "files", "part"),
    [
        (("0x10de", "0x030200"), {}, "NVIDIA card on the PCI bus, but it has no driver"),
        (("0x10de", "0x030000", "nouveau"), {".dockerenv": ""}, "but its driver is nouveau"),
        (("0x10de", "0x030200", "nvidia"), {".dockerenv": ""}, "`--gpus all`"),
        (("0x10de", "0x030200", "nvidia"), {"dev/nvidiactl": "", ".singularity.d": ""}, "`--nv`"),
        (("0x10de", "0x030200", "nvidia"), {}, "cannot start: libcuda.so.1 is not found"),
        (("0x1002", "0x120000"), {}, "AMD card on the PCI bus, but it has no driver"),
        (("0x1002", "0x038000", "amdgpu"), {"run/.containerenv": ""}, "--device /dev/kfd"),
    ],
)
def test_a_card_that_is_out_of_reach_is_told_apart(advice, device, files, part):
    on_the_bus(*device)
    first, *others = advice("torch", files=files).splitlines()
    assert part in first
    assert "pip install torch" in others[-1]


def test_a_vendors_other_chips_and_another_vendors_display_are_no_gpus(advice):
    on_the_bus("0x10de", "0x060400", "pcieport")
    on_the_bus("0x1a03", "0x030000", "ast")
    assert advice("torch") == ""


@pytest.mark.parametrize(("name", "told"), [("torch", True), ("jax", False)])
def test_a_missing_c_compiler_matters_to_triton_alone(advice, monkeypatch, name, told):
    monkeypatch.setenv("CC", "no-such-cc")
    said = advice(name, H100, toolkit={"cuda": "13.0"}, gpus=("H100",))
    assert ("no C compiler (no-such-cc)" in said) == told


def test_the_manual_has_every_command_that_doctor_gives():
    page = (ROOT / "docs/install.md").read_text()
    given = [each for builds in BUILDS.values() for each in (*builds.cuda.values(), builds.rocm)]
    assert [each for each in given if each and f"pip install {each}" not in page] == []


def test_a_build_that_does_not_load_is_not_replaced_on_a_guess(advice):
    assert "pip" not in advice("torch", H100, toolkit="absent", packages=["torch"])
    assert "pip" not in advice("torch", H100, toolkit="absent", python={"runs": False})
    assert "pip install" in advice("torch", H100, toolkit="absent", packages=["numpy"])


def test_python_3_10_is_offered_a_jax_that_it_can_have(advice):
    assert advice("jax", H100, packages=["jax"], python={"is_3_10": True}).endswith('[cuda12]"')


def test_pytorch_for_cuda_12_9_cannot_use_a_v100(advice):
    assert "no kernels" in advice("torch", card(12090, 70), toolkit={"cuda": "12.9"}, gpus=["V100"])
