"""What the sensors cost, measured directly: the sampler's CPU time over the timed seconds."""

import tempfile
from functools import partial

from runner.rows import Form, Row
from targets import Figure, Target, arithmetic_mean

import trainmark

PERCENT_OF_A_CORE, REPEATS = Target(most=1), 5


def rows(form: Form) -> list[Row]:
    repeats = form.count(REPEATS, REPEATS)
    return [Row("sampling", f"{repeats} repeats of `resnet20`", partial(sampling_cost, repeats))]


def sampling_cost(repeats: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        (result,) = trainmark.run("resnet20", framework="torch", repeats=repeats, results=folder)
    if result.status != "ok":
        raise RuntimeError(f"the run is {result.status}: {result.reason}")
    hosts = [host for record in result.records for host in record.sensors]
    # As if all of it were taken from one thread that every step waits for.
    shares = [100 * host.sampler_cpu_seconds / host.seconds for host in hosts]
    name = f"the sampler's share of one core, with {len(hosts[0].gpus)} GPUs"
    return [arithmetic_mean(name, "%", shares, PERCENT_OF_A_CORE)]
