"""Prepares a Python process of a user's command, before any of its own code runs."""

import importlib
import io
import os
import sys
from types import ModuleType

from trainmark import revision_imports
from trainmark.hooks.imports import ImportWatcher
from trainmark.hooks.listener import ScriptListener
from trainmark.launch.hook_settings import HOOKS_VARIABLE, read_settings

# The module of hooks for each package that trains.
_HOOKS = {name: f"trainmark.backends.{name}.hooks" for name in ("torch", "keras", "paddle")}


def install() -> None:
    revision_imports.install()
    settings = read_settings(os.environ[HOOKS_VARIABLE])
    # As on a terminal. The script will be ended without warning, and its last lines are wanted.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    listener = ScriptListener(settings, ImportWatcher())
    if settings.step_function:
        step_function = importlib.import_module("trainmark.hooks.step_function")
        listener.guarded(step_function.install, listener, settings.step_function)
        return

    def install_hooks(package: ModuleType) -> None:
        importlib.import_module(_HOOKS[package.__name__]).install(listener)

    for name in _HOOKS:
        listener.when_imported(name, install_hooks)
