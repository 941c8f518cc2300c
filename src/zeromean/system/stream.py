"""A remote file that reads and seeks as a local one does, by requests for ranges."""

import io
from collections.abc import Callable
from typing import Any

MIN_BLOCK, MAX_BLOCK = 256 << 10, 16 << 20


class Stream(io.RawIOBase):
    """Adaptive read-ahead: it fetches little after a seek, and doubles that while the reads are sequential.

    fsspec's own files read a fixed 5 to 50 MB ahead, or on threads that a build cannot stop.
    """

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.size, self._fetch, self._position = size, fetch, 0
        self._start, self._block = 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("a seek before the start")  # zipfile expects this of a short file
        self._position = position
        return position

    def readall(self) -> bytes:
        return self.read(max(self.size - self._position, 0)) + super().readall()

    def readinto(self, buffer: Any) -> int:
        position, block_end = self._position, self._start + len(self._block)
        if position >= self.size:
            return 0
        if not self._start <= position < block_end:
            is_sequential = 0 <= position - block_end < len(self._block)
            ahead = min(2 * len(self._block), MAX_BLOCK) if is_sequential else 0
            wanted = len(buffer) + io.DEFAULT_BUFFER_SIZE  # a BufferedReader asks for the tail of a long read apart
            stop = min(position + max(wanted, ahead, MIN_BLOCK), self.size)
            self._start, self._block = position, memoryview(self._fetch(position, stop))
        data = self._block[position - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
