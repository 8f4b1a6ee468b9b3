"""JAX's phases, and its operators by `jax.profiler`."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
from jax.extend.backend import get_backend

from trainmark.backends.breakdown import MARK, Profiler, Rule, Trace
from trainmark.backends.xla import Instruction, Program, Traced, xla_events

_RULES = (
    Rule("communication", r"jax\.experimental\.multihost_utils", "sync_.*|process_.*|broadcast_.*"),
    # The feeder also holds the steps back, so that they do not run far ahead of the device.
    Rule("compiled", r"jax\._src\.api", "block_until_ready"),
    Rule("compiled", r"jax\._src\.array", "_value"),
    Rule("compiled", r"trainmark\.backends\.jax\.trainer", "step"),
    # These have frames only in a step that is not compiled.
    Rule("backward", r"jax\._src\.interpreters\.ad", "backward_pass.*"),
    Rule("forward", r"jax\._src\.interpreters\.ad", "linearize|direct_linearize|vjp"),
    Rule("update", r"optax\..*", "update_fn|update|apply_updates"),
)
_COMPUTATION = re.compile(r"(?:ENTRY )?%?([\w.-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%?([\w.-]+) = .*? ([a-z][\w-]*)\((.*?)\)(.*)")
_NAME = re.compile(r"%([\w.-]+)")
_ORIGIN = re.compile(r'op_name="(.*?)"')


class JaxProfiler(Profiler):
    rules = _RULES

    def saving(self, folder: Path) -> AbstractContextManager[Any]:
        tracing: AbstractContextManager[Any] = jax.profiler.trace(folder)
        return tracing

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Trace]:
        trace, options = Trace(), jax.profiler.ProfileOptions()
        options.python_tracer_level, options.enable_hlo_proto = 0, False
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                with jax.profiler.TraceAnnotation(MARK):
                    pass
                yield trace
            (file,) = Path(folder).rglob("*.xplane.pb")
            traced = _traced(jax.profiler.ProfileData.from_file(str(file)))
        wanted = {each.stats.get("hlo_module") for each in traced}
        modules = [m for each in get_backend().live_executables() for m in each.hlo_modules()]
        programs = [read_program(m.name, m.to_string()) for m in modules if m.name in wanted]
        trace.events += xla_events(traced, programs)


def read_program(name: str, text: str) -> Program:
    computations: dict[str, list[Instruction]] = {}
    current: list[Instruction] = []
    for line in text.splitlines():
        if found := _COMPUTATION.match(line):
            current = computations[found[1]] = []
        elif found := _INSTRUCTION.match(line):
            origin = "".join(_ORIGIN.findall(found[4])[:1])
            operands, calls = (tuple(_NAME.findall(part)) for part in found.group(3, 4))
            current.append(Instruction(found[1], found[2], origin, operands, calls))
    return Program(name, computations)


def _traced(data: Any) -> list[Traced]:
    found = [
        (event, (plane.name, line.name), plane.name.startswith("/device:"))
        for plane in data.planes
        for line in plane.lines
        for event in line.events
        if not event.name.startswith("ThreadpoolListener")
    ]
    mark = next(event.end_ns for event, _, _ in found if event.name == MARK)
    return [
        Traced(e.name, (e.start_ns - mark) / 1e9, (e.end_ns - mark) / 1e9, line, dict(e.stats), gpu)
        for e, line, gpu in found
    ]


PROFILER = JaxProfiler()
