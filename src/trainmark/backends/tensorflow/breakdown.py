"""TensorFlow's phases, and its operators by `tf.profiler`."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.compiler.xla.service import hlo_pb2
from tensorflow.python.eager import context
from tensorflow.tsl.profiler.protobuf import xplane_pb2

from trainmark.backends.breakdown import MARK, Event, Phase, Profiler, Rule, Trace
from trainmark.backends.graphs import phases_by_flow
from trainmark.backends.xla import Instruction, Program, Traced, xla_events

_RULES = (
    Rule("input", r"tensorflow\.python\.(data\..*|distribute\.input_lib)"),
    Rule("backward", r"tensorflow\.python\.eager\.backprop", "gradient"),
    Rule("compiled", r"tensorflow\.python\.eager\.polymorphic_function\.atomic_function"),
    Rule("compiled", r"trainmark\.backends\.tensorflow\.fit", "_await_pause"),
)
_OPERATOR = re.compile(r"([\w./>-]+):(\w+)$")
_EAGER = "EagerLocalExecute: "
_INLINED = re.compile(r"^((Stateful)?PartitionedCall(_\d+)?/)+")
_INPUT = re.compile(r"Iterator|MultiDeviceIterator")
_COLLECTIVE = re.compile(r"Collective|Nccl|RecvTensor")
# These only enclose operators.
_WRAPPER = re.compile(r"__inference|(Stateful)?(PartitionedCall|While|If)$|_?Xla(Run|Launch)")
_UPDATE = re.compile(r"(?i)(^|/)(adam|sgd|rmsprop|ada|lion|lamb|nadam|muon)\w*/|:ResourceApply")


class TensorFlowProfiler(Profiler):
    rules = _RULES

    def saving(self, folder: Path) -> AbstractContextManager[Any]:
        tracing: AbstractContextManager[Any] = tf.profiler.experimental.Profile(str(folder))
        return tracing

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Trace]:
        trace = Trace()
        with tempfile.TemporaryDirectory() as folder:
            with self.saving(Path(folder)):
                with tf.profiler.experimental.Trace(MARK):
                    pass
                yield trace
            (file,) = Path(folder).rglob("*.xplane.pb")
            space = xplane_pb2.XSpace.FromString(file.read_bytes())
        traced = _traced(space)
        trace.events += (*xla_events(traced, list(_programs(space))), *_graph_events(traced))


def _traced(space: Any) -> list[Traced]:
    found = []
    for plane in space.planes:
        names = {key: each.name for key, each in plane.event_metadata.items()}
        for line in plane.lines:
            for event in line.events:
                if not (name := names[event.metadata_id]).startswith("ThreadpoolListener"):
                    start = line.timestamp_ns * 1000 + event.offset_ps
                    found.append((name, start, start + event.duration_ps, plane, line, event))
    mark = next(end for name, _, end, *_ in found if name == MARK)
    return [
        Traced(
            name,
            (start - mark) / 1e12,
            (end - mark) / 1e12,
            (plane.name, line.name, line.id),
            _stats(plane, event),
            plane.name.startswith("/device:"),
        )
        for name, start, end, plane, line, event in found
    ]


def _stats(plane: Any, holder: Any) -> dict[str, Any]:
    found = {}
    for stat in holder.stats:
        if kind := stat.WhichOneof("value"):
            value = getattr(stat, kind)
            name = plane.stat_metadata[stat.metadata_id].name
            found[name] = plane.stat_metadata[value].name if kind == "ref_value" else value
    return found


def _programs(space: Any) -> Iterator[Program]:
    for plane in space.planes:
        for metadata in plane.event_metadata.values():
            if stored := _stats(plane, metadata).get("Hlo Proto"):
                yield _program(hlo_pb2.HloProto.FromString(stored).hlo_module)


def _program(module: Any) -> Program:
    def read(computation: Any) -> list[Instruction]:
        # Newer versions put the computation's number in the upper half of an instruction's.
        names = {each.id & 0xFFFFFFFF: each.name for each in computation.instructions}
        return [
            Instruction(
                each.name,
                each.opcode,
                each.metadata.op_name,
                tuple(names[key & 0xFFFFFFFF] for key in each.operand_ids),
                tuple(map(str, each.called_computation_ids)),
            )
            for each in computation.instructions
        ]

    return Program(module.name, {str(each.id): read(each) for each in module.computations})


def _graph_events(traced: Sequence[Traced]) -> Iterator[Event]:
    phases = _graph_phases()
    for each in traced:
        if "hlo_op" in each.stats:
            continue
        phase: Phase | None = None
        if found := _OPERATOR.match(each.stats.get("tf_op", each.name)):
            kind, phase = found[2], phases.get(_INLINED.sub("", found[1])) or _by_name(found[0])
            # An eager operator has no scope, and its Python frames give its phase.
            phase = None if found[1] == kind and kind not in phases else phase
        elif each.name.startswith((_EAGER, "IteratorGetNext")):
            kind = each.name.removeprefix(_EAGER).removesuffix("Op::DoCompute")
        else:
            continue
        if not _WRAPPER.match(kind):
            if _INPUT.match(kind) or "tf_data" in str(each.thread):
                phase = "input"
            elif _COLLECTIVE.match(kind):
                phase = "communication"
            name = kind.removeprefix("_Mkl").removeprefix("Native").lstrip("_")
            yield Event(name, each.start, each.end, each.thread, phase, on_gpu=each.on_gpu)


def _graph_phases() -> dict[str, Phase]:
    found: dict[str, Phase] = {}
    for name in sorted(context.context().list_function_names()):
        nodes = context.context().get_function_def(name).node_def
        # Without the control inputs, which only keep the order of side effects.
        inputs = {n.name: [i.partition(":")[0] for i in n.input if i[0] != "^"] for n in nodes}
        tags: dict[str, Phase] = {key: "backward" for key in inputs if _by_name(key) == "backward"}
        found |= phases_by_flow(inputs, tags, tags)
    return found


def _by_name(name: str) -> Phase:
    if re.search(r"gradient_tape/|(^|/)gradients(_\d+)?/", name):
        return "backward"
    return "update" if _UPDATE.search(name) else "forward"


PROFILER = TensorFlowProfiler()
