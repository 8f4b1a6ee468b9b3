"""A user's own model: calling their function, and making sense of what it returns."""

import functools
import importlib
import importlib.util
import inspect
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from types import ModuleType
from typing import Any

from trainmark.errors import InputError, unknown_name
from trainmark.models import layers
from trainmark.models.layers import Layer, Shape
from trainmark.models.model import Recipe
from trainmark.models.optimizers import OPTIMIZERS
from trainmark.models.own_arguments import typed_arguments
from trainmark.models.sending.names import is_sent
from trainmark.models.shapes import ShapeError, output_shape
from trainmark.schema.case import Assignments, Task
from trainmark.schema.subject import is_own as is_own

# What the function is given, if it has a parameter of that name.
OFFERED = ("batch_size", "input_shape", "classes", "image_size", "seq_len", "data", "rank", "ranks")
DEFAULT_BATCH_SIZE = 32
_DEFAULT_OPTIMIZER = "momentum"
_imported: dict[str, ModuleType] = {}

# An amount in each batch: a number, or a function of the batch.
PerBatch = float | Callable[[Any], Any] | None


@dataclass(frozen=True, kw_only=True)
class Native:
    """One framework's own objects. docs/own-models.md gives each field's form."""

    model: Any
    batch: Any = None
    loader: Iterable[Any] | None = None
    loss: Callable[..., Any] | None = None
    optimizer: Any = None
    step: Callable[..., Any] | None = None
    samples: PerBatch = None
    tokens: PerBatch = None
    flops: PerBatch = None

    def run(self, batch: Any) -> Any:
        """Its loss, or its step, as the user would call it."""
        if self.loss:
            return self.loss(self.model, batch)
        assert self.step
        return self.step(self.model, self.optimizer, batch)


@dataclass(frozen=True, kw_only=True)
class OwnTree:
    """A layer tree, with what cannot be read from it."""

    model: Layer
    input_shape: Shape | None = None
    optimizer: str = _DEFAULT_OPTIMIZER
    lr: float | None = None


def is_file_model(name: str) -> bool:
    return is_own(name) and _is_file(name.rpartition(":")[0])


def read_source(name: str) -> str | None:
    """An own model's file, a character for each byte. None for a module, or what cannot be read."""
    location = name.rpartition(":")[0]
    try:
        return (
            Path(location).expanduser().read_bytes().decode("latin-1")
            if _is_file(location)
            else None
        )
    except (OSError, RuntimeError):
        return None


def located(name: str, source: str | None, scratch: Callable[[], Path]) -> str:
    """The name itself where this host has that very file, and else the name of a copy."""
    if source is None or read_source(name) == source:
        return name
    location, _, function = name.rpartition(":")
    copy = Path(tempfile.mkdtemp(dir=scratch()), Path(location).name)
    copy.write_bytes(source.encode("latin-1"))
    return f"{copy}:{function}"


