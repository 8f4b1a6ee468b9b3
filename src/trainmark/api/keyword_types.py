"""Each function's `**options`, for type checkers. `make docs` writes this file."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict


class RunKeywords(TypedDict, total=False):
    framework: str | Sequence[str] | None
    batch_size: int | str | Sequence[int | str] | None
    global_batch_size: int | str | Sequence[int | str] | None
    precision: str | Sequence[str] | None
    loss_scale: float | str | None
    compile: bool | str | Sequence[bool | str] | None
    layout: str | Sequence[str] | None
    mode: str | Sequence[str] | None
    optimizer: str | None
    lr: float | str | None
    seed: int | str | None
    no_tuning: bool | None
    set: Mapping[str, Any] | str | Sequence[str] | None
    command: Sequence[str | PathLike[str]] | None
    step_function: str | None
    samples_per_step: int | str | None
    revision: str | None
    layers: int | str | None
    accumulate: int | str | Sequence[int | str] | None
    recompute: str | Sequence[str] | None
    classes: int | str | None
    image_size: int | str | None
    seq_len: int | str | None
    input_only: bool | None
    data: str | PathLike[str] | None
    shuffle_buffer: int | str | None
    steps: int | str | None
    warmup: int | str | None
    epochs: int | str | None
    epoch_size: int | str | None
    target_accuracy: float | str | None
    repeats: int | str | None
    error: float | str | None
    budget: float | str | None
    timeout: float | str | None
    device: str | None
    nodes: int | str | Sequence[int | str] | None
    devices: int | str | Sequence[int | str] | None
    threads: int | str | None
    strategy: str | Sequence[str] | None
    servers: int | str | None
    device_ids: int | str | Sequence[int | str] | None
    shard_size: int | str | Sequence[int | str] | None
    tensor_parallel: int | str | Sequence[int | str] | None
    memory_cap: str | None
    price: float | str | None
    python: Mapping[str, str | PathLike[str]] | str | Sequence[str] | None
    hosts: str | Sequence[str] | None
    hostfile: str | PathLike[str] | None
    server_hosts: str | Sequence[str] | None
    ssh: str | None
    interface: str | None
    ports: str | None
    results: str | PathLike[str] | None
    label: str | None
    post: str | None
    profile: bool | None
    resume: bool | None
    dry_run: bool | None


class VerifyKeywords(TypedDict, total=False):
    framework: str | Sequence[str] | None
    batch_size: int | str | Sequence[int | str] | None
    compile: bool | str | Sequence[bool | str] | None
    layout: str | Sequence[str] | None
    mode: str | Sequence[str] | None
    optimizer: str | None
    lr: float | str | None
    seed: int | str | None
    no_tuning: bool | None
    set: Mapping[str, Any] | str | Sequence[str] | None
    layers: int | str | None
    accumulate: int | str | Sequence[int | str] | None
    recompute: str | Sequence[str] | None
    classes: int | str | None
    image_size: int | str | None
    seq_len: int | str | None
    timeout: float | str | None
    device: str | None
    nodes: int | str | Sequence[int | str] | None
    devices: int | str | Sequence[int | str] | None
    threads: int | str | None
    strategy: str | Sequence[str] | None
    servers: int | str | None
    device_ids: int | str | Sequence[int | str] | None
    shard_size: int | str | Sequence[int | str] | None
    tensor_parallel: int | str | Sequence[int | str] | None
    python: Mapping[str, str | PathLike[str]] | str | Sequence[str] | None
    hosts: str | Sequence[str] | None
    hostfile: str | PathLike[str] | None
    server_hosts: str | Sequence[str] | None
    ssh: str | None
    interface: str | None
    ports: str | None


class AbKeywords(TypedDict, total=False):
    framework: str | Sequence[str] | None
    batch_size: int | str | Sequence[int | str] | None
    global_batch_size: int | str | Sequence[int | str] | None
    precision: str | Sequence[str] | None
    loss_scale: float | str | None
    compile: bool | str | Sequence[bool | str] | None
    layout: str | Sequence[str] | None
    mode: str | Sequence[str] | None
    optimizer: str | None
    lr: float | str | None
    seed: int | str | None
    no_tuning: bool | None
    set: Mapping[str, Any] | str | Sequence[str] | None
    command: Sequence[str | PathLike[str]] | None
    step_function: str | None
    samples_per_step: int | str | None
    revision: str | None
    layers: int | str | None
    accumulate: int | str | Sequence[int | str] | None
    recompute: str | Sequence[str] | None
    classes: int | str | None
    image_size: int | str | None
    seq_len: int | str | None
    input_only: bool | None
    data: str | PathLike[str] | None
    shuffle_buffer: int | str | None
    steps: int | str | None
    warmup: int | str | None
    epochs: int | str | None
    epoch_size: int | str | None
    target_accuracy: float | str | None
    timeout: float | str | None
    device: str | None
    nodes: int | str | Sequence[int | str] | None
    devices: int | str | Sequence[int | str] | None
    threads: int | str | None
    strategy: str | Sequence[str] | None
    servers: int | str | None
    device_ids: int | str | Sequence[int | str] | None
    shard_size: int | str | Sequence[int | str] | None
    tensor_parallel: int | str | Sequence[int | str] | None
    memory_cap: str | None
    price: float | str | None
    python: Mapping[str, str | PathLike[str]] | str | Sequence[str] | None
    hosts: str | Sequence[str] | None
    hostfile: str | PathLike[str] | None
    server_hosts: str | Sequence[str] | None
    ssh: str | None
    interface: str | None
    ports: str | None
    results: str | PathLike[str] | None
    label: str | None
    post: str | None
    dry_run: bool | None


class TuneKeywords(TypedDict, total=False):
    framework: str | Sequence[str] | None
    batch_size: int | str | Sequence[int | str] | None
    global_batch_size: int | str | Sequence[int | str] | None
    precision: str | Sequence[str] | None
    compile: bool | str | Sequence[bool | str] | None
    layout: str | Sequence[str] | None
    optimizer: str | None
    lr: float | str | None
    seed: int | str | None
    no_tuning: bool | None
    set: Mapping[str, Any] | str | Sequence[str] | None
    layers: int | str | None
    accumulate: int | str | Sequence[int | str] | None
    recompute: str | Sequence[str] | None
    classes: int | str | None
    image_size: int | str | None
    seq_len: int | str | None
    data: str | PathLike[str] | None
    timeout: float | str | None
    device: str | None
    devices: int | str | Sequence[int | str] | None
    threads: int | str | None
    strategy: str | Sequence[str] | None
    device_ids: int | str | Sequence[int | str] | None
    shard_size: int | str | Sequence[int | str] | None
    tensor_parallel: int | str | Sequence[int | str] | None
    memory_cap: str | None
    python: Mapping[str, str | PathLike[str]] | str | Sequence[str] | None
    results: str | PathLike[str] | None
    label: str | None


class HealthKeywords(TypedDict, total=False):
    framework: str | Sequence[str] | None
    batch_size: int | str | Sequence[int | str] | None
    precision: str | Sequence[str] | None
    compile: bool | str | Sequence[bool | str] | None
    layout: str | Sequence[str] | None
    no_tuning: bool | None
    set: Mapping[str, Any] | str | Sequence[str] | None
    image_size: int | str | None
    seq_len: int | str | None
    data: str | PathLike[str] | None
    repeats: int | str | None
    timeout: float | str | None
    device: str | None
    devices: int | str | Sequence[int | str] | None
    threads: int | str | None
    device_ids: int | str | Sequence[int | str] | None
    python: Mapping[str, str | PathLike[str]] | str | Sequence[str] | None
    hosts: str | Sequence[str] | None
    hostfile: str | PathLike[str] | None
    ssh: str | None
    interface: str | None
    ports: str | None
    results: str | PathLike[str] | None
    label: str | None


class ExplainKeywords(TypedDict, total=False):
    framework: str | Sequence[str] | None
    batch_size: int | str | Sequence[int | str] | None
    global_batch_size: int | str | Sequence[int | str] | None
    precision: str | Sequence[str] | None
    loss_scale: float | str | None
    compile: bool | str | Sequence[bool | str] | None
    layout: str | Sequence[str] | None
    mode: str | Sequence[str] | None
    optimizer: str | None
    lr: float | str | None
    seed: int | str | None
    no_tuning: bool | None
    set: Mapping[str, Any] | str | Sequence[str] | None
    command: Sequence[str | PathLike[str]] | None
    step_function: str | None
    samples_per_step: int | str | None
    revision: str | None
    layers: int | str | None
    accumulate: int | str | Sequence[int | str] | None
    recompute: str | Sequence[str] | None
    classes: int | str | None
    image_size: int | str | None
    seq_len: int | str | None
    data: str | PathLike[str] | None
    shuffle_buffer: int | str | None
    steps: int | str | None
    warmup: int | str | None
    timeout: float | str | None
    device: str | None
    nodes: int | str | Sequence[int | str] | None
    devices: int | str | Sequence[int | str] | None
    threads: int | str | None
    strategy: str | Sequence[str] | None
    servers: int | str | None
    device_ids: int | str | Sequence[int | str] | None
    shard_size: int | str | Sequence[int | str] | None
    tensor_parallel: int | str | Sequence[int | str] | None
    memory_cap: str | None
    price: float | str | None
    python: Mapping[str, str | PathLike[str]] | str | Sequence[str] | None
    hosts: str | Sequence[str] | None
    hostfile: str | PathLike[str] | None
    server_hosts: str | Sequence[str] | None
    ssh: str | None
    interface: str | None
    ports: str | None
    results: str | PathLike[str] | None
    label: str | None


class ReportKeywords(TypedDict, total=False):
    results: str | PathLike[str] | None
