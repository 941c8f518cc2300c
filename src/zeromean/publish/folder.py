"""Puts a finished build in the place of the last one, so that there is a whole one at every moment."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Engine
from zeromean.publish import OURS, Target, beside, previous_build, replaceable
from zeromean.publish.locking import locked
from zeromean.record import files
from zeromean.record.manifest import Manifest
from zeromean.system import platform, storage


@contextmanager
def claim_folder(path: str) -> Iterator[Target]:
    if os.path.ismount(path):
        raise ZeromeanError(
            f"{storage.shown(path)}: is a mount point, which cannot be swapped. Write to a folder in it."
        )
    work = beside(path)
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
        # A task whose worker was killed may have left a file half written.
        storage.at(self.staging).remove(
            f"{self.staging}/{name}" for name in _entries(self.staging) if name not in manifest.outputs
        )
        storage.write(f"{self.staging}/{files.MANIFEST}", files.encoded(manifest))
        if not os.path.exists(self.path):
            os.rename(self.staging, self.path)
            return
        self._carry_over(manifest)
        shutil.copymode(self.path, self.staging)
        if not platform.exchange(self.staging, self.path):
            os.rename(self.path, f"{self.work}/last")
            os.rename(self.staging, self.path)

    def _carry_over(self, manifest: Manifest) -> None:
        """The user's own files in the build folder go into the next build too."""
        present = _entries(self.path)
        for name in sorted(set(present) - replaceable(present, self.previous, manifest)):
            source, copy = f"{self.path}/{name}", f"{self.staging}/{name}"
            if os.path.lexists(copy) and not name.endswith("/"):
                raise ZeromeanError(
                    f"{storage.shown(source)}: zeromean did not write it, and needs its name. Move it away."
                )
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            if not name.endswith("/"):
                try:
                    os.link(source, copy, follow_symlinks=False)
                except (OSError, NotImplementedError):  # not every file system has hard links
                    shutil.copy2(source, copy, follow_symlinks=False)

    def clean_up(self) -> None:
        """Removes what this run or a killed one left, and ends a swap that was cut in two."""
        if not os.path.exists(self.work):
            return
        last = f"{self.work}/last"
        if os.path.exists(last) and not os.path.exists(self.path):
            os.rename(last, self.path)
        for folder in [f"{self.work}/{name}" for name in os.listdir(self.work) if not name.startswith("scratch")]:
            for name in _entries(folder):
                # A file that was saved into the build folder during the swap.
                if not OURS.fullmatch(name) and not name.endswith("/") and not os.path.lexists(f"{self.path}/{name}"):
                    os.makedirs(os.path.dirname(f"{self.path}/{name}"), exist_ok=True)
                    os.rename(f"{folder}/{name}", f"{self.path}/{name}")
        shutil.rmtree(self.work, ignore_errors=True)


def _entries(folder: str) -> list[str]:
    """The files and links below a folder, and its empty folders with a slash. No link is followed."""
    names = []
    for parent, folders, found in os.walk(folder):
        prefix = "" if parent == folder else os.path.relpath(parent, folder).replace(os.sep, "/") + "/"
        names += [prefix + name for name in (*found, *(each for each in folders if os.path.islink(f"{parent}/{each}")))]
        names += [prefix] if prefix and not folders and not found else []
    return names
