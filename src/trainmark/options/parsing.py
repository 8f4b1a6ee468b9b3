"""Options from any front end, as text or as values, checked and given their types."""

from collections.abc import Mapping
from typing import Any

from trainmark.errors import InputError, unknown_name
from trainmark.options.declarations import OPTIONS, Options
from trainmark.options.for_commands import check_subject, names_given
from trainmark.options.functions.given import with_functions_captured
from trainmark.schema.case import SYNTHETIC
from trainmark.schema.traits import precision_traits

# Parsed values, by the names of their options. Unlike `Options`, they tell what was given.
Values = Mapping[str, Any]
_PASSED_TO_THE_FUNCTION = {"classes", "image_size", "seq_len", "data"}


def parse_options(given: Mapping[str, Any]) -> Options:
    return checked_options(parse_values(given))


def parse_values(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in OPTIONS:
            raise unknown_name("option", name, OPTIONS)
    given = {**given, "models": with_functions_captured(given.get("models"))}
    return {name: OPTIONS[name].parse(value) for name, value in given.items() if value is not None}


def consistent_options(values: Values) -> Options:
    """Refuses those that cannot go together, whatever else a file may add."""
    check_subject(names_given(values))
    options = Options(**values)
    if options.batch_size and options.global_batch_size:
        raise InputError("give --batch-size or --global-batch-size, not both.")
    if options.hosts and options.hostfile:
        raise InputError("give --hosts or --hostfile, not both.")
    if options.steps and options.epochs:
        raise InputError("give --steps or --epochs, not both. --epoch-size shortens an epoch.")
    if options.target_accuracy and (options.steps or options.input_only):
        raise InputError("--target-accuracy trains by epochs, so not with --steps or --input-only.")
    if "batch_size" in options.set.values and not options.command:
        raise InputError("give the batch size with --batch-size, which takes a list too.")
    for name in options.set.values.keys() & values.keys() & _PASSED_TO_THE_FUNCTION:
        raise InputError(f"give {OPTIONS[name].flag} or --set {name}, not both.")
    if options.device_ids and options.device == "cpu":
        raise InputError("--device-ids chooses GPUs, so it cannot go with --device cpu.")
    return options


def checked_options(values: Values) -> Options:
    """Also refuses one that lacks another that it needs."""
    options = consistent_options(values)
    if options.budget and not options.error:
        raise InputError("--budget limits the repeats of --error, so it needs that.")
    if options.target_accuracy and options.data == SYNTHETIC:
        raise InputError("--target-accuracy needs --data: synthetic labels cannot be learnt.")
    if options.epoch_size and not (options.epochs or options.target_accuracy):
        raise InputError("--epoch-size needs --epochs.")
    if options.shuffle_buffer is not None and options.data == SYNTHETIC:
        raise InputError("--shuffle-buffer needs --data: synthetic data is one repeated batch.")
    if options.loss_scale and not any(precision_traits(p).scales_loss for p in options.precision):
        raise InputError("--loss-scale needs --precision fp16.")
    return options
