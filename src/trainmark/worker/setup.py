"""From a case to what a backend builds."""

from typing import Any

from trainmark.backends.base import Runtime
from trainmark.backends.setup import Setup, Tree
from trainmark.case import SYNTHETIC, Case
from trainmark.data.dataset import Dataset
from trainmark.errors import CaseError, InputError
from trainmark.models.catalog import MODELS
from trainmark.models.model import Recipe
from trainmark.models.optimizers import OPTIMIZERS, optimizer_named
from trainmark.models.own import Described, OwnFunction, is_own
from trainmark.models.shapes import ShapeError, output_shape, training_flops
from trainmark.models.weights import parameter_count
from trainmark.record import Workload


def make_setup(runtime: Runtime, case: Case, recipe: Recipe) -> Setup:
    device_id = case.device_ids[0] if case.device_ids else 0
    if case.device == "gpu":
        _require_gpu(case.framework, len(runtime.gpus()), device_id)
    # A model that brings its own optimizer has no rate here, and leaves this one unused.
    optimizer = (
        optimizer_named(case.optimizer, case.lr, recipe.clip) if case.lr else OPTIMIZERS["sgd"]
    )
    return Setup(
        batch_size=case.batch_size,
        optimizer=optimizer,
        device=case.device,
        device_id=device_id,
        threads=case.threads,
        precision=case.precision,
        loss_scale=case.loss_scale,
        compiled=case.compile == "on",
        mode=case.mode,
        tuning=case.tuning,
        seed=case.seed,
    )


def offered_arguments(case: Case, dataset: Dataset | None) -> dict[str, Any]:
    return {
        "batch_size": case.batch_size,
        "input_shape": dataset.input_shape if dataset else None,
        "classes": dataset.classes if dataset else case.classes,
        "image_size": case.image_size,
        "seq_len": case.seq_len,
        "data": None if case.data == SYNTHETIC else case.data,
    }


def make_tree(case: Case, recipe: Recipe, dataset: Dataset) -> Tree:
    shape = dataset.input_shape
    try:
        if is_own(case.model):
            described = OwnFunction(case.model).call(offered_arguments(case, dataset))
            assert isinstance(described, Described)
            network = described.model
        else:
            network = MODELS[case.model].build(shape, dataset.classes)
        outputs = output_shape(network, shape)[-1]
    except ShapeError as error:
        sides = "x".join(map(str, shape))
        raise InputError(f"{case.model} cannot take inputs of {sides}: {error}.") from None
    if outputs < dataset.classes:
        raise InputError(
            f"{case.model} has {outputs} outputs, too few for {dataset.classes} classes."
        )
    return Tree(network, shape, shape[-1] if recipe.sums_over_time else 1)


def describe_workload(recipe: Recipe, tree: Tree, dataset: Dataset) -> Workload:
    return Workload(
        version=recipe.version,
        parameters=parameter_count(tree.network),
        flops_per_sample=training_flops(tree.network, tree.input_shape),
        input_shape=dataset.input_shape,
        classes=dataset.classes,
        data_format=dataset.format,
    )


def _require_gpu(framework: str, count: int, device_id: int) -> None:
    if not count:
        raise CaseError(
            "failed", f"{framework} finds no GPU. See `trainmark doctor`, or use --device cpu"
        )
    if device_id >= count:
        raise CaseError(
            "failed", f"there is no GPU {device_id}: {framework} finds {count}, counted from 0"
        )
