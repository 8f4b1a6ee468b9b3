"""dlbench's `benchmark.py`."""

import contextlib
import json
import math
import shlex
import statistics
import time
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from trainmark.compat.front_end import FrontEnd, OldFlags, truth
from trainmark.errors import InputError
from trainmark.options.values import check_url
from trainmark.planning.planned import Planned
from trainmark.planning.suite import Suite
from trainmark.planning.suites.dlbench import dlbench_suite, experiments
from trainmark.planning.suites.dlbench_config import read_config
from trainmark.planning.suites.dlbench_plugin import LOG_FOLDER, log_name, plugin_arguments
from trainmark.results.power import power
from trainmark.results.push import PushError, send
from trainmark.schema.record import Record

_LARGEST_EXPONENT = 700


class Dlbench(FrontEnd):
    def _translate(self, arguments: Sequence[str]) -> Suite:
        parser = OldFlags("dlbench", abbreviates=True)
        parser.flag("-config", "--config", required=True)
        parser.flag("-post", "--post", default=False, type=truth)
        parser.flag("-debug", "--debug", default=False, type=truth)
        self._flags, _ = parser.read(arguments)
        self._url = self._own.pop("post", None)
        if self._flags.post and not self._url:
            raise InputError("-post True needs an address: trainmark compat --post URL dlbench ...")
        if self._url and not self._flags.post:
            self.notices.append("nothing is sent to --post without -post True.")
        self._config = read_config(Path(self._flags.config).expanduser())
        self._experiments = experiments(self._config, self._own)
        return dlbench_suite(self._config, self._own)

    def begin(self) -> None:
        try:
            LOG_FOLDER.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {LOG_FOLDER}: {error.strerror}.") from None

    def on_repeat(self, planned: Planned, blank: Record) -> None:
        self._tool, self._row = self._experiments[planned.entry]
        self._log_name = log_name(self._config, self._row, blank)
        self._started = time.perf_counter()
        arguments = plugin_arguments(self._config, self._row, blank)
        self._command = shlex.join(["python", f"{self._tool}bm.py", *arguments])
        if self._flags.debug:
            self.say(f"[DEBUG] {self._row}", f"[DEBUG] {planned.case}")
        self.say("", f"-------Benchmarking {self._tool} {self._row.network}-------", self._command)

    def on_record(self, record: Record) -> None:
        if record.status != "ok":
            verdict = "skipped" if record.status == "unsupported" else "failed"
            self.say(f"Benchmark {verdict} with {self._command}", str(record.reason))
            self._write_logs(record, str(record.reason))
            return
        total = record.settings.get("total_seconds", time.perf_counter() - self._started)
        step = sum(w.seconds for w in record.windows) / sum(w.steps for w in record.windows)
        figures = (f"{total:.6f}", f"{step:.6f}", _epoch_info(record))
        line = str(record.settings.get("result_line") or "-t {} -a {} -I {}".format(*figures))
        self.say("Result:", line, "Done!")
        self._write_logs(record, line)
        if self._flags.post:
            self._post(record, *figures)

    def _write_logs(self, record: Record, outcome: str) -> None:
        texts = {f"power_{self._log_name}": _power_log(record)} if record.status == "ok" else {}
        if record.log:  # A plug-in writes its own.
            with contextlib.suppress(OSError):
                said = Path(self.suite.options.results, record.log).read_text(errors="replace")
                outcome = f"{said}{outcome}"
            texts[self._log_name] = outcome
        try:
            for name, text in texts.items():
                (LOG_FOLDER / name).write_text(f"{text}\n", errors="replace")
        except OSError as error:
            self.failed = True
            self.notices.append(f"cannot write in {LOG_FOLDER}: {error.strerror}.")

    def _post(self, record: Record, total: str, step: str, epoch_info: str) -> None:
        case, said = record.case, self._config.settings
        on_gpu = case.device == "gpu"
        watts = power([record]).mean_watts if on_gpu else None
        used = [
            g.peak_used_bytes for host in record.sensors for g in host.gpus if g.peak_used_bytes
        ]
        form = {
            "flag": record.label,
            "network": self._row.network,
            "batch_size": case.batch_size,
            "device_name": self._config.gpu_name if on_gpu else said.get("cpu_name"),
            "gpu_count": case.replicas if on_gpu else 0,
            "cpu_count": case.threads,
            "epoch_size": case.epoch_size or -1,
            "epoch": case.epochs,
            "total_time": total,
            "average_time": step,
            "tool_name": self._tool,
            "avg_mem": statistics.fmean(used) / 2**20 if used else None,
            "epoch_info": epoch_info,
            "log_file": self._log_name,
            "gpu_power": watts and watts / case.replicas,
            "version": "v8",
            **{name: said.get(name) for name in ("cpu_name", "cuda", "cudnn", "cuda_driver")},
        }
        texts = {name: None if value is None else str(value) for name, value in form.items()}
        data = json.dumps(texts | {"create_time": round(time.time() * 1000)})
        try:
            body = urllib.parse.urlencode({"data": data}).encode()
            send(check_url("--post", self._url), body, "application/x-www-form-urlencoded")
        except PushError as error:
            self.failed = True
            self.notices.append(f"{error}. The result is stored; `trainmark push` can send it.")


def _epoch_info(record: Record) -> str:
    if "epoch_info" in record.settings:
        return str(record.settings["epoch_info"])
    accuracies = {each.epoch - 1: f"{each.accuracy:.4f}" for each in record.evaluations}
    losses = record.epoch_losses or (record.windows[-1].mean_loss or math.nan,)
    if record.case.model == "lstm-ptb":
        losses = tuple(math.exp(min(loss, _LARGEST_EXPONENT)) for loss in losses)
    return ",".join(f"{n}:{accuracies.get(n, '-')}:{loss:.4f}" for n, loss in enumerate(losses))


def _power_log(record: Record) -> str:
    drawn = power([record])
    if drawn.mean_watts is None:
        return f"no power was measured: {drawn.reason}"
    lines = [f"mean {drawn.mean_watts:.1f}W over the timed steps ({drawn.method})"]
    for gpu in (gpu for host in record.sensors for gpu in host.gpus):
        memory = f" {gpu.peak_used_bytes // 2**20}MiB" if gpu.peak_used_bytes else ""
        lines += [f"{gpu.name} {gpu.id} {watts:.0f}W{memory}" for watts in gpu.watts]
    return "\n".join(lines)
