"""The checksum and the encoding of a TFRecord's examples."""

import contextlib

import numpy as np
from hypothesis import example as for_example
from hypothesis import given
from hypothesis import strategies as st

from trainmark.data.formats.shards import example
from trainmark.data.formats.shards.crc32c import crc32c


def bitwise_crc(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF


@given(st.integers(0, 700))
@for_example(16_384)
@for_example(16_385)
def test_the_checksum_equals_its_definition(size):
    content = np.random.default_rng(size).bytes(size)
    assert crc32c(content) == bitwise_crc(content)
    assert crc32c(b"123456789") == 0xE3069283


@given(
    st.dictionaries(st.text(max_size=9), st.binary(max_size=300) | st.integers(-(2**63), 2**63 - 1))
)
def test_an_example_reads_back(features):
    assert example.decode(example.encode(features)) == features


@given(st.integers(0, 60), st.integers(0, 255))
def test_a_damaged_example_decodes_or_raises_value_error(position, byte):
    record = bytearray(example.encode({"image/encoded": b"x" * 20, "image/class/label": 300}))
    record[position] = byte
    with contextlib.suppress(ValueError):
        assert isinstance(example.decode(bytes(record)), dict)
