"""dlbench's plug-in protocol, for tools that trainmark has no backend for."""

import re
import socket
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from trainmark.errors import CaseError
from trainmark.launch.supervisor import Ended, supervise
from trainmark.planning.suites.dlbench_config import Config, Row
from trainmark.schema.record import Record, Window

LOG_FOLDER = Path("logs")
_NUMBER = r"([0-9]{1,12}\.?[0-9]*(?:[eE][-+]?[0-9]{1,2})?)"
_RESULT = re.compile(rf'-t\s+{_NUMBER}\s+-a\s+{_NUMBER}\s+-I\s+"?([\w:.,+ -]*)"?')


def find_plugin(config: Config, tool: str) -> Path | None:
    folder = config.path.absolute().parent
    places = (
        root / "tools" / tool / f"{tool}bm.py" for root in (Path.cwd(), folder, folder.parent)
    )
    return next((place for place in places if place.is_file()), None)


def log_name(config: Config, row: Row, blank: Record) -> str:
    case = blank.case
    device = f"{config.settings.get('cpu_name', 'cpu')}-c{case.threads}"
    if case.device == "gpu":
        device = f"{config.gpu_name}-devId{_ids(row)}-c{case.replicas}"
    started = datetime.fromisoformat(blank.created).astimezone().ctime()
    parts = [case.framework, row.kind, row.network, device[:120], f"b{case.batch_size}", started]
    return re.sub(r"[^\w.,:-]", "_", "-".join([*parts, socket.gethostname()]), flags=re.A) + ".log"


def plugin_arguments(config: Config, row: Row, blank: Record) -> list[str]:
    case = blank.case
    on_gpu = case.device == "gpu"
    arguments = {
        "netType": row.kind,
        "log": log_name(config, row, blank),
        "batchSize": case.batch_size,
        "network": row.network,
        "lr": case.lr,
        "devId": _ids(row) if on_gpu else -1,
        "numEpochs": case.epochs or 1,
        "epochSize": case.epoch_size or -1,
        **({"gpuCount": case.replicas} if on_gpu else {"cpuCount": case.threads}),
    }
    if "host_file" in config.settings:
        arguments["hostFile"] = config.settings["host_file"]
    return [word for name, value in arguments.items() for word in (f"-{name}", str(value))]


def run_plugin(
    plugin: Path, config: Config, row: Row, timeout: float | None, blank: Record
) -> Record:
    (plugin.parents[2] / LOG_FOLDER).mkdir(exist_ok=True)
    arguments = plugin_arguments(config, row, blank)
    ended = _execute([sys.executable, plugin.name, *arguments], plugin.parent, timeout)
    line = next((line.strip() for line in ended.stdout.splitlines() if line.strip()), "")
    match = _RESULT.fullmatch(line)
    if not match or not float(match[2]):
        raise CaseError("failed", f"{plugin.name} gave no result line, but {line[:200]!r}")
    window = Window(
        steps=1, samples=blank.case.global_batch_size, seconds=float(match[2]), cpu_seconds=None
    )
    warnings = [f"{plugin.name} reported this; trainmark neither timed nor verified it"]
    if ended.left_out_bytes:
        warnings.append(
            f"{plugin.name} printed so much that its output was capped, "
            f"and {ended.left_out_bytes:,} bytes were not read"
        )
    return replace(
        blank,
        status="ok",
        reason=None,
        windows=(window,),
        settings={"result_line": line, "total_seconds": float(match[1]), "epoch_info": match[3]},
        warnings=tuple(warnings),
    )


def _execute(command: list[str], folder: Path, timeout: float | None) -> Ended:
    try:
        ended = supervise(command, folder, timeout)
    except TimeoutError:
        raise CaseError("timeout", f"{command[1]} took over {timeout:g} s") from None
    if ended.code:
        last = ended.stderr[-300:].strip().rpartition("\n")[2]
        raise CaseError("failed", f"{command[1]} exited with status {ended.code}: {last}")
    return ended


def _ids(row: Row) -> str:
    return ",".join(map(str, row.device_ids))
