"""The CPU's energy counters."""

from pathlib import Path

import pytest

from trainmark.sensors.meter import SensorError
from trainmark.sensors.rapl import Rapl


def write_zones(energies, **more):
    for zone, name in {"0": "package-0", "0:0": "core", "1": "psys", "2": "package-1"}.items():
        folder = Path(f"sys/class/powercap/intel-rapl:{zone}")
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in {"name": name, "energy_uj": energies, **more}.items():
            (folder / file).write_text(f"{text}\n")


def test_rapl_adds_packages_alone_and_mends_each_wrap():
    write_zones(9_000_000, max_energy_range_uj=10_000_000)
    rapl = Rapl(Path())
    for count in (2_000_000, 8_000_000, 1_000_000):
        write_zones(count)
        joules = rapl.joules()
    assert joules == 2 * (3 + 6 + 3)


def test_rapl_with_an_unknown_range_or_a_denied_read_gives_a_reason(monkeypatch):
    write_zones(9)
    rapl = Rapl(Path())
    write_zones(2)
    with pytest.raises(SensorError, match="max_energy_range_uj"):
        rapl.joules()

    def denied(path):
        raise PermissionError

    monkeypatch.setattr(Path, "read_text", denied)
    with pytest.raises(SensorError, match="only root"):
        rapl.joules()
