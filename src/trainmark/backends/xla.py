"""XLA's operators in a trace, tied to phases by the names that they carry from the source."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trainmark.backends.breakdown import Event, Phase
from trainmark.backends.graphs import following, phases_by_flow

_BACKWARD = re.compile(r"transpose\(.*jvp\(|gradient_tape/|(^|/)gradients(_\d+)?/")
_COLLECTIVE = re.compile(r"all-reduce|all-gather|all-to-all|reduce-scatter|collective-")
_HEAVY = ("convolution", "dot", "custom-call", "scatter", "select-and-scatter")
_CONTAINERS = ("while", "call", "conditional")
_TRIVIAL = ("parameter", "constant", "broadcast", "bitcast")


@dataclass(frozen=True)
class Traced:
    """An event of an XPlane, in seconds from the mark."""

    name: str
    start: float
    end: float
    thread: object
    stats: Mapping[str, Any]
    on_gpu: bool


@dataclass(frozen=True)
class Instruction:
    name: str
    opcode: str
    # The scopes and the primitive that it was traced from.
    origin: str
    operands: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    name: str
    # By name. Each comes before those that call it.
    computations: Mapping[str, Sequence[Instruction]]


def xla_events(traced: Sequence[Traced], programs: Sequence[Program]) -> Iterator[Event]:
    runs: dict[tuple[str, object], list[Traced]] = defaultdict(list)
    # An operator that hands its work to a pool of threads is only over at such an event.
    ends: dict[tuple[str, object], list[float]] = defaultdict(list)
    for each in sorted(traced, key=lambda each: each.start):
        if "hlo_op" in each.stats:
            runs[each.stats.get("hlo_module", ""), each.stats.get("program_id")].append(each)
        elif each.name.startswith("end: "):
            ends[each.name.removeprefix("end: "), each.stats.get("_c")].append(each.start)
    for (module, _), own in runs.items():
        names = {each.stats["hlo_op"] for each in own}
        # A function that was compiled for several shapes gives several programs of one name.
        described = [describe(each) for each in programs if each.name.startswith(module)]
        known = max(described, key=lambda found: len(names & found.keys()), default={})
        for each in own:
            name = each.stats["hlo_op"]
            if pattern := known.get(name, Event(re.sub(r"\.\d+$", "", name), 0, 0)):
                later = ends[each.name, each.stats.get("_p")]
                index = bisect.bisect_left(later, each.start)
                end = max([each.end, *later[index : index + 1]])
                yield replace(
                    pattern, start=each.start, end=end, thread=id(each), on_gpu=each.on_gpu
                )


def describe(program: Program) -> dict[str, Event | None]:
    """Each instruction as an event without times, or None if it only encloses others."""
    found: dict[str, Event | None] = {}
    trains = any(_tag(i) == "backward" for each in program.computations.values() for i in each)
    inherited: dict[str, Phase | None] = {}
    for name, instructions in reversed(list(program.computations.items())):
        parts = {each.name: _parts(each, program) for each in instructions}
        tags = {key: tag for key, own in parts.items() if (tag := _tag(_main(own)))}
        gradients = [key for key, own in parts.items() if "backward" in map(_tag, own)]
        inputs = {each.name: each.operands for each in instructions}
        # A product that XLA has rewritten loses its name. After a gradient, it gives another.
        for key in following(inputs, gradients):
            if (main := _main(parts[key])).opcode in _HEAVY and not main.origin:
                tags[key] = "backward"
        phases = phases_by_flow(inputs, tags, gradients)
        for each in instructions:
            phase = phases.get(each.name) or inherited.get(name) or ("forward" if trains else None)
            inherited.update(dict.fromkeys(each.calls, phase))
            merged = {phase, *map(_tag, parts[each.name])}
            fused = tuple(sorted(one for one in merged if one))
            label = _label(parts[each.name], phase)
            event = Event(label, 0, 0, phase=phase, fused=fused if fused[1:] else ())
            found[each.name] = None if each.opcode in _CONTAINERS else event
    return found


def _parts(instruction: Instruction, program: Program) -> list[Instruction]:
    """The last is its result."""
    if instruction.opcode != "fusion":
        return [instruction]
    inner = (each for name in instruction.calls for each in program.computations.get(name, ()))
    parts = [
        part for each in inner for part in _parts(each, program) if part.opcode not in _TRIVIAL
    ]
    named = [each for each in parts if each.origin or each.opcode in _HEAVY]
    return named or [replace(each, origin=instruction.origin) for each in parts] or [instruction]


def _main(parts: Sequence[Instruction]) -> Instruction:
    return next((each for each in parts if each.opcode in _HEAVY), parts[-1])


def _tag(instruction: Instruction) -> Phase | None:
    if _COLLECTIVE.match(instruction.opcode):
        return "communication"
    if _BACKWARD.search(instruction.origin):
        return "backward"
    return "forward" if "jvp(" in instruction.origin else None


def _label(parts: Sequence[Instruction], phase: Phase | None) -> str:
    main = _main(parts)
    source = re.sub(r"(_\d+)+$", "", main.origin.partition(";")[0].rpartition("/")[2])
    is_plain = main.opcode in (*_HEAVY[:2], "copy", "transpose") or phase == "communication"
    name = main.opcode if is_plain or not source else source
    name = f"fused {name}" if parts[1:] and not is_plain else name
    return f"{name} ({phase})" if phase in ("backward", "update") else name
