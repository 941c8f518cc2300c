"""Publishes file by file into a folder that cannot be swapped, such as one in a Docker image or one with a mount in it.

The moves are first noted in a redo log, so the next run ends them if this one cannot. The manifest goes first and
comes last, so a folder that has one is whole.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from zeromean.record import files
from zeromean.system import platform, storage

_LOG = "moves.json"


class _Moves(msgspec.Struct):
    #: The name of the folder, beside the log, that holds the new build.
    staging: str
    outgoing: list[str]
    incoming: list[str]


def begin(work: str, staging: str, outgoing: list[str], incoming: list[str]) -> None:
    storage.write(f"{work}/{_LOG}", msgspec.json.encode(_Moves(os.path.basename(staging), outgoing, incoming)))
    platform.force_to_disk(f"{work}/{_LOG}")
    platform.force_to_disk(work)


def finish(work: str, build: str) -> None:
    """Makes the moves that are noted in `work` and not yet made."""
    log = Path(work, _LOG)
    if not log.exists():
        return
    moves = files.decoded(log.read_bytes(), _Moves)
    staging = Path(work, moves.staging)
    if (staging / files.MANIFEST).exists():
        Path(build, files.MANIFEST).unlink(missing_ok=True)
        stale = [Path(build, name) for name in set(moves.outgoing) - set(moves.incoming)]
        for file in stale:
            file.unlink(missing_ok=True)
        for name in (*moves.incoming, files.MANIFEST):
            if (staging / name).exists():
                _move(staging / name, Path(build, name))
        for split in {file.parent for file in stale}:
            with suppress(OSError):  # it still holds files
                split.rmdir()
        platform.force_to_disk(build)
    log.unlink()


def _move(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    to.unlink(missing_ok=True)  # a copy must not write through a link to the old file
    shutil.move(file, to)  # which copies if the split's folder is a mount
