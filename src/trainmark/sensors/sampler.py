"""A host's sampler: a process of its own, so that no sensor can slow a worker or hang an agent."""

import select
import socket

from trainmark.schema import wire
from trainmark.schema.readings import HostReading
from trainmark.sensors.host_watch import PERIOD_SECONDS, HostWatch, Summarise, Watch, Watching

Order = Watch | Summarise
Answer = Watching | HostReading


def main(descriptor: int) -> None:
    channel = socket.socket(fileno=descriptor)
    watch = None
    for line in channel.makefile("rb"):
        order = wire.unpack(wire.from_line(line), Order)
        if isinstance(order, Watch):
            watch = HostWatch(order)
            watch.sample()
            channel.sendall(wire.to_line(wire.pack(Watching())))
            while not select.select([channel], [], [], PERIOD_SECONDS)[0]:
                watch.sample()
        elif watch:
            reading = watch.summarise(list(zip(order.starts, order.ends, strict=True)))
            channel.sendall(wire.to_line(wire.pack(reading)))
