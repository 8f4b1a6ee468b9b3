"""Energy, memory and throttling, from fake NVIDIA and AMD cards."""

import os
from dataclasses import replace
from pathlib import Path

import pynvml
import pytest

from support.records import CASE, record
from support.sensors import Card, Clock, FakeAmdSmi, FakeNvml
from trainmark.results.power import power
from trainmark.sensors import gpu_watch
from trainmark.sensors.host_watch import PERIOD_SECONDS, HostWatch, Watch
from trainmark.sensors.meter import GpuIdentity, SensorError

OWN = os.getpid()
# Two timed windows, within 10 s of sampling.
SPANS = [(2.0, 4.0), (5.0, 8.0)]


@pytest.fixture
def watch(monkeypatch):
    def run(library, devices, identities, spans=SPANS):
        clock = Clock()
        for loader in ("load_nvml", "load_amdsmi"):
            monkeypatch.setattr(gpu_watch, loader, lambda: library(clock, *devices))
        host = HostWatch(Watch((OWN,), (0,), tuple(identities)), clock)
        for tick in range(101):
            clock.now = tick * PERIOD_SECONDS
            host.sample()
        return host.summarise(spans)

    return run


def nvidia(name):
    return GpuIdentity("nvidia", name, "0000:00:00.0")


def amd(number):
    return GpuIdentity("amd", None, f"0000:C{number}:00.0")


def drawn(host):
    case = replace(CASE, device="gpu", devices=len(host.gpus))
    return power([record(2.0, 3.0, case=case, sensors=(host,))])


def test_energy_covers_the_timed_windows_alone(watch):
    card = Card("GPU-a", watts=lambda t: 10 * t, joules=lambda t: 5 * t**2, pids=(OWN,))
    host = watch(FakeNvml, [card], [nvidia("a")])
    (gpu,) = host.gpus
    assert (gpu.joules, gpu.energy_method) == (pytest.approx(60 + 195), "energy counter")
    assert (gpu.peak_used_bytes, gpu.peak_process_bytes) == (3 * 2**30, 2**30)
    assert (gpu.utilisation, gpu.core_mhz, gpu.peak_celsius) == (pytest.approx(0.97), 1400, 71)
    assert (drawn(host).mean_watts, drawn(host).joules_per_sample) == pytest.approx((51, 12.75))
    assert not gpu.missing


def test_two_mig_instances_count_their_card_once_and_say_so(watch):
    whole = Card("GPU-a")
    unsupported = {"UtilizationRates": pynvml.NVML_ERROR_NOT_SUPPORTED}
    parts = [Card(f"MIG-{name}", parent=whole, errors=unsupported) for name in "xy"]
    host = watch(FakeNvml, [whole, *parts], [nvidia("x"), nvidia("y")])
    assert drawn(host).mean_watts == pytest.approx(100)
    assert drawn(host).method.startswith("whole cards")
    assert (host.gpus[0].utilisation, host.gpus[0].missing["utilisation"]) == (
        None,
        "NVML: Not Supported",
    )


@pytest.mark.parametrize(
    ("pids", "others"), [((), None), ((10**7,), None), ((10**7, 10**7 + 1), 1)]
)
def test_in_a_container_process_memory_is_null_and_an_empty_list_proves_nothing(
    watch, pids, others
):
    host = watch(FakeNvml, [Card("GPU-a", pids=pids)], [nvidia("a")])
    assert (host.gpus[0].peak_process_bytes, host.gpus[0].other_processes) == (None, others)
    assert host.gpus[0].peak_used_bytes == 3 * 2**30
    assert ("other work was using GPU-a" in host.warnings) == bool(others)


@pytest.mark.parametrize("code", [pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_NOT_READY])
def test_without_a_counter_power_is_integrated_and_without_both_there_is_a_reason(watch, code):
    first = Card("GPU-a", watts=lambda t: 10 * t, errors={"TotalEnergyConsumption": code})
    second = Card("GPU-b", errors={"TotalEnergyConsumption": code, "PowerUsage": code})
    host = watch(FakeNvml, [first, second], [nvidia("a"), nvidia("b")])
    assert (host.gpus[0].joules, host.gpus[0].energy_method) == (
        pytest.approx(255),
        "integrated power",
    )
    assert (host.gpus[1].joules, host.gpus[1].peak_celsius) == (None, 71)
    assert drawn(host).mean_watts is None
    assert drawn(host).reason.startswith("NVML: ")


