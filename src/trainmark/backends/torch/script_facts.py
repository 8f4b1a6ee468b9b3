"""What a running PyTorch script can be seen to be doing."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch

from trainmark.backends.hooks import Training
from trainmark.schema.record import Setting

_PRODUCTS = ("Addmm", "Mm", "Bmm", "Convolution", "Linear", "CudnnRnn", "MkldnnRnn")
_MOST_NODES = 5000
_DATA_PARALLEL_AXES = ("dp", "fsdp", "ddp", "replicate", "shard", "data")


def describe(
    modules: Iterable[Any],
    optimizers: Iterable[Any],
    optimized: Sequence[Any],
    settings: Mapping[str, Setting],
    prefetched: int,
) -> Training:
    device_ids, optimizers = gpus_of(optimized), list(optimizers)
    versions = {"torch": str(torch.__version__)}
    if device_ids:
        toolkit = {"cuda": torch.version.cuda, "rocm": torch.version.hip}
        versions |= {name: str(version) for name, version in toolkit.items() if version}
    for name in ("transformers", "peft", "accelerate", "lightning", "pytorch_lightning"):
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    weights = {id(each): each for module in modules for each in module.parameters()}
    weights |= {id(each): each for each in optimized}
    others = {each.device.type for each in optimized} - {"cpu", "cuda"}
    is_joined = torch.distributed.is_available() and torch.distributed.is_initialized()
    return Training(
        framework="torch",
        versions=versions,
        gpus=tuple(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))
        if device_ids
        else (),
        device_ids=device_ids,
        rank=torch.distributed.get_rank() if is_joined else 0,
        ranks=torch.distributed.get_world_size() if is_joined else 1,
        parameters=sum(each.numel() for each in weights.values()),
        prefetched=prefetched,
        settings={
            "device": "gpu" if device_ids else "cpu",
            "threads": torch.get_num_threads(),
            "compiler": "torch.compile" if compiled_graphs() else "off",
            "optimizer": ", ".join(sorted({type(each).__name__ for each in optimizers})),
            "fused_optimizer": any(
                getattr(each, "defaults", {}).get("fused") for each in optimizers
            ),
            "trainable_parameters": sum(each.numel() for each in optimized if each.requires_grad),
            **settings,
        },
        warnings=tuple(
            f"trainmark cannot wait for a device of type {kind}, so the windows' ends are rough"
            for kind in sorted(others)
        ),
    )


def gpus_of(weights: Iterable[Any]) -> tuple[int, ...]:
    if not torch.cuda.is_initialized():
        return ()
    return tuple(sorted({each.device.index for each in weights if each.is_cuda}))


def compiled_graphs() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0


def compute_dtype(outputs: Sequence[Any]) -> str | None:
    """That of most products in the graph, since a library may turn autocast on inside the call."""
    nodes, types = [each.grad_fn for each in outputs], []
    seen = set(nodes)
    for node in nodes:
        if node.name().startswith(_PRODUCTS):
            types += [each.dtype for each in getattr(node, "_input_metadata", ())[:1]]
        following = {each for each, _ in node.next_functions if each} - seen
        if len(nodes) < _MOST_NODES:
            seen |= following
            nodes += following
    device = outputs[0].device.type
    if not types and torch.is_autocast_enabled(device):
        types = [torch.get_autocast_dtype(device)]
    return str(max(types, key=types.count)).removeprefix("torch.") if types else None


def shared_samples(modules: Collection[Any], optimized: Sequence[Any]) -> str | None:
    """Ranks that split a model train on the same samples, which must not be added up."""
    distributed = torch.distributed
    if not (distributed.is_available() and distributed.is_initialized()):
        return None
    if distributed.get_world_size() == 1:
        return None
    meshes = {each.device_mesh for each in optimized if hasattr(each, "device_mesh")}
    is_fsdp = any("FSDP" in type(layer).__name__ for m in modules for layer in m.modules())
    names = [name for mesh in meshes for name in mesh.mesh_dim_names or ()]
    splits = (meshes and not is_fsdp) or any(
        not name.lower().startswith(_DATA_PARALLEL_AXES) or name.endswith("cp") for name in names
    )
    if splits or {"megatron", "torch.distributed.pipelining"} & sys.modules.keys():
        return "its ranks may split one model, and so share their samples"
    return None
