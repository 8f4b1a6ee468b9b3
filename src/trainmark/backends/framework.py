"""What the controller may know of a framework without importing it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from trainmark.backends.storage import Storage
from trainmark.schema.case import Case, ImageLayout, Mode, Recompute, Task
from trainmark.schema.record import Setting
from trainmark.schema.traits import Precision, Strategy

# What a backend can change in a user's own code, to try it. The variable holds CHANGE=COUNT.
ScriptChange = Literal["workers", "bf16", "compile"]
CHANGE_VARIABLE = "TRAINMARK_CHANGE"


@dataclass(frozen=True, kw_only=True)
class Framework:
    """Its name, in the catalog, is also its import name, its extra and its folder here."""

    # No defaults, so that a new one is unsupported until a backend claims it.
    precisions: tuple[Precision, ...]
    strategies: tuple[Strategy, ...]
    accumulates: bool = False
    recomputes: tuple[Recompute, ...] = ("off",)
    has_tensor_parallel: bool = False
    # Whether a native model can accumulate and be sharded too, and not only a tree.
    scales_native_models: bool = False
    modes: tuple[Mode, ...] = ("loop",)
    # The first is its own default.
    layouts: tuple[ImageLayout, ...] = ("channels-last",)
    tuned_layout: Callable[[Case], ImageLayout] = lambda case: "channels-last"
    # Whether one process drives all of a host's devices, when they all-reduce.
    shares_process: bool = False
    # Whether a process can leave its group and join another.
    rejoins: bool = False
    # Whether a step's tensors are allocated by the threads of a pool.
    allocates_in_threads: bool = False
    # Whether a case's settings take memory on a GPU that the model could have used.
    spends_gpu_memory: Callable[[Case], bool] = lambda case: False
    # In place of `default_variables`, for a case that must do without those settings.
    low_memory_variables: dict[str, str] = field(default_factory=dict)
    # For the estimate of a case's memory.
    storage: Callable[[Case], Storage] = lambda case: Storage()
    # The packages that its models' classes come from.
    packages: tuple[str, ...]
    always_compiles: bool = False
    # Why it cannot run a case, where that is known beforehand.
    refusal: Callable[[Case], str | None] = lambda case: None
    # Variables that a case depends on, and so replace the user's.
    required_variables: Callable[[Case], dict[str, str]] = lambda case: {}
    # Variables set for every worker, unless the user has set them.
    default_variables: dict[str, str] = field(default_factory=dict)
    # Likewise for tuned workers: by their case, and by their host, where each calls this itself.
    case_variables: Callable[[Case, Task], dict[str, str]] = lambda case, task: {}
    host_variables: Callable[[], dict[str, str]] = dict
    # The variable that names where compiled code is kept, and its value for a folder.
    cache_variable: str | None = None
    cache_value: Callable[[Path], str] = str
    # Those of these variables that hold what the framework itself put there, in a notebook say.
    self_set_caches: Callable[[Mapping[str, str]], list[str]] = lambda variables: []
    # Whether rank 0 alone fills that folder, so that ranks which do not share it fall out of step.
    only_rank_0_caches: bool = False
    # Lines of Python that give a user's script the settings that a case was measured with.
    script_lines: Callable[[Case, Mapping[str, Setting]], list[str]]
    # Those that it can make, each with the line by which a user would: of {count} and {device}.
    script_changes: Mapping[ScriptChange, str] = field(default_factory=dict)
    # How a user's script updates all its tensors at once.
    fused_update: str | None = None

    def layout_of(self, case: Case) -> ImageLayout:
        return case.layout or (self.tuned_layout(case) if case.tuning else self.layouts[0])
