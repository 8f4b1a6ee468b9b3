"""TFRecord's checksum. The standard library has none, and a worker may have only NumPy.

A CRC is linear, so each byte's share of it can be looked up at once, by value and position.
"""

import functools

import numpy as np

from trainmark.data.feeds import Array

_POLYNOMIAL = 0x82F63B78
_BLOCK = 256
_ALL_ONES = 0xFFFFFFFF
_OFFSETS = np.arange(_BLOCK, dtype=np.uint16) * 256


def masked_crc(content: bytes | memoryview) -> int:
    crc = crc32c(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & _ALL_ONES


def crc32c(content: bytes | memoryview) -> int:
    if len(content) < 64:
        crc, table = _ALL_ONES, _byte_table()
        for byte in bytes(content):
            crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
        return crc ^ _ALL_ONES
    values, level = _whole_blocks(np.frombuffer(content, np.uint8)), 0
    # Starting from all ones is the same as inverting the first four bytes.
    values[-len(content) :][:4] ^= 0xFF
    while True:
        shares = _position_table(level).take(values.reshape(-1, _BLOCK) + _OFFSETS)
        remainders = np.bitwise_xor.reduce(shares, axis=1)
        if len(remainders) == 1:
            return int(remainders[0]) ^ _ALL_ONES
        values, level = _whole_blocks(remainders.astype("<u4").view(np.uint8)), level + 1


def _whole_blocks(values: Array) -> Array:
    """Zeros in front change nothing."""
    return np.concatenate([np.zeros(-len(values) % _BLOCK, np.uint8), values])


@functools.cache
def _byte_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(crc >> 1) ^ (_POLYNOMIAL if crc & 1 else 0) for crc in table]
    return table


@functools.cache
def _position_table(level: int) -> Array:
    """By position and value, a byte's share of its block's remainder.

    At level 0 the bytes are the message's. Above it they spell the remainders of the level below.
    """
    rows = np.empty((_BLOCK, 256), np.uint32)
    if level == 0:
        rows[-1] = _byte_table()
        for position in reversed(range(_BLOCK - 1)):
            rows[position] = rows[-1][rows[position + 1] & 0xFF] ^ (rows[position + 1] >> 8)
        return rows.ravel()
    rows[-4:] = np.arange(256, dtype=np.uint32) << (8 * np.arange(4, dtype=np.uint32))[:, None]
    for position in reversed(range(0, _BLOCK - 4, 4)):
        rows[position : position + 4] = _past_block(rows[position + 4 : position + 8], level - 1)
    return rows.ravel()


def _past_block(remainders: Array, level: int) -> Array:
    """What these remainders become when one of that level's blocks, all zero, follows them."""
    first_rows = _position_table(level).reshape(_BLOCK, 256)[:4]
    shares = [first_rows[index][(remainders >> (8 * index)) & 0xFF] for index in range(4)]
    moved: Array = np.bitwise_xor.reduce(shares)
    # The first remainder of a higher block is followed by all but one of its units.
    return _past_block(moved, level - 1) if level else moved