def test_disagreement_a_short_window_and_heat_are_flagged(watch):
    card = Card("GPU-a", joules=lambda t: 57 * t, throttles=0x44)
    host = watch(FakeNvml, [card], [nvidia("a")], [(2.0, 3.0)])
    said = " | ".join(host.warnings)
    assert "gave 57 J, and its power readings 100 J" in said
    assert "only rough" in said
    assert "throttled: hardware thermal" in said
    assert PERIOD_SECONDS >= 0.05


def test_a_missing_driver_is_a_reason(monkeypatch):
    def absent():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(pynvml, "nvmlInit", absent)
    gpu_watch.load_nvml.cache_clear()
    host = HostWatch(Watch((OWN,), (0,), (nvidia("a"),)))
    host.sample()
    assert drawn(host.summarise([])).reason == "NVML: Driver Not Loaded"


@pytest.mark.parametrize(
    ("die", "method"),
    [
        ({"current": 300, "counted": 300}, "energy counter"),
        ({"average": 300, "counted": 300, "key": "power"}, "energy counter"),
        ({"average": 300, "current": 2**32 - 1}, "integrated power"),
        ({"current": 300, "counted": 0.3}, "integrated power"),
    ],
)
def test_amd_cards_give_whichever_field_they_have(watch, die, method):
    (gpu,) = watch(FakeAmdSmi, [die], [amd(0)]).gpus
    assert (gpu.joules, gpu.energy_method) == (pytest.approx(1500), method)
    assert gpu.peak_used_bytes == 2**31


@pytest.mark.parametrize("in_use", [[0, 1], [1]])
def test_a_card_of_two_dies_counts_once(watch, in_use):
    dies = [{"serial": "s", "average": 500}, {"serial": "s", "average": 0}]
    assert drawn(watch(FakeAmdSmi, dies, map(amd, in_use))).mean_watts == pytest.approx(500)


@pytest.mark.parametrize("other", [{"average": 9}, {"pci": "denied"}], ids=["no serial", "denied"])
def test_another_amd_device_hides_neither_die(watch, other):
    dies = [{"serial": "s", "average": 500}, {"serial": "s", "average": 0}, other]
    power = drawn(watch(FakeAmdSmi, dies, [amd(0), amd(1)]))
    assert power.mean_watts == pytest.approx(500)
    assert power.method.startswith("whole cards")


@pytest.mark.parametrize("others", [{"current": 700}, {}], ids=["all report", "the first reports"])
def test_the_partitions_of_an_amd_card_count_it_once(watch, others):
    addresses = [f"0000:c0:00.{function}" for function in range(3)]
    parts = [{"pci": addresses[0], "current": 700}, *({"pci": a} | others for a in addresses[1:])]
    power = drawn(watch(FakeAmdSmi, parts, [GpuIdentity("amd", None, a) for a in addresses[1:]]))
    assert power.mean_watts == pytest.approx(700)
    assert power.method.startswith("whole cards")


@pytest.mark.parametrize(
    ("die", "reasons", "warned"),
    [
        ({"throttled": True}, ("a power or thermal limit",), False),
        ({"throttled": False}, (), False),
        ({"limits": ()}, (), False),
        ({"limits": ("ppt",)}, ("power cap",), False),
        ({"limits": ("ppt", "hbm_thm")}, ("memory thermal", "power cap"), True),
        ({}, None, False),
    ],
)
def test_an_amd_card_is_flagged_only_for_what_is_known_to_be_heat(watch, die, reasons, warned):
    host = watch(FakeAmdSmi, [die], [amd(0)])
    assert host.gpus[0].throttled_by == reasons
    assert any("throttled" in warning for warning in host.warnings) == warned


def test_an_amd_name_that_is_no_text_costs_only_the_name(watch):
    (gpu,) = watch(FakeAmdSmi, [{"current": 300, "name": b"\xf8"}], [amd(0)]).gpus
    assert (gpu.name, gpu.joules) == (None, pytest.approx(1500))


def test_what_amdsmi_prints_as_it_fails_is_the_reason_and_not_output(monkeypatch, capsys):
    Path("share/amd_smi").mkdir(parents=True)
    Path("share/amd_smi/amdsmi.py").write_text("print('libamd_smi.so: no such file')\n{}['lib']")
    monkeypatch.setenv("ROCM_PATH", str(Path.cwd()))
    gpu_watch.load_amdsmi.cache_clear()
    with pytest.raises(SensorError, match="no such file"):
        gpu_watch.load_amdsmi()
    assert not capsys.readouterr().out
