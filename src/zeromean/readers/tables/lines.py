"""What CSV and JSON Lines pieces share: segments of text, and the way back from a line to its file."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from zeromean.core.errors import ZeromeanError, listed
from zeromean.readers.tables.foreign import not_utf8
from zeromean.readers.tables.piece import TablePiece
from zeromean.readers.tables.segments import Segment
from zeromean.readers.tables.textfile import ROW_LIMIT


class Text:
    """The segments' bytes, joined."""

    def __init__(self, segments: tuple[Segment, ...], folder: str) -> None:
        parts = [segment.read() for segment in segments]
        self.data, self._segments, self._folder = b"".join(parts), segments, folder
        #: The offset and the line, from 0, at which each segment starts in `data`.
        self.starts = [0, *accumulate(map(len, parts[:-1]))]
        self.firsts = [0, *accumulate(part.count(b"\n") for part in parts[:-1])]

    def place(self, line: int) -> tuple[str, int]:
        """The name of the file, and the line in it, for a line of `data` from 0."""
        index = bisect_right(self.firsts, line) - 1
        segment = self._segments[index]
        return segment.file.name, int(segment.lines + line - self.firsts[index] + 1)

    def error(self, offset: int, fact: str, remedy: str) -> ZeromeanError:
        name, line = self.place(self.data.count(b"\n", 0, offset))
        return ZeromeanError(fact, remedy, place=f"{self._folder}{name}:{line}")

    def check_whole(self) -> None:
        if self._segments[-1].overlong:
            last = self.data.rfind(b"\n", 0, -1) + 1
            raise self.error(last, f"is longer than {ROW_LIMIT >> 20} MB.", "Check that the file is a table.")

    def check_utf8(self) -> None:
        try:
            self.data.decode()
        except UnicodeDecodeError as error:
            raise self.error(error.start, *not_utf8(error)) from None


@dataclass(frozen=True)
class TextPiece(TablePiece):
    segments: tuple[Segment, ...]

    def __str__(self) -> str:
        return listed((f"{self.folder}{part.file.name}:{part.lines + 1}" for part in self.segments), 64)

    def file(self) -> str:
        return self.segments[0].file.name

    def content(self) -> object:
        return [(segment.file.name, *segment[1:]) for segment in self.segments]
