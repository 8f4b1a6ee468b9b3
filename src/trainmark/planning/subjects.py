"""What is to be measured: a built-in or own model, fitted to its data."""

import sys
from collections.abc import Mapping
from dataclasses import replace

from trainmark.backends.catalog import FRAMEWORKS, default_variables
from trainmark.data.dataset import Dataset, synthetic_dataset
from trainmark.errors import CaseError, InputError
from trainmark.launch.links import Link
from trainmark.launch.messages import Program
from trainmark.launch.session import open_session
from trainmark.models.catalog import MODELS
from trainmark.models.model import Recipe
from trainmark.models.own import is_own, read_source
from trainmark.options.declarations import Options
from trainmark.schema.case import SYNTHETIC, Task
from trainmark.worker.protocol import Describe, ModelInfo

_TASK_NEEDS: dict[Task, str] = {
    "images": "images",
    "next-word": "running text",
    "sentiment": "labelled reviews (aclImdb)",
    "translation": "parallel text",
}


def describe_model(name: str, options: Options, link: Link | None = None) -> ModelInfo:
    if not is_own(name):
        model = MODELS[name]
        recipe = Recipe(**{key: value for key, value in vars(model).items() if key != "build"})
        return ModelInfo(recipe=recipe, takes=("classes", "image_size", "seq_len"))
    info = _describe(name, options, link)
    if info.framework:
        _check_native(info, options)
    else:
        own_size = "image_size" if info.recipe.task == "images" else "seq_len"
        if "input_shape" not in info.takes:
            _check_reach(info, {own_size: getattr(options, own_size)}, "input_shape")
        _check_reach(info, {"classes": options.classes not in (None, info.recipe.classes)})
    return info


def fit_dataset(recipe: Recipe, found: Dataset | None, options: Options) -> Dataset:
    """Settle the input shape and the classes from the options, the data and the model, in turn."""
    if found and found.task != recipe.task:
        raise InputError(
            f"{recipe.name} trains on {_TASK_NEEDS[recipe.task]}, "
            f"but {found.path} holds {_TASK_NEEDS[found.task]}."
        )
    shape = recipe.input_shape
    if recipe.task != "images":
        shape = (*shape[:-1], options.seq_len or shape[-1])
    else:
        shape = (found.input_shape or (*shape[:2], 3)) if found else shape
        shape = (options.image_size or shape[0], options.image_size or shape[1], shape[2])
    if not found:
        size, classes = options.epoch_size or recipe.epoch_size, options.classes or recipe.classes
        return replace(synthetic_dataset(shape, classes, size, recipe.task), words=recipe.words)
    if found.predicts_words:
        classes = options.classes or min(found.classes, recipe.classes)
    elif (classes := options.classes or found.classes) < found.classes:
        raise InputError(f"--classes {classes} is fewer than the {found.classes} of {found.path}.")
    return replace(found, input_shape=shape, classes=classes, words=recipe.words)


def check_sizes_apply(infos: list[ModelInfo], options: Options) -> None:
    """In a sweep, each size goes to the models that have it; one that none has is a mistake."""
    tasks = {info.recipe.task for info in infos if not info.framework}
    taken = {name for info in infos if info.framework for name in info.takes}
    if options.image_size and "images" not in tasks and "image_size" not in taken:
        raise InputError("--image-size needs a model that takes images.")
    if options.seq_len and not tasks - {"images"} and "seq_len" not in taken:
        raise InputError("--seq-len needs a model that takes words.")


def _describe(name: str, options: Options, link: Link | None) -> ModelInfo:
    """Its framework is not known yet, so each interpreter that might have it is tried."""
    order = Describe(
        model=name,
        batch_size=min(options.batch_size, default=None),
        classes=options.classes,
        image_size=options.image_size,
        seq_len=options.seq_len,
        data=None if options.data == SYNTHETIC else options.data,
        source=read_source(name),
    )
    defaults = {k: v for each in FRAMEWORKS for k, v in default_variables(each).items()}
    named = [options.python.get(each, sys.executable) for each in options.framework]
    reasons = []
    for python in dict.fromkeys(named or [*options.python.values(), sys.executable]):
        try:
            with open_session(Program(python, defaults=defaults), options.timeout, link) as session:
                return session.ask(order, ModelInfo)
        except CaseError as error:
            reasons.append(error.reason)
    # A missing import is the least telling: it may only be the wrong interpreter's.
    raise InputError(min(reasons, key=lambda reason: "ModuleNotFoundError" in reason).rstrip())


def _check_reach(info: ModelInfo, wanted: Mapping[str, object], through: str | None = None) -> None:
    for option, given in wanted.items():
        if given and option not in info.takes:
            raise InputError(
                f"--{option.replace('_', '-')} cannot reach {info.recipe.name}: "
                f"give it a parameter '{through or option}'."
            )


def _check_native(info: ModelInfo, options: Options) -> None:
    name = info.recipe.name
    sizes = {*options.batch_size, *options.global_batch_size} - {info.recipe.cpu_batch_size}
    wanted = {
        "batch_size": sizes,
        "classes": options.classes,
        "image_size": options.image_size,
        "seq_len": options.seq_len,
        "data": options.data != SYNTHETIC,
    }
    _check_reach(info, wanted)
    if options.epochs or options.target_accuracy or options.shuffle_buffer is not None:
        raise InputError(f"{name} brings its own data, so it has no epochs to set. Use --steps.")
    if info.has_optimizer and (options.optimizer or options.lr):
        raise InputError(f"{name} brings its own optimizer, so --optimizer and --lr cannot apply.")
