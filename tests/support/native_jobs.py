"""Many native models through a worker's own code in one process, which spares a start for each."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

from support.setups import PLAIN
from trainmark.backends import catalog
from trainmark.schema.case import Case
from trainmark.worker.native_job import NativeJob, describe
from trainmark.worker.protocol import Build, Describe
from trainmark.worker.timing import Stopwatch


def measure_all(file, framework, names, **case):
    """By name: what came of one step, one of warm-up and three timed ones."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_all, str(file), framework, list(names), case).result()


def _measure_all(file, framework, names, case):
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # TensorFlow takes its settings only before its first operation.
    catalog.load_runtime(framework, True).configure(PLAIN, Stopwatch())
    return {name: _measure(f"{file}:{name}", case) for name in names}


def _measure(model, options):
    info = describe(Describe(model, None, None, None, None, None), model)
    size, framework = info.recipe.cpu_batch_size, info.framework
    case = Case(
        model=model,
        framework=framework,
        batch_size=size,
        global_batch_size=size,
        threads=1,
        optimizer="sgd",
        lr=0.01,
        compile="on" if catalog.FRAMEWORKS[framework].always_compiles else "off",
        **options,
    )
    job = NativeJob(catalog.load_runtime(framework, True), Build(case, info.recipe, None), None)
    built = job.built()
    job.train(1)
    job.train(1)
    job.end_warmup()
    window = job.train(3).window
    finished = job.finish()
    job.close()
    return SimpleNamespace(
        batch_size=size,
        prefetched=built.prefetched,
        window=window,
        flops=window.flops or sum(finished.flops) or finished.flops_reason,
        shapes=finished.batch_shapes,
        warnings=finished.warnings,
    )
