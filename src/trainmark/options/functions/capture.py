"""In the caller's process: a function and all that it refers to, as they are now."""

import functools
import importlib.util
import inspect
import io
import platform
import site
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from typing import Any
from zipimport import zipimporter

from trainmark.errors import InputError
from trainmark.models.sending.edits import StaleError
from trainmark.models.sending.fingerprint import Fingerprint, UnsendableError
from trainmark.models.sending.names import PREFIX, name_of
from trainmark.models.sending.own_modules import members_of
from trainmark.models.sending.parcel import Header, Parcel, SentFunction
from trainmark.models.sending.references import attributes, is_users
from trainmark.models.sending.storages import memory_of
from trainmark.options.functions import pickling

MOST_BYTES = 256 * 2**20
_PLAIN_LOADERS = (SourceFileLoader, SourcelessFileLoader, ExtensionFileLoader, zipimporter)
_LONGEST_TRAIL = 8


def capture(function: Callable[..., Any]) -> SentFunction:
    name = name_of(function)
    try:
        with warnings.catch_warnings():
            # Libraries warn of deprecated attributes that only this walk reads.
            warnings.simplefilter("ignore")
            return SentFunction.named(PREFIX + name, *_pack(function))
    except UnsendableError as error:
        problem = f"{_culprit(error.trail)} {error.why}. {error.way_out}"
    except StaleError as error:
        problem = str(error)
    except RecursionError:
        problem = "what it refers to is nested too deeply. Make that inside the function"
    except Exception as error:
        problem = (
            f"pickling it raised {type(error).__name__}: {error!s:.300}. "
            "Put it in a file, and give FILE.py:FUNCTION"
        )
    raise InputError(f"{name} cannot be sent to a worker: {problem}.")


def _pack(function: Callable[..., Any]) -> tuple[Parcel, str]:
    is_imported = functools.cache(_is_imported)
    new = functools.partial(Fingerprint, pickling.REDUCERS, is_imported)
    walk = new(MOST_BYTES)
    digest = walk.of(function)
    members = members_of(walk, is_imported, new)
    fingerprint = new(MOST_BYTES).of((digest, *((each.label, each.digest) for each in members)))
    pickles = io.BytesIO()
    pickler = pickling.Pickler(pickles, is_imported)
    with pickling.by_value([name for name in list(sys.modules) if not is_imported(name)]):
        pickler.dump((function, members))
        pickler.dump(list(pickler.definitions))
    script = getattr(sys.modules["__main__"], "__file__", None)
    script = Path(script).absolute() if script and is_users("__main__") else None
    script = script if script and script.is_file() else None
    before, after = _added_to_path()
    header = Header(
        python=platform.python_version(),
        magic=importlib.util.MAGIC_NUMBER.hex(),
        fingerprint=fingerprint,
        script=str(script) if script else None,
        folder=str(script.parent if script else Path.cwd()),
        path_before=before,
        path_after=after,
        sources=pickler.sources,
        cloudpickle=pickling.cloudpickle_source(),
        storage_bytes=pickler.storage_bytes,
    )
    return Parcel.of(header, *map(memory_of, pickler.storages), pickles.getbuffer()), fingerprint


def _is_imported(name: str) -> bool:
    """Whether a worker that imports this name gets the same code, and does not make this call."""
    if name in ("__main__", "__mp_main__") or name not in sys.modules:
        return False
    if not is_users(name):
        module = sys.modules[name]
        # One that `types.ModuleType` made has no spec, but a library's may come with its package.
        return (
            "." in name or not inspect.ismodule(module) or bool(attributes(module).get("__spec__"))
        )
    known = attributes(sys.modules[name])
    frames = (frame for frame, _ in traceback.walk_stack(None))
    if any(frame.f_globals is known and frame.f_code.co_name == "<module>" for frame in frames):
        return False
    parent = name.rpartition(".")[0]
    if parent and not _is_imported(parent):
        return False
    path = getattr(sys.modules[parent], "__path__", []) if parent else None
    finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
    spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
    if not (spec and spec.origin == known.get("__file__")):
        return False
    # pytest, for one, rewrites the code that it loads.
    return not spec.origin or type(known.get("__loader__")) in _PLAIN_LOADERS


def _added_to_path() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A worker has its own libraries, which may be those of another environment."""
    library = Path(sysconfig.get_path("stdlib"))
    own = {*map(Path, (*site.getsitepackages(), site.getusersitepackages()))}
    entries = [Path(entry).absolute() for entry in sys.path if isinstance(entry, str)]
    split = entries.index(library) if library in entries else len(entries)
    before, after = (
        tuple(str(e) for e in part if e.exists() and e not in own and not e.is_relative_to(library))
        for part in (entries[:split], entries[split:])
    )
    return before, after


def _culprit(trail: list[str]) -> str:
    """Such as: it refers to `helper`, which refers to `state['lock']`, which."""
    if len(trail) > _LONGEST_TRAIL:
        trail = [*trail[: _LONGEST_TRAIL - 2], "...", *trail[-2:]]
    if not trail:
        return "it"
    steps = "".join(step if step[0] != " " else f"\0{step[1:]}" for step in trail)
    names = [f"`{name.lstrip('.')}`" for name in steps.split("\0") if name]
    return f"it refers to {', which refers to '.join(names)}, which"
