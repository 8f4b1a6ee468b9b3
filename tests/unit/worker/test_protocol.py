"""The messages between a controller and its workers."""

from hypothesis import given
from hypothesis import strategies as st

from support.records import CASE
from trainmark.data.dataset import synthetic_dataset
from trainmark.options.declarations import Options
from trainmark.planning.subjects import find_subject
from trainmark.schema import wire
from trainmark.worker import protocol


@given(st.text(), st.lists(st.integers(), max_size=3).map(tuple))
def test_messages_survive_the_wire(text, numbers):
    case = type(CASE)(**vars(CASE) | {"data": text, "device_ids": numbers or None})
    command = protocol.Build(
        case, find_subject("gpt2", Options()).recipe, synthetic_dataset(numbers, 10, 5)
    )
    line = wire.to_line(wire.pack(command))
    assert line.count(b"\n") == 1
    assert wire.unpack(wire.from_line(line), protocol.Command) == command
