"""What counts as the same case, for each purpose. Two are the same where their keys are equal."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from trainmark.results.machine import hardware_of, hosts_of
from trainmark.schema.batching import Batching
from trainmark.schema.case import Case
from trainmark.schema.command import as_asked
from trainmark.schema.record import Record

if TYPE_CHECKING:
    from trainmark.results.result import Result

# The setting in which `health` notes the phase of its check that a record belongs to.
PHASE_SETTING = "health_phase"


def host_of(result: "Result") -> str:
    """Rank 0's, or "" if nothing says."""
    if result.environment:
        return result.environment.host
    return next((host for record in result.records[::-1] for host in hosts_of(record)), "")


@dataclass(frozen=True)
class SameCase:
    """One case from run to run, however long it was timed. Every history and "latest" uses it."""

    case: Case
    # Of `health`, which stores a case once for each phase of its check.
    phase: str | None = None
    # As given to `--revision`: that code is not the working tree's.
    revision: str | None = None
    # Words for its label, in a history whose labels take turns. One result alone has none.
    track: str | None = None


def same_case(record: Record) -> SameCase:
    phase = record.settings.get(PHASE_SETTING)
    case = _however_long(lasting_case(record))
    return SameCase(case, str(phase) if phase else None, record.flags.get("revision"))


@functools.lru_cache(4096)
def _however_long(case: Case) -> Case:
    return replace(case, steps=None, warmup=None)


def portable_case(case: Case) -> Case:
    """One case on any machine: without what each machine has of its own."""
    return replace(_however_long(case), device="cpu", device_ids=None, threads=0)


def series_key(record: Record) -> Hashable:
    """The repeats that are pooled into one result."""
    return record.series, record.case


def peak_key(result: "Result") -> Hashable:
    """Cases that have the same peak FLOP/s, whichever framework came closest to it."""
    case = result.case
    hosts = frozenset(rank.host for rank in result.ranks if rank.role == "trainer")
    devices = case.device, case.device_ids, case.batching.total_devices
    return devices, case.threads, case.precision, hosts


def scaling_key(case: Case) -> Case:
    """One request on any number of devices: the points of a scaling curve."""
    return replace(case, device_ids=None, **case.batching.on(1, 1).case_fields())


def batch_curve_key(case: Case) -> Case:
    """One case at any batch size."""
    return case.with_batching(replace(case.batching, requested=0))


def baseline_key(case: Case) -> Case:
    """The same work on each device, however long it was timed: what `health` is held to."""
    requested = case.batch_size if case.scaling == "weak" else case.batching.per_replica
    one_device = Batching(requested, scaling=case.scaling, accumulate=case.accumulate)
    return replace(case, device_ids=None, steps=None, warmup=None, **one_device.case_fields())


def request_key(result: "Result") -> Case:
    """What the user asked for, without what the machine chose: what `compare` pairs."""
    case, automatic = result.case, result.records[-1].automatic
    if case.command:
        return lasting_case(result.records[-1])
    if "threads" in automatic:
        case = replace(case, threads=0)
    if "batch_size" in automatic:
        case = batch_curve_key(case)
    if "device" in automatic:
        case = replace(case, device="cpu")
    return case


def lasting_case(record: Record) -> Case:
    """The same from run to run. A command's own case holds what it happened to do in one."""
    if not record.case.command:
        return record.case
    threads = record.flags.get("threads", "")
    return as_asked(record.case, int(threads[:9]) if threads.isdecimal() else 0)


def hardware_key(record: Record) -> object:
    """Machines whose rates `compare` may hold to each other."""
    return record.case.device, hardware_of(record)


def workload_key(result: "Result") -> Hashable:
    """Cases that the report ranks. Other work under one name is never ranked together."""
    case, work = result.case, result.workload
    # A native model's workload does not know the size of its samples.
    sizes = None if work and work.input_shape else (case.image_size, case.seq_len)
    if work and (work.config_fingerprint or not work.input_shape):
        # Its FLOPs are counted from a batch, so they depend on the batch's size.
        work = replace(work, flops_per_sample=None)
    if case.command:
        # Nothing but their number tells the size of its samples, or of its steps.
        counting = case.step_function, case.samples_per_step, case.global_batch_size, case.replicas
        unit = result.throughput and result.throughput.unit
        return case.command, _assignments(case), revision_key(result), work, counting, unit
    return case.model, _assignments(case), revision_key(result), work, sizes, case.input_only


def revision_key(result: "Result") -> Hashable:
    """Results of the same code and the same data."""
    return result.code and result.code.fingerprint, result.data_fingerprint


def rivals_key(result: "Result") -> Hashable:
    """Cases of a run that "vs best" ranks."""
    return result.run_id, workload_key(result)


def training_key(case: Case) -> Hashable:
    """Cases that have the same losses, up to rounding, on the same data set."""
    batches = case.data, case.global_batch_size, case.seed, case.shuffle_buffer
    model = case.model, case.layers, case.command, _assignments(case)
    return model, batches, case.optimizer, case.lr


def _assignments(case: Case) -> Hashable:
    return frozenset((case.set or {}).items())


def in_plain_fp32(case: Case, always_compiles: bool) -> Case:
    """The case against which a precision's or a compiler's gain is measured."""
    return replace(
        case, precision="fp32", loss_scale=None, compile="on" if always_compiles else "off"
    )
