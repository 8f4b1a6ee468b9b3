"""The memory of PyTorch's tensors, without importing PyTorch.

Its own pickle of a storage holds an address, is copied once for each view, and takes twice its size
to load, which would count as the model's peak memory.
"""

import ctypes
import os
from typing import Any


def is_typed(value: object) -> bool:
    return type(value).__name__ == "TypedStorage"


def is_untyped(value: object) -> bool:
    return type(value).__name__ == "UntypedStorage"


def memory_of(storage: Any) -> Any:
    """Not a copy, so it lasts only as long as the storage."""
    address = storage.data_ptr()
    return (ctypes.c_char * storage.nbytes()).from_address(address) if address else bytearray()


def typed(kind: Any, storage: Any, dtype: Any) -> Any:
    return kind(wrap_storage=storage, dtype=dtype, _internal=True)


def read(kind: Any, start: int, size: int, *, descriptor: int, offset: int) -> Any:
    """The unpickler binds the parcel's file, and the offset of the first storage in it."""
    storage = kind(size)
    os.preadv(descriptor, [memory_of(storage)], offset + start)
    return storage
