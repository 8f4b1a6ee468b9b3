"""What the controller may know of a framework without importing it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from trainmark.case import Case, Mode, Strategy


@dataclass(frozen=True, kw_only=True)
class Framework:
    """Its name, in the catalog, is also its import name, its extra and its folder here."""

    modes: tuple[Mode, ...] = ("loop",)
    strategies: tuple[Strategy, ...] = ("allreduce", "ps", "ps-async")
    # Whether one process drives all of a host's devices, when they all-reduce.
    shares_process: bool = False
    # The packages that its models' classes come from.
    packages: tuple[str, ...]
    always_compiles: bool = False
    # Why it cannot run a case, where that is known beforehand.
    refusal: Callable[[Case], str | None] = lambda case: None
    # Variables that a case depends on, and so replace the user's.
    required_variables: Callable[[Case], dict[str, str]] = lambda case: {}
    # Variables set for every worker, unless the user has set them.
    default_variables: dict[str, str] = field(default_factory=dict)
    # Likewise for tuned workers. Each calls this itself, as the answer can depend on its host.
    tuning_variables: Callable[[], dict[str, str]] = dict
