"""Paddle's phases, and its operators by `paddle.profiler`."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import paddle
from paddle.io.dataloader import dataloader_iter, worker

from trainmark.backends.breakdown import MARK, Event, Phase, Profiler, Rule, Trace

_OWN = r"trainmark\.backends\.paddle\."
_RULES = (
    Rule("communication", r"paddle\.distributed\.(communication\..*|rpc\..*)"),
    Rule("communication", _OWN + "servers", "send.*|receive.*"),
    Rule("input", r"paddle\.io\..*"),
    Rule("backward", r"paddle\.(base\.dygraph|autograd)\..*", "backward|grad"),
    Rule("forward", r"paddle\.nn\.layer\.layers", "__call__"),
    Rule("forward", _OWN + "(trainer|native)", source=r"self\._forward\("),
    Rule("update", r"paddle\.(optimizer\..*|nn\.clip)"),
    Rule("update", r"paddle\.amp\.grad_scaler", "step|update|minimize|unscale_"),
)
_COLLECTIVE = re.compile(r"(?i)all_?reduce|all_?gather|reduce_?scatter|nccl")
# `DataParallel` exchanges the gradients inside this, without an event of its own.
_ACCUMULATION = "Global_GradNodeAccumulation"
_OPERATOR = re.compile(r"(?:Global_)?(.*?)(?: dygraph)?$")


class PaddleProfiler(Profiler):
    rules = _RULES

    def saving(self, folder: Path) -> AbstractContextManager[Any]:
        export = paddle.profiler.export_chrome_tracing(str(folder), "trace")
        tracing: AbstractContextManager[Any] = paddle.profiler.Profiler(on_trace_ready=export)
        return tracing

    @contextlib.contextmanager
    def tracing(self) -> Iterator[Trace]:
        trace = Trace()
        with paddle.profiler.Profiler(on_trace_ready=lambda _profiler: None) as profiler:
            with paddle.profiler.RecordEvent(MARK):
                pass
            yield trace
        roots = profiler.profiler_result.get_data().values()
        nodes = [each for root in roots for each in _walk(root, None)]
        mark = next(node.end_ns for node, _ in nodes if node.name == MARK)
        trace.events += (event for node, name in nodes for event in _events(node, name, mark))

    def loading(self, frame: FrameType) -> Callable[[], Iterator[object]] | None:
        if frame.f_code is not dataloader_iter._DataLoaderIterMultiProcess.__next__.__code__:
            return None
        batches = frame.f_locals["self"]
        if type(batches._dataset).__module__.startswith("trainmark."):
            return None  # It has no line of the user's.
        parts = ("_dataset_kind", "_dataset", "_auto_collate_batch", "_collate_fn", "_drop_last")
        fetching = [getattr(batches, name) for name in parts]
        return partial(_load, fetching, batches._index_sampler, batches._worker_init_fn)


def _load(fetching: list[Any], indices: Any, start: Any) -> Iterator[object]:
    worker._worker_info = worker.WorkerInfo(id=0, num_workers=1, dataset=fetching[1], seed=0)
    if start:
        start(0)
    fetcher = worker._DatasetKind.create_fetcher(*fetching)
    return map(fetcher.fetch, itertools.islice(indices, 10_000))


def _walk(node: Any, operator: str | None) -> Iterator[tuple[Any, str | None]]:
    """Each with the name of the operator that it is, or is inside."""
    if node.type == paddle.profiler.TracerEventType.Operator:
        operator = _OPERATOR.sub(r"\1", node.name)
    yield node, operator
    for child in node.children_node:
        yield from _walk(child, operator)


def _events(node: Any, operator: str | None, mark: int) -> Iterator[Event]:
    def times(each: Any) -> tuple[float, float]:
        return (each.start_ns - mark) / 1e9, (each.end_ns - mark) / 1e9

    def phase(each: Any) -> Phase | None:
        return "communication" if _COLLECTIVE.search(each.name) else None

    if node.name == _ACCUMULATION and _has_peers():
        name = "GradNodeAccumulation, with the all-reduce"
        yield Event(name, *times(node), node.thread_id, "communication")
    elif phase(node):
        yield Event(node.name, *times(node), node.thread_id, phase(node))
    elif node.type == paddle.profiler.TracerEventType.Operator:
        yield Event(operator, *times(node), node.thread_id)
    for call in node.runtime_node:
        for kernel in call.device_node:
            # Kernels do not nest, so each is a thread of its own.
            stream, name = object(), operator or kernel.name
            yield Event(name, *times(kernel), stream, phase(kernel), times(call)[0], on_gpu=True)


def _has_peers() -> bool:
    return bool(paddle.distributed.is_initialized() and paddle.distributed.get_world_size() > 1)


PROFILER = PaddleProfiler()
