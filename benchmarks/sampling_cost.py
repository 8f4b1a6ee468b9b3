"""What the sensors cost, measured directly: the sampler's CPU time over the timed seconds."""

import sys
import tempfile

import trainmark

TARGET = 0.01


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        (result,) = trainmark.run("resnet20", framework="torch", repeats=5, results=folder)
    hosts = [host for record in result.records for host in record.sensors]
    # As if all of it were taken from one thread that every step waits for.
    share = sum(host.sampler_cpu_seconds for host in hosts) / sum(host.seconds for host in hosts)
    gpus = len(hosts[0].gpus)
    print(f"sampling, with {gpus} GPUs: {share:.2%} of one core, target under {TARGET:.0%}")
    return 0 if share < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
