"""Runs scripts under a framework's hooks, and records all that the hooks tell their listener.

    python recorded.py FRAMEWORK SCRIPT WAY...
    python recorded.py FRAMEWORK SCRIPT WAY=STEP_FUNCTION...

Each way runs in a fork, so that the framework is imported only once, and leaves WAY.json.
"""

import contextlib
import dataclasses
import functools
import json
import runpy
import sys
import time
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path


class Recorder:
    now = staticmethod(time.perf_counter)

    def __init__(self):
        self.is_aside = False
        self.updates, self.asides, self.reasons, self.counter = [], [], set(), None

    def guarded(self, function, *arguments):
        return function(*arguments)

    def on_training(self, start=None):
        pass

    def on_update(self, counter, steps=1):
        counter.wait()
        counted, self.counter = counter.count(), counter
        self.updates.append([steps, counted.samples])
        self.asides += [[each.kind, len(self.updates) - 1] for each in counted.interludes]
        self.reasons |= {counted.reason} - {None}
        self.tokens, self.compilations = counted.tokens, counted.compilations
        self.training = counter.describe()

    @contextlib.contextmanager
    def aside(self, counter, kind):
        if self.is_aside:
            yield
            return
        counter.wait()
        self.asides.append([kind, len(self.updates)])
        self.is_aside = True
        counter.mute(True)
        try:
            yield
        finally:
            self.is_aside = False
            counter.mute(False)

    def set_aside(self, counter, owner, name, kind):
        if plain := getattr(owner, name, None):

            @functools.wraps(plain)
            def apart(*arguments, **keywords):
                with self.aside(counter, kind):
                    return plain(*arguments, **keywords)

            setattr(owner, name, apart)

    def when_imported(self, module, then):
        if module in sys.modules:
            then(sys.modules[module])

    def report(self):
        if self.counter:
            self.counter.check()
        return {
            "updates": self.updates,
            "asides": self.asides,
            "reasons": sorted(self.reasons),
            "training": self.counter and dataclasses.asdict(self.training),
            "tokens": self.counter and self.tokens,
            "compilations": self.counter and self.compilations,
        }


def record(framework, script, way, name):
    recorder = Recorder()
    if name:
        import_module("trainmark.hooks.step_function").install(recorder, name)
    else:
        import_module(f"trainmark.backends.{framework}.hooks").install(recorder)
    sys.argv = [script, way]
    runpy.run_path(script, run_name="__main__")
    Path(f"{way}.json").write_text(json.dumps(recorder.report()))


def main(framework, script, *ways):
    import_module(framework)
    for way, _, name in (each.partition("=") for each in ways):
        process = get_context("fork").Process(target=record, args=(framework, script, way, name))
        process.start()
        process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
