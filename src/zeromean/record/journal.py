"""An object store cannot swap folders atomically. While a build there is replaced, a journal points to its backup."""

import os

import msgspec

from zeromean.record import files
from zeromean.system import storage

JOURNAL = "zeromean-unfinished.json"


class Journal(msgspec.Struct, kw_only=True):
    format: int = files.FORMAT
    #: The folder with a copy of the last good build, relative to the build's parent.
    backup: str
    #: The files that are being written.
    incoming: list[str]

    @classmethod
    def pending(cls, build: str) -> "Journal | None":
        """The journal, if the build is being replaced. A folder that has a manifest is always complete."""
        store = storage.at(build)
        if store.kind(f"{build}/{files.MANIFEST}") or not store.kind(f"{build}/{JOURNAL}"):
            return None
        return files.read(f"{build}/{JOURNAL}", cls)

    def backup_of(self, build: str) -> str:
        return f"{build.rpartition('/')[0]}/{self.backup}"


def locate_build(build: str | os.PathLike[str], base: str = ".") -> str:
    """Where to read a build, given its path from `base`: its folder, or its backup while it is being replaced."""
    location = storage.resolve(base, os.fspath(build))
    if not storage.is_url(location) or location.endswith(".json"):
        return location
    journal = Journal.pending(location)
    return journal.backup_of(location) if journal else location
