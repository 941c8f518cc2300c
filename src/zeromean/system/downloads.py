"""Whole files that a web server sent when it was asked for a range. They are kept, so that each is fetched once."""

import os
import sys
import tempfile
import threading


class Download:
    """A temporary file with no name, which therefore ends with its process. Forked workers share it."""

    def __init__(self, version: str) -> None:
        self.version, self.size = version, 0
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self._seeking = threading.Lock()

    def __del__(self) -> None:
        self.file.close()

    def finish(self) -> None:
        self.file.flush()
        self.size = self.file.tell()

    def read(self, start: int, stop: int) -> bytes:
        if sys.platform != "win32":
            return os.pread(self.file.fileno(), stop - start, start)  # processes would share a position
        with self._seeking:
            self.file.seek(start)
            return self.file.read(stop - start)


#: By location.
kept: dict[str, Download] = {}


def forget() -> None:
    """At the end of a run, since a server need not tell that a file has changed."""
    kept.clear()
