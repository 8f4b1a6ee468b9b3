"""`training_perf.sh` of NVIDIA's ResNeXt101."""

import os
from collections.abc import Sequence
from pathlib import Path

from trainmark.compat.front_end import FrontEnd, OldFlags, positive
from trainmark.errors import InputError
from trainmark.options.declarations import EntryRules
from trainmark.planning.suite import Entry, Suite
from trainmark.results.result import Result

_DATA = Path("/data/tfrecords")
_SUMMARY, _EARLIER_SUMMARY = Path("training_benchmark.txt"), Path("training_benchmark.previous.txt")
_EVERY_RUN = {"models": "resnext101-32x4d", "framework": "tensorflow", "warmup": 199, "steps": 300}


class NvidiaPerf(FrontEnd):
    def _translate(self, arguments: Sequence[str]) -> Suite:
        parser = OldFlags("nvidia-perf", abbreviates=False)
        parser.add_argument("FP32_BS", nargs="?", default=64, type=positive)
        parser.add_argument("AMP_BS", nargs="?", default=128, type=positive)
        sizes, _ = parser.read(arguments)
        full = {"precision": "fp32", "batch_size": sizes.FP32_BS}
        # It is meant for these runs alone, and None is a dynamic one.
        scale = self._own.pop("loss_scale", 128)
        mixed = {"precision": "fp16", "batch_size": sizes.AMP_BS, "loss_scale": scale}
        said = _EVERY_RUN | {"data": _DATA if _DATA.is_dir() else None}
        # With one device, "all" repeats the first four cases, and the plan drops those.
        runs = [
            self._options(
                said | precision | {"compile": xla, "devices": devices},
                EntryRules(prefers_tf32=True),
            )
            for devices in (1, "all")
            for precision in (mixed, full)
            for xla in ("off", "on")
        ]
        self._note_synthetic(runs[0])
        return Suite(options=runs[0], entries=tuple(map(Entry, runs)))

    def begin(self) -> None:
        if not os.access(".", os.W_OK) or _SUMMARY.is_dir():
            raise InputError(f"cannot write {_SUMMARY} in this folder.")
        if _SUMMARY.exists():
            _SUMMARY.replace(_EARLIER_SUMMARY)
            self.notices.append(f"the earlier {_SUMMARY} is now {_EARLIER_SUMMARY}.")

    def on_results(self, results: Sequence[Result]) -> None:
        lines = list(map(_line, results))
        self.say(*lines)
        _SUMMARY.write_text("\n".join([*lines, ""]))


def _line(result: Result) -> str:
    case = result.case
    precision = "amp" if case.precision == "fp16" else case.precision
    label = f"BS={case.batch_size},{precision},XLA={int(case.compile == 'on')}"
    label += f",GPUs={case.replicas}" if case.replicas > 1 else ""
    if not result.throughput:
        return f"{label} {result.status}"
    return f"{label} train_throughput : {result.throughput.value:.4f} images/s"
