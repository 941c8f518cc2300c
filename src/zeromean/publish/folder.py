"""Publishes to a local folder by swapping it with the staged one, so that it holds a whole build at every moment."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Engine
from zeromean.publish import RECORDS, Target, in_place, name_taken, previous_build, replaceable, user_files, work_folder
from zeromean.publish.locking import locked
from zeromean.record import files
from zeromean.record.manifest import Manifest
from zeromean.system import platform, storage

#: The errors of renaming a folder in a lower layer of overlayfs, and a mount point.
_IMMOVABLE = (errno.EXDEV, errno.EBUSY)


def check_folder(path: str) -> None:
    if os.path.ismount(path):
        raise ZeromeanError(
            "is a mount point, which cannot be swapped.", "Write to a folder in it.", place=storage.shown(path)
        )
    check_can_hold(os.path.dirname(path))


def check_can_hold(folder: str) -> None:
    """Refuses a folder that cannot be made or written in."""
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        raise ZeromeanError("is a file, not a folder.", "Write somewhere else.", place=storage.shown(folder))
    if not os.access(folder, os.W_OK | os.X_OK):
        remedy = "Change its permissions, or write somewhere else."
        raise ZeromeanError("cannot be written in.", remedy, place=storage.shown(folder))


@contextmanager
def claim_folder(path: str) -> Iterator[Target]:
    check_folder(path)
    work = work_folder(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with locked(f"{work}.lock", path):
        # A cluster's task may outlive a killed run, so each run has names of its own.
        run = os.urandom(4).hex()
        target = _Folder(path, work, f"{work}/next-{run}", f"{work}/scratch-{run}")
        target.clean_up()
        target.previous = previous_build(path)
        try:
            yield target
        finally:
            target.clean_up()


@dataclass
class _Folder:
    path: str
    work: str
    staging: str
    scratch: str
    previous: Manifest | None = None

    def publish(self, manifest: Manifest, engine: Engine) -> None:
        self._seal_staging(manifest)
        if not os.path.exists(self.path):
            os.rename(self.staging, self.path)
        else:
            outgoing = self._outgoing(manifest)
            if not self._swap(outgoing):
                in_place.begin(self.work, self.staging, sorted(outgoing), list(manifest.outputs))
                in_place.finish(self.work, self.path)
        platform.force_to_disk(os.path.dirname(self.path))

    def _seal_staging(self, manifest: Manifest) -> None:
        # A task whose worker was killed may have left a file half written.
        store = storage.at(self.staging)
        store.remove([f"{self.staging}/{name}" for name in store.walk(self.staging) if name not in manifest.outputs])
        storage.write(f"{self.staging}/{files.MANIFEST}", files.encoded(manifest))
        # Waiting for the parts too would double the time of a build. The records show it if one is lost.
        for name in {files.MANIFEST, *manifest.outputs}.intersection(RECORDS):
            platform.force_to_disk(f"{self.staging}/{name}")
        platform.force_to_disk(self.staging)

    def _outgoing(self, manifest: Manifest) -> set[str]:
        """The last build's files. Refuses if the new build needs the name of any other."""
        present = os.listdir(self.path)
        for split in set(manifest.splits).intersection(present):
            folder = f"{self.path}/{split}"
            if os.path.islink(folder) or not os.path.isdir(folder):
                raise name_taken(folder)
            present += [f"{split}/{name}" for name in os.listdir(folder)]
        outgoing = replaceable(present, self.previous, manifest)
        if taken := set(present).intersection(manifest.outputs) - outgoing:
            raise name_taken(f"{self.path}/{min(taken)}")
        return outgoing

    def _swap(self, outgoing: set[str]) -> bool:
        """Returns False, with the last build untouched, if its folder cannot be moved or the user's files not kept."""
        # A mount would move away with the last build, and be emptied with it.
        if platform.holds_mount(self.path) or not user_files.link(self.path, self.staging, outgoing):
            return False
        try:
            if platform.exchange(self.staging, self.path):
                user_files.swap_folders_back(self.staging, self.path, outgoing)
                return True
            os.rename(self.path, f"{self.work}/last")
        except OSError as error:
            if error.errno in _IMMOVABLE:
                return False
            raise
        os.rename(self.staging, self.path)
        return True

    def clean_up(self) -> None:
        """Ends a publishing that was cut short, and removes what this run or a killed one left."""
        if not os.path.exists(self.work):
            return
        last = f"{self.work}/last"
        if os.path.exists(last) and not os.path.exists(self.path):
            os.rename(last, self.path)
        in_place.finish(self.work, self.path)
        for name in os.listdir(self.work):
            if not name.startswith("scratch"):
                user_files.rescue(f"{self.work}/{name}", self.path)
        shutil.rmtree(self.work, ignore_errors=True)
