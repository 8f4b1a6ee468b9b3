"""Reads pickled dictionaries of integer arrays without importing or calling what they name."""

import pickle
from typing import IO, Any

import numpy as np
import numpy.typing as npt

_INTEGER_CODES = {f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)}


class ForbiddenError(pickle.UnpicklingError):
    """The pickle names something that plain data has no use for."""


class _Dtype:
    def __init__(self, code: str | bytes, *_flags: object) -> None:
        self.code = _text(code)
        self.byte_order = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = _text(state[1])

    def resolve(self) -> np.dtype[Any]:
        if self.code not in _INTEGER_CODES or self.byte_order not in ("<", ">", "|", "="):
            raise ValueError(f"expected an array of integers, not of {self.code!r}")
        return np.dtype(self.byte_order + self.code)


class _Array:
    values: npt.NDArray[Any]

    def __init__(self, *_placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, shape, dtype, fortran, content = state
        self.values = _from_buffer(content, dtype, shape, "F" if fortran else "C")


def _from_buffer(content: bytes, dtype: _Dtype, shape: Any, order: Any) -> npt.NDArray[Any]:
    return np.frombuffer(content, dtype.resolve()).reshape(shape, order=order)


def _scalar(dtype: _Dtype, content: bytes) -> int:
    return int(np.frombuffer(content, dtype.resolve())[0])


def _latin1(text: str, _encoding: str) -> bytes:
    return text.encode("latin1")


def _text(value: str | bytes) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else value


_STAND_INS: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _latin1,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if stand_in is None:
            raise ForbiddenError(f"{module}.{name}")
        return stand_in


def load_dictionary(file: IO[bytes]) -> dict[str, Any]:
    content = _Unpickler(file, encoding="bytes").load()
    if not isinstance(content, dict):
        raise ValueError(f"expected a dictionary, not a {type(content).__name__}")
    return {
        _text(key): value.values if isinstance(value, _Array) else value
        for key, value in content.items()
    }