class OwnFunction:
    def __init__(self, name: str, given: Assignments | None = None) -> None:
        self.name = name
        found, content = _sent_function(name) if is_sent(name) else _named_function(name)
        # An edited file is different work.
        self._version = zlib.crc32(content)
        arguments = typed_arguments(name, found, given or {})
        self._function = functools.partial(found, **arguments)
        # What a caller has bound with `partial` is a default, which an option may replace.
        self._fixed = arguments if is_sent(name) else self._function.keywords
        self.parameters = inspect.signature(self._function).parameters

    def default(self, parameter: str) -> Any:
        found = self.parameters.get(parameter)
        return None if found is None or found.default is found.empty else found.default

    def call(self, offered: Mapping[str, Any]) -> Native | OwnTree:
        arguments = {k: v for k, v in offered.items() if k in self.parameters and v is not None}
        if self.default("rank") and "ranks" not in self.parameters:
            arguments.pop("rank", None)  # It is a matrix's, as in LoRA.
        arguments |= self._fixed
        try:
            inspect.signature(self._function).bind(**arguments)
        except TypeError as error:
            raise InputError(
                f"{self.name} cannot be called: {error}. Give the parameter a default. "
                f"trainmark can fill in {', '.join(OFFERED)}."
            ) from None
        return self._interpret(self._function(**arguments))

    def recipe(self, found: Native | OwnTree, batch_size: int) -> Recipe:
        task: Task = "images"
        shape: Shape = ()
        optimizer, lr, classes, vocabulary = _DEFAULT_OPTIMIZER, None, 0, None
        if isinstance(found, OwnTree):
            shape = tuple(found.input_shape or self.default("input_shape") or ())
            task, classes, vocabulary = self._read_tree(found.model, shape)
            optimizer, lr = found.optimizer, found.lr
            if optimizer not in OPTIMIZERS:
                raise unknown_name(f"optimizer in {self.name}:", optimizer, OPTIMIZERS)
        return Recipe(
            name=self.name,
            summary="The user's own",
            kind="native" if isinstance(found, Native) else "layers",
            task=task,
            input_shape=shape,
            classes=classes,
            vocabulary=vocabulary,
            epoch_size=50_000,
            optimizer=optimizer,
            lr=lr or OPTIMIZERS[optimizer].lr,
            cpu_batch_size=batch_size,
            gpu_batch_size=batch_size,
            version=self._version,
        )

    def _read_tree(self, tree: Layer, shape: Shape) -> tuple[Task, int, int | None]:
        if not shape:
            raise InputError(
                f"{self.name} must say what its layers take: give it a parameter with a default, "
                "such as input_shape=(28, 28, 1)."
            )
        try:
            *positions, classes = output_shape(tree, shape)
        except ShapeError as error:
            raise InputError(f"{self.name}: {error}.") from None
        tables = [each for each, _ in layers.walk(tree) if isinstance(each, layers.Embedding)]
        if len(shape) == 3 and not positions:
            return "images", classes, None
        if len(shape) == 1 and tables and not positions:
            return "sentiment", classes, tables[0].words
        if len(shape) == 1 and tables and tables[0].words == classes:
            return "next-word", classes, None
        raise InputError(
            f"{self.name} turns {shape} into {(*positions, classes)}. Layers must classify an "
            "image (height, width, channels) or a row of words (length,), or score each next word."
        )

    def _interpret(self, returned: Any) -> Native | OwnTree:
        if isinstance(returned, Layer):
            returned = {"model": returned}
        if not isinstance(returned, Mapping) or "model" not in returned:
            raise InputError(
                f"{self.name} returned a {type(returned).__name__}. Return trainmark layers, or a "
                'dictionary such as {"model": model, "batch": batch, "loss": loss}.'
            )
        kind = OwnTree if isinstance(returned["model"], Layer) else Native
        known = [field.name for field in fields(kind)]
        for key in returned:
            if key not in known:
                raise unknown_name(f"key from {self.name}:", key, known)
        found = kind(**returned)
        if isinstance(found, Native):
            for first, second in (("batch", "loader"), ("loss", "step")):
                if (returned.get(first) is None) == (returned.get(second) is None):
                    raise InputError(f"{self.name} must return one of '{first}' and '{second}'.")
            if found.step and found.optimizer is None:
                raise InputError(f"{self.name} returns a 'step', so it needs an 'optimizer' too.")
        else:
            for layer, path in layers.walk(found.model):
                if not isinstance(layer, Layer):
                    raise InputError(f"{self.name}: {path} is {layer!r}, not a trainmark layer.")
        return found


def module_of(name: str) -> ModuleType | None:
    """None until the model has been imported."""
    return _imported.get(name.rpartition(":")[0])


def _named_function(name: str) -> tuple[Callable[..., Any], bytes]:
    """With the content of its file."""
    location, _, function = name.rpartition(":")
    module = _imported[location] = _import(location)
    if not callable(getattr(module, function, None)):
        defined = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        if not defined:
            raise InputError(f"{location} defines no function.")
        raise unknown_name(f"function in {location}:", function, defined)
    file = Path(module.__file__ or location)
    # One in an archive has no file.
    return getattr(module, function), file.read_bytes() if file.is_file() else b""


def _sent_function(name: str) -> tuple[Callable[..., Any], bytes]:
    # It needs NumPy, which the commands that only read results do without.
    from trainmark.models.sending import loading

    return loading.load(name), loading.header_of(name).fingerprint.encode()


def _is_file(location: str) -> bool:
    return location.endswith(".py") or "/" in location


def _import(location: str) -> ModuleType:
    """As `python file.py` or `python -m module` would find it, and its neighbours."""
    if not _is_file(location):
        sys.path.insert(0, str(Path.cwd()))
        if not importlib.util.find_spec(location.partition(".")[0]):
            raise InputError(f"there is no module {location} for {sys.executable}.")
        return importlib.import_module(location)
    path = Path(location).expanduser().absolute()
    # Its own name lets its classes be pickled, unless that name is taken.
    name = f"own_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or not spec or not spec.loader:
        raise InputError(f"there is no Python file {location}.")
    sys.path.insert(0, str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
