"""What can be seen of a framework inside a user's script, whoever counts the steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from trainmark.backends.hooks import Listener, Training

# In the order in which they are likeliest to be the one that trains: a JAX script often loads its
# data with PyTorch or TensorFlow, and seldom the other way round.
VIEWED = ("jax", "paddle", "torch", "tensorflow")


class View(ABC):
    name: str
    # The packages that its arrays' types come from.
    packages: tuple[str, ...]
    # As "module:attribute". These take a function, and return a compiled one.
    compilers: tuple[str, ...]
    checkpoint_writers: tuple[str, ...]

    @abstractmethod
    def has_started(self) -> bool:
        """False while it is only imported. Any other question could then start its devices."""

    @abstractmethod
    def is_tracing(self) -> bool:
        """Whether the caller is being run to be compiled, and not for its result."""

    @abstractmethod
    def wait(self, result: object) -> None:
        """For the work that led to `result`, at least."""

    @abstractmethod
    def describe(self) -> Training: ...

    def compilations(self) -> int:
        """A figure that changes whenever anything is traced or compiled."""
        return 0

    def stages(self, compiled: Any, counted: Callable[[Any], Any]) -> dict[str, object]:
        """Stand-ins for those methods of a compiled function that give another form of it."""
        return {}

    def peak_gpu_bytes(self) -> int | None:
        return None

    def reset_peak_gpu_bytes(self) -> None:  # noqa: B027
        pass


def view_of(framework: str) -> View:
    """Only once the script has imported it."""
    view: View = import_module(f"trainmark.backends.{framework}.view").VIEW
    return view


def when_defined(listener: Listener, path: str, then: Callable[[Any, str], None]) -> None:
    """Gives the owner and the name of "module:attribute", if the script imports one that has it."""
    module, _, attribute = path.partition(":")
    *owners, name = attribute.split(".")

    def find(owner: ModuleType | None) -> None:
        for each in owners:
            owner = getattr(owner, each, None)
        if hasattr(owner, name):
            then(owner, name)

    listener.when_imported(module, find)


def leaves(nest: object) -> Iterator[Any]:
    if isinstance(nest, list | tuple | Mapping):
        for each in nest.values() if isinstance(nest, Mapping) else nest:
            yield from leaves(each)
    elif nest is not None:
        yield nest
