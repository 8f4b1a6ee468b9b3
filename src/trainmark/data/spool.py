"""The latest samples that were unpacked, in a temporary file that a loader's workers share."""

import fcntl
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from trainmark.data.feeds import Array
from trainmark.errors import InputError

# A place is `lap * _LAP + offset`, so what lies a whole lap behind the end has been overwritten.
_LAP = 2**42
_LOCKS = 64


class ScratchFile:
    """It has no name, so nothing is left behind, even by a process that is killed."""

    def __init__(self) -> None:
        with _naming_the_folder(), tempfile.TemporaryFile() as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)

    def write(self, content: bytes, offset: int) -> None:
        written, view = 0, memoryview(content)
        with _naming_the_folder():
            while written < len(view):
                written += os.pwrite(self.descriptor, view[written:], offset + written)

    def read(self, size: int, offset: int) -> bytes:
        return os.pread(self.descriptor, size, offset)


class Spool:
    """A ring of about `capacity` samples, for threads or for processes that are forked later."""

    def __init__(self, samples: int, capacity: int) -> None:
        self._file, self._capacity = ScratchFile(), capacity
        shared = np.frombuffer(mmap.mmap(-1, 16 * (samples + 1)), np.int64)
        self._places, self._sizes = shared[2:].reshape(2, samples)
        # The end, and how many samples this lap has.
        self._state = shared[:2]
        self._state[0] = 2 * _LAP
        self._thread_locks = [threading.Lock() for _ in range(_LOCKS + 1)]

    def holds(self, samples: Array | int) -> Array:
        return np.asarray(self._state[0] - self._places[samples] <= _LAP)

    def get(self, sample: int) -> bytes | None:
        place = int(self._places[sample])
        content = self._file.read(int(self._sizes[sample]), place % _LAP)
        # Asked afterwards, since a writer moves the end before it overwrites anything.
        return content if self._state[0] - place <= _LAP else None

    def add(self, first: int, contents: Sequence[bytes]) -> None:
        sizes, joined = np.array([len(each) for each in contents]), b"".join(contents)
        with self._locked(_LOCKS, wait=True):
            start, count = self._state.tolist()
            if count >= self._capacity:
                start, count = (start // _LAP + 1) * _LAP, 0
            self._state[:] = start + len(joined), count + len(contents)
            self._file.write(joined, start % _LAP)
            self._sizes[first : first + len(sizes)] = sizes
            self._places[first : first + len(sizes)] = start + sizes.cumsum() - sizes

    @contextmanager
    def claim(self, group: int, wait: bool) -> Iterator[bool]:
        """Whether this worker, and no other, may now unpack that group."""
        with self._locked(group % _LOCKS, wait) as claimed:
            yield claimed

    @contextmanager
    def _locked(self, number: int, wait: bool) -> Iterator[bool]:
        """A file's lock ends with its process, but does not keep that process's threads apart."""
        if not self._thread_locks[number].acquire(wait):
            yield False
            return
        try:
            mode = fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB
            try:
                fcntl.lockf(self._file.descriptor, mode, 1, number)
            except (BlockingIOError, PermissionError):
                yield False
            else:
                yield True
        finally:
            fcntl.lockf(self._file.descriptor, fcntl.LOCK_UN, 1, number)
            self._thread_locks[number].release()


@contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot unpack the data into {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from None
