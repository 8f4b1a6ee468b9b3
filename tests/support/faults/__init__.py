"""Faults to plant in a worker. Each is a function that the worker calls before it starts.

A fault reads every name that it replaces, so that a rename fails the test that uses it.
"""

import functools
import importlib
import runpy
import sys
import traceback
from pathlib import Path

_SCRIPT = """#!{python}
import os, sys
sys.path[:0] = [{tests!r}, os.path.dirname(os.path.dirname(sys.argv[2]))]
from support.faults import boot_with
boot_with({module!r}, {name!r}, {arguments!r})
"""
_UNPLANTED = "unplanted-fault.txt"


def faulty_python(fault, *arguments):
    """An interpreter for `--python` whose workers first call `fault` with these literals."""
    path = Path(f"python-{len(list(Path().glob('python-*')))}").absolute()
    path.write_text(
        _SCRIPT.format(
            python=sys.executable,
            tests=str(Path(__file__).parents[2]),
            module=fault.__module__,
            name=fault.__name__,
            arguments=arguments,
        )
    )
    path.chmod(0o755)
    return str(path)


def boot_with(module, name, arguments):
    """In the worker, whose arguments are `-u boot.py ROLE SOCKET`."""
    try:
        getattr(importlib.import_module(module), name)(*arguments)
    except Exception:
        Path(sys.argv[0]).with_name(_UNPLANTED).write_text(traceback.format_exc())
        raise
    sys.argv = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")


def check_planted(folder):
    """A worker that its fault broke by accident could pass for the failure that a test expects."""
    report = folder / _UNPLANTED
    assert not report.exists(), f"a fault could not be planted:\n{report.read_text()}"


def instead_of(original):
    """Replaces a function or method where it is defined. The replacement is given it first."""
    *classes, name = original.__qualname__.split(".")
    owner = functools.reduce(getattr, classes, sys.modules[original.__module__])

    def replace(replacement):
        @functools.wraps(original)
        def call(*arguments, **keywords):
            return replacement(original, *arguments, **keywords)

        setattr(owner, name, call)

    return replace
