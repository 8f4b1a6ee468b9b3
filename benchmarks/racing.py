"""Plain scripts and trainmark's cases, alive together and ready to take turns."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from targets import Figure

from trainmark.launch.session import Session
from trainmark.measuring.repeat import Repeat
from trainmark.measuring.series import Series
from trainmark.measuring.turns import alternate
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import make_plan
from trainmark.results.statistics import rate
from trainmark.schema.record import Peak, Window
from trainmark.sensors.resident import high_water_mark
from trainmark.worker.protocol import MeasurePeak

ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}

# A suspended script never sees its input close, so these must unwind as Ctrl-C does.
for _ending in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(_ending, signal.default_int_handler)


@dataclass
class PlainScript:
    process: subprocess.Popen[bytes]
    answers: IO[str]
    batch_size: int
    complaints: IO[bytes]

    def train(self, steps: int) -> Window:
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), b"%d\n" % steps)
        if not (answer := self.answers.readline()):
            self.complaints.seek(0)
            said = self.complaints.read().decode(errors="replace")
            raise RuntimeError(f"{Path(self.process.args[1]).name} failed:\n{said[-4000:]}")
        samples = steps * self.batch_size
        return Window(steps=steps, samples=samples, seconds=float(answer), cpu_seconds=0)

    def suspend(self, suspended: bool) -> None:
        os.killpg(self.process.pid, signal.SIGSTOP if suspended else signal.SIGCONT)


@contextmanager
def plain_script(
    name: str,
    batch_size: int,
    *arguments: object,
    python: str = sys.executable,
    variables: Mapping[str, str] = ON_CPU,
) -> Iterator[PlainScript]:
    readable, writable = os.pipe()
    script = Path(__file__).parent / "plain" / f"{name}.py"
    offline = {"NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "1", "HF_HUB_OFFLINE": "1"}
    with tempfile.TemporaryFile() as complaints, os.fdopen(readable) as answers:
        process = subprocess.Popen(
            [python, script, str(writable), *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            pass_fds=[writable],
            env={**os.environ, **offline, **variables},
            start_new_session=True,
        )
        os.close(writable)
        with process:
            try:
                yield PlainScript(process, answers, batch_size, complaints)
            finally:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def warm_repeat(
    model: str, log: Path | None = None, **options: Any
) -> Iterator[tuple[Repeat, Session]]:
    (planned,) = make_plan(parse_options({"models": model, "device": "cpu", **options}))
    repeat = Repeat(Series(planned=planned).blank_record(0), planned)
    with repeat.warmed_up(log, options.get("timeout")) as session:
        yield repeat, session


@contextmanager
def warm_case(model: str, **options: Any) -> Iterator[Session]:
    with warm_repeat(model, **options) as (_, session):
        yield session


class Showing(NamedTuple):
    samples_per_second: float
    resident_bytes: int
    # Only of the entrant that `with_peak` names.
    peak_share: float | None


def race(
    entrants: Mapping[str, AbstractContextManager[Any]],
    warmup_steps: int,
    turn_steps: int,
    rounds: int,
    number: int,
    with_peak: str | None = None,
    starts_at_once: int = 2,
) -> dict[str, Showing]:
    """One heat of fresh processes. Its `number` rotates the order in which they start and run."""
    names = [*entrants][number % len(entrants) :] + [*entrants][: number % len(entrants)]
    with ExitStack() as stack, ThreadPoolExecutor(starts_at_once) as pool:

        def start(name: str) -> Any:
            entrant = stack.enter_context(entrants[name])
            entrant.train(warmup_steps + isinstance(entrant, PlainScript))
            entrant.suspend(True)
            return entrant

        live = list(pool.map(start, names))
        turns = alternate(live, turn_steps, rounds)
        return {
            name: _showing(entrant, windows, name == with_peak)
            for name, entrant, windows in zip(names, live, turns, strict=True)
        }


def _showing(entrant: PlainScript | Session, windows: list[Window], measure_peak: bool) -> Showing:
    is_plain = isinstance(entrant, PlainScript)
    pid = entrant.process.pid if is_plain else entrant.identities[0].pid
    share = None
    if measure_peak and (peak := entrant.ask(MeasurePeak(), Peak).flops_per_second):
        share = rate(windows) * windows[0].flops / windows[0].samples / peak
    return Showing(rate(windows), high_water_mark(pid), share)


def ratios(heats: list[dict[str, Showing]], above: str, below: str) -> list[float]:
    return [heat[above].samples_per_second / heat[below].samples_per_second for heat in heats]


def most_memory(heats: list[dict[str, Showing]], name: str) -> Figure:
    return Figure(f"memory, {name}", "MiB", max(h[name].resident_bytes for h in heats) / 2**20)
