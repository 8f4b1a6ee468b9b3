"""The frameworks by name, what each refuses, and the environment that its workers get."""

import operator
import os
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainmark.backends.framework import Framework
from trainmark.backends.keras_choice import backend_of
from trainmark.errors import CaseError
from trainmark.schema.case import Case
from trainmark.schema.traits import Strategy, precision_traits, strategy_traits

if TYPE_CHECKING:
    from trainmark.backends.base import Runtime
    from trainmark.models.own import Native

FRAMEWORKS: dict[str, Framework] = {
    name: import_module(f"trainmark.backends.{name}").FRAMEWORK
    for name in ("torch", "tensorflow", "jax", "paddle")
}
ALIASES = {"pytorch": "torch", "tf": "tensorflow", "paddlepaddle": "paddle"}

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

# By default glibc hands large blocks back to the kernel, so every step faults them in again.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(2**32),
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
    "MALLOC_TOP_PAD_": str(2**26),
    # Transparent huge pages, from glibc 2.35.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
# A thread's own arena keeps no block over 64 MB.
_ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}
# Small cached blocks keep freed buffers from merging, so each gathered layer would leave a hole.
_NO_SMALL_CACHES = ":glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
_NO_CLOUD_DETECTION = {"TPU_SKIP_MDS_QUERY": "1", "NO_GCE_CHECK": "true"}
# What seeds each library that a user's loader may shuffle with.
_SEEDERS = {
    "random": "seed",
    "numpy": "random.seed",
    "torch": "manual_seed",
    "tensorflow": "random.set_seed",
    "paddle": "seed",
}


def is_installed(name: str) -> bool:
    spec = find_spec(name)
    # Any folder of that name on the path has a spec, but no origin.
    return spec is not None and spec.origin is not None


def not_installed(name: str, python: str) -> str:
    return (
        f"{name} is not installed for {python}. Install the '{name}' extra, "
        f"or name an environment that has it: --python {name}=PATH"
    )


def load_runtime(name: str, tuning: bool) -> "Runtime":
    """Import the framework. Only workers call this."""
    if not is_installed(name):
        raise CaseError("failed", not_installed(name, sys.executable))
    if tuning:
        for variable, value in FRAMEWORKS[name].host_variables().items():
            os.environ.setdefault(variable, value)
    runtime: Runtime = import_module(f"trainmark.backends.{name}.runtime").RUNTIME
    return runtime


def keep_compiled_code(name: str, folder: Path) -> None:
    """Before the framework is imported."""
    framework = FRAMEWORKS[name]
    for variable in framework.self_set_caches(os.environ):
        del os.environ[variable]
    if framework.cache_variable:
        os.environ.setdefault(framework.cache_variable, framework.cache_value(folder))


def framework_of(model: object) -> str | None:
    """By the package that its class, or for a nest of arrays its first array, comes from."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if backend := backend_of(model):
        return backend if backend in FRAMEWORKS else None
    for name, framework in FRAMEWORKS.items():
        if packages & set(framework.packages):
            return name
    if isinstance(model, Mapping):
        model = list(model.values())
    nested = model if isinstance(model, list | tuple) else ()
    return next(filter(None, map(framework_of, nested)), None)


def seed_libraries() -> None:
    """Those that have been imported."""
    for name, function in _SEEDERS.items():
        if name in sys.modules:
            operator.attrgetter(function)(sys.modules[name])(0)


def is_time_major(native: "Native", batch: Any, samples: int) -> bool:
    """Whether its layers see that many samples, which is the length of the batch's second axis."""
    framework = framework_of(native.model)
    name = f"trainmark.backends.{framework}.sequences"
    if not (framework and find_spec(name)):
        return False
    return bool(import_module(name).is_time_major(native, batch, samples))


