"""The cases that a dlbench config means."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainmark.backends.catalog import ALIASES, FRAMEWORKS
from trainmark.data.files import child_named, settings_lines
from trainmark.errors import InputError, unknown_name
from trainmark.launch.hostfile import HostEntry, parse_hostfile
from trainmark.models.catalog import MODELS
from trainmark.options.declarations import OPTIONS, Options
from trainmark.options.overriding import overridden
from trainmark.options.parsing import checked_options, parse_values
from trainmark.planning.suite import Entry, PluginCase, Suite
from trainmark.planning.suites.dlbench_config import Config, Row
from trainmark.planning.suites.dlbench_plugin import find_plugin, run_plugin
from trainmark.schema.batching import Batching
from trainmark.schema.case import SYNTHETIC, Case

# The model, its sequence length, and the folder of its data within --data.
_NETWORKS: dict[str, tuple[str, int | None, str]] = {
    "fcn5": ("fcn5", None, "mnist"),
    "alexnet": ("alexnet-cifar", None, "cifar10"),
    "resnet": ("resnet56", None, "cifar10"),
    "lstm": ("lstm-ptb", None, "ptb"),
    "lstm32": ("lstm-ptb", None, "ptb"),
    "lstm64": ("lstm-ptb", 64, "ptb"),
}


def dlbench_suite(config: Config, overrides: Mapping[str, Any]) -> Suite:
    """An entry for each tool and row, in that order."""
    translator = _Translator(config, overrides)
    entries = [translator.entry(tool, row) for tool, row in experiments(config, overrides)]
    whole_run = {"label": config.settings.get("flag"), "hosts": translator.hosts_in_use}
    notices = list(translator.notices)
    options = Options(
        **overridden({k: v for k, v in whole_run.items() if v}, overrides, notices.append)
    )
    if options.data == SYNTHETIC and any(isinstance(entry.sweep, Options) for entry in entries):
        notices.append("no --data is given, so the data is synthetic.")
    return Suite(options=options, entries=tuple(entries), notices=tuple(notices))


def experiments(config: Config, overrides: Mapping[str, Any]) -> list[tuple[str, Row]]:
    return [(tool, row) for tool in overrides.get("framework", config.tools) for row in config.rows]


class _Translator:
    def __init__(self, config: Config, overrides: Mapping[str, Any]) -> None:
        self._config, self._overrides = config, overrides
        self.notices: dict[str, None] = {}
        self.hosts_in_use: tuple[HostEntry, ...] = ()

    def entry(self, tool: str, row: Row) -> Entry:
        try:
            framework = ALIASES.get(tool, tool)
            is_native = framework in FRAMEWORKS
            sweep = self._native(framework, row) if is_native else self._plugin(tool, row)
        except InputError as error:
            raise InputError(f"{row.origin}: {error}") from None
        return Entry(sweep, row.origin)

    def _notify(self, notice: str) -> None:
        self.notices[notice] = None

    def _native(self, framework: str, row: Row) -> Options:
        if row.network not in _NETWORKS:
            raise unknown_name("network", row.network, _NETWORKS)
        model, length, folder = _NETWORKS[row.network]
        said: dict[str, Any] = {
            "models": model,
            "seq_len": length,
            "batch_size": row.batch_size,
            "lr": row.lr,
        }
        said |= {"epochs": row.epochs, "epoch_size": row.epoch_size, "repeats": 1}
        if row.device_ids:
            nodes, ids = self._place(row)
            said |= {"device": "gpu", "nodes": nodes, "devices": len(ids), "device_ids": ids}
            if nodes > 1 and not self._overrides.keys() & {"hosts", "hostfile"}:
                self.hosts_in_use = self._hosts(nodes)
        else:
            said |= {
                "device": "cpu",
                "nodes": 1,
                "devices": 1,
                "threads": self._config.threads(row),
            }
        stronger = {**self._overrides, "framework": (framework,)}
        values = overridden(parse_values(said), stronger, self._notify)
        if (data := Path(values.get("data", ""))).is_absolute() and data.is_dir():
            values["data"] = str(child_named(data, folder) or data)
        options = checked_options(values)
        return replace(options, rules=replace(options.rules, shares_sizes=True))

    def _plugin(self, tool: str, row: Row) -> PluginCase:
        nodes, ids = self._place(row) if row.device_ids else (1, (0,))
        model = _NETWORKS.get(row.network, (row.network,))[0]
        row = replace(
            row,
            epochs=self._overrides.get("epochs", row.epochs),
            epoch_size=self._overrides.get("epoch_size", row.epoch_size),
        )
        case = Case(
            model=model,
            framework=tool,
            device="gpu" if row.device_ids else "cpu",
            device_ids=ids if row.device_ids else None,
            **Batching(row.batch_size, len(ids), nodes).case_fields(),
            threads=1 if row.device_ids else self._config.threads(row),
            data="the tool's own",
            optimizer="own",
            lr=row.lr,
            epochs=row.epochs,
            epoch_size=row.epoch_size,
            seq_len=_NETWORKS.get(row.network, (None, None))[1],
        )
        recipe = MODELS.get(model) or replace(MODELS["fcn5"], name=model)
        if not (plugin := find_plugin(self._config, tool)):
            reason = f"{tool} is no framework of trainmark's, and has no tools/{tool}/{tool}bm.py"
            return PluginCase(case, recipe, None, reason)
        of_cases = {name for name in self._overrides if OPTIONS[name].in_suite == "anywhere"}
        if of_cases - {"framework", "epochs", "epoch_size"}:
            self._notify(f"{tool} is a plug-in, which only --epochs and --epoch-size reach.")
        timeout = self._overrides.get("timeout")
        return PluginCase(
            case, recipe, functools.partial(run_plugin, plugin, self._config, row, timeout)
        )

    def _place(self, row: Row) -> tuple[int, tuple[int, ...]]:
        """The hosts, and each one's devices. Where the ids and the count differ, the count wins."""
        ids, count = row.device_ids, row.count
        if "host_file" in self._config.settings:
            slots = self._listed_hosts[0].slots if self._listed_hosts else None
            if slots and slots < min(count, len(ids)) and not count % slots:
                return count // slots, tuple(range(slots))
            if count > len(ids) and not count % len(ids):
                return count // len(ids), ids
        if len(ids) != count:
            ids = ids[:count] if len(ids) > count else tuple(range(count))
            used = ",".join(map(str, ids))
            self._notify(f"{row.origin}: the ids do not match the count, so {used} are used.")
        return 1, ids

    def _hosts(self, needed: int) -> tuple[HostEntry, ...]:
        if self._listed_hosts:
            return self._listed_hosts
        if not self._overrides.get("dry_run"):
            raise InputError(f"there is no host file {self._config.settings['host_file']}.")
        count = max(needed, len(self.hosts_in_use))
        return tuple(HostEntry(f"host{number}") for number in range(count))

    @functools.cached_property
    def _listed_hosts(self) -> tuple[HostEntry, ...]:
        """Empty if the file is missing. Real configs name paths on their authors' cluster."""
        named, folder = Path(self._config.settings["host_file"]), self._config.path.parent
        files = [each for each in (named, folder / named, folder / named.name) if each.is_file()]
        return parse_hostfile(settings_lines(files[0]), str(files[0])) if files else ()
