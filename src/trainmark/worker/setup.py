"""From a case to what a backend builds."""

from trainmark.backends.base import Runtime, Setup
from trainmark.case import Case
from trainmark.data.dataset import Dataset
from trainmark.errors import CaseError
from trainmark.models.catalog import MODELS
from trainmark.models.optimizers import optimizer_named


def make_setup(runtime: Runtime, case: Case, dataset: Dataset) -> Setup:
    device_id = case.device_ids[0] if case.device_ids else 0
    if case.device == "gpu":
        _require_gpu(case.framework, len(runtime.gpus()), device_id)
    return Setup(
        network=MODELS[case.model].build(dataset.input_shape, dataset.classes),
        input_shape=dataset.input_shape,
        batch_size=case.batch_size,
        optimizer=optimizer_named(case.optimizer, case.lr),
        device=case.device,
        device_id=device_id,
        threads=case.threads,
        precision=case.precision,
        loss_scale=case.loss_scale,
        compiled=case.compile == "on",
        mode=case.mode,
        tuning=case.tuning,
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