def refusal(case: Case) -> str | None:
    """Why a case is unsupported, where that needs no worker to find out."""
    framework = FRAMEWORKS[case.framework]
    if case.strategy not in framework.strategies:
        return f"{case.framework} has no {_lacking(framework, case.strategy)}"
    if case.precision not in framework.precisions:
        having = _having(lambda each: case.precision in each.precisions)
        return f"{case.framework} has no {case.precision}{having}"
    if reason := _scale_refusal(case, framework):
        return reason
    precision = precision_traits(case.precision)
    if precision.float8 and case.device == "cpu":
        return "fp8 needs a GPU that has it, such as an H100; a CPU would only emulate it. Use bf16"
    if case.servers and case.input_only:
        return "--input-only trains nothing, so parameter servers have no part in it"
    if case.servers and precision.scales_loss:
        return (
            f"{case.precision} needs loss scaling, which the parameter servers lack; "
            "bf16 needs none"
        )
    if case.mode not in framework.modes:
        return f"--mode {case.mode} is Keras's `fit`, so only tensorflow has it"
    if case.layout not in (None, *framework.layouts):
        return f"{case.framework} takes images {framework.layouts[0]}, and rearranges them itself"
    if precision.uses_tf32 and case.device == "cpu":
        return "tf32 is a GPU format; a CPU has none"
    return framework.refusal(case)


def _scale_refusal(case: Case, framework: Framework) -> str | None:
    """Of the ways to train a model that is large for its device."""
    name, ways, devices = case.framework, case.tensor_parallel, case.batching.total_devices
    if case.accumulate > 1 and not framework.accumulates:
        return f"{name} has no --accumulate{_having(lambda each: each.accumulates)}"
    if case.recompute not in framework.recomputes:
        having = _having(lambda each: case.recompute in each.recomputes)
        if "full" in framework.recomputes:
            having = f": it cannot choose what a block keeps{having}, or --recompute full"
        return f"{name} has no --recompute {case.recompute}{having}"
    if ways > 1 and not framework.has_tensor_parallel:
        return f"{name} has no --tensor-parallel{_having(lambda each: each.has_tensor_parallel)}"
    if ways > 1 and case.servers:
        return "parameter servers cannot train a model that is split. Use allreduce or fsdp"
    if devices % ways:
        return (
            f"--tensor-parallel {ways} needs a multiple of {ways} devices, and the case has "
            f"{devices}. Give --devices {ways}"
            + ", or a --tensor-parallel that divides them"
            * (devices > 1)
        )
    if case.replicas % case.fsdp_shards:
        return (
            f"--shard-size {case.shard_size} does not divide the case's {case.replicas} "
            f"replica{'s' * (case.replicas > 1)}. Give a size that does, or more --devices"
        )
    return None


def _having(has: Callable[[Framework], bool]) -> str:
    names = [name for name, framework in FRAMEWORKS.items() if has(framework)]
    return f". Use --framework {' or '.join(names)}" if names else ""


def _lacking(framework: Framework, strategy: Strategy) -> str:
    traits = strategy_traits(strategy)
    if not traits.has_servers:
        return f"--strategy {strategy}{_having(lambda each: strategy in each.strategies)}"
    if not any(strategy_traits(each).has_servers for each in framework.strategies):
        return "parameter servers"
    return f"{'synchronous' if traits.synchronous else 'asynchronous'} parameter servers"


def required_variables(case: Case, replicas: int = 1) -> dict[str, str]:
    """For a process with this many replicas. A server has none, and no GPU."""
    on_cpu = case.device == "cpu" or not replicas
    return {
        **dict.fromkeys(THREAD_VARIABLES, str(case.threads * max(1, replicas))),
        **({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {}),
        **FRAMEWORKS[case.framework].required_variables(case),
    }


def default_variables(name: str, low_memory: bool = False) -> dict[str, str]:
    framework = FRAMEWORKS[name]
    sparing = framework.low_memory_variables if low_memory else {}
    return {**_NO_CLOUD_DETECTION, **framework.default_variables, **sparing}


def allocator_variables(case: Case) -> dict[str, str]:
    """Tunings that trade the host's memory for speed."""
    if not case.tuning:
        return {}
    variables = dict(_KEEP_FREED_MEMORY)
    if case.device == "cpu" and FRAMEWORKS[case.framework].allocates_in_threads:
        variables |= _ONE_ARENA
    elif case.device == "cpu" and strategy_traits(case.strategy).shards:
        variables["GLIBC_TUNABLES"] += _NO_SMALL_CACHES
    return variables


def spends_memory_on_speed(case: Case) -> bool:
    """Whether its tunings take memory that the model could have used."""
    on_gpu = case.device == "gpu"
    return FRAMEWORKS[case.framework].spends_gpu_memory(case) if on_gpu else case.tuning
