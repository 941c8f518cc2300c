"""The note that lies in an object store's build folder while its files are being replaced."""

import msgspec

from zeromean.record import files
from zeromean.system import storage

JOURNAL = "zeromean-unfinished.json"


class Journal(msgspec.Struct, kw_only=True):
    format: int = files.FORMAT
    #: The folder with a copy of the last good build, from the build's parent.
    backup: str
    #: The files that are being put in.
    incoming: list[str]

    @classmethod
    def pending(cls, build: str) -> "Journal | None":
        """The journal, if the folder is between two builds. A folder with a manifest is always whole."""
        store = storage.at(build)
        if store.kind(f"{build}/{files.MANIFEST}") or not store.kind(f"{build}/{JOURNAL}"):
            return None
        return files.read(f"{build}/{JOURNAL}", cls)

    def backup_of(self, build: str) -> str:
        return f"{build.rpartition('/')[0]}/{self.backup}"


def whole_build(build: str) -> str:
    """Where to read a build: in its own folder, or in its backup while that folder is between two builds."""
    if storage.is_url(build) and not build.endswith(".json") and (journal := Journal.pending(build)):
        return journal.backup_of(build)
    return build
