"""Sequential file access that bypasses the page cache.

Envelopes are large, short-lived and synced at once, and the kernel spends more on finding and zeroing pages
for them than an RSU does on its arithmetic. Where direct I/O is not offered, the same code goes through
the cache.
"""

import fcntl
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wayside.files import atomic_file

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_ALIGNMENT = 4096
_READ_BYTES, _WRITE_BYTES = 2**20, 2 * 2**20


class Writer:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._buffer, self._filled = descriptor, _aligned(_WRITE_BYTES), 0
        _set_direct(descriptor, True)

    def write(self, content: bytes | memoryview) -> int:
        rest = memoryview(content)
        while rest:
            count = min(len(rest), len(self._buffer) - self._filled)
            self._buffer[self._filled : self._filled + count] = rest[:count]
            self._filled, rest = self._filled + count, rest[count:]
            if self._filled == len(self._buffer):
                self._write_out(self._buffer)
                self._filled = 0
        return len(content)

    def finish(self) -> None:
        """Direct I/O takes whole blocks only, so the last few bytes go through the cache."""
        whole = self._filled - self._filled % _ALIGNMENT
        self._write_out(self._buffer[:whole])
        _set_direct(self._descriptor, False)
        self._write_out(self._buffer[whole : self._filled])

    def _write_out(self, view: memoryview) -> None:
        while view:
            view = view[os.write(self._descriptor, view) :]


@contextmanager
def atomic_writer(path: Path) -> Iterator[Writer]:
    with atomic_file(path) as file:
        yield (writer := Writer(file.fileno()))
        writer.finish()


class Reader(io.RawIOBase):
    """A read is short only at the end of the file."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._buffer = descriptor, _aligned(_READ_BYTES)
        self._unread, self._left = self._buffer[:0], os.fstat(descriptor).st_size
        _set_direct(descriptor, True)

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        out, done = memoryview(buffer), 0
        while done < len(out) and (self._unread or self._refill()):
            count = min(len(self._unread), len(out) - done)
            out[done : done + count] = self._unread[:count]
            self._unread, done = self._unread[count:], done + count
        return done

    def _refill(self) -> int:
        # After the last, partial block the position is unaligned, and a direct read there may be refused.
        count = os.readv(self._descriptor, [self._buffer]) if self._left > 0 else 0
        self._unread, self._left = self._buffer[:count], self._left - count
        return count


@contextmanager
def reader(path: Path) -> Iterator[Reader]:
    with path.open("rb", buffering=0) as file:
        yield Reader(file.fileno())


def _aligned(size: int) -> memoryview:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory.data[start : start + size]


def _set_direct(descriptor: int, direct: bool) -> None:
    flag, flags = getattr(os, "O_DIRECT", 0), fcntl.fcntl(descriptor, fcntl.F_GETFL)
    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | flag if direct else flags & ~flag)
