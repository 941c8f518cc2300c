"""Publishes to an object store, which cannot rename: files are copied in, and the manifest comes last.

A folder with a manifest is always whole. While it has none, its journal names a backup of the last good build, which
readers follow, and which this run or the next puts back if the copying does not end.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from zeromean.core.errors import ZeromeanError
from zeromean.core.source import Engine
from zeromean.engines.local import LocalEngine
from zeromean.publish import BUILD_FILE, Target, name_taken, previous_build, replaceable, work_folder
from zeromean.publish.leasing import leased
from zeromean.record import files
from zeromean.record.journal import JOURNAL, Journal
from zeromean.record.manifest import Manifest
from zeromean.system import storage
from zeromean.system.remote import Remote, store_for
from zeromean.system.retrying import StoreError

_RESTORED_AT_ONCE = 16


def check_prefix(path: str) -> None:
    if store_for(path).has_buckets and "/" not in path.partition("://")[2].strip("/"):
        raise ZeromeanError(
            "is a whole bucket, with no room beside it for staging.",
            "Write to a folder in it.",
            place=storage.shown(path),
        )
    if path.startswith(("http://", "https://")):
        raise ZeromeanError(
            "a web address can only be read.", "Write to a folder or to s3://.", place=storage.shown(path)
        )


@contextmanager
def claim_prefix(path: str) -> Iterator[Target]:
    check_prefix(path)
    store, work = store_for(path), work_folder(path)
    with leased(f"{work}.lock", path) as lease:
        # Each run has names of its own, so a task that outlives its run cannot write into a later one.
        run = f"{work}/{os.urandom(6).hex()}"
        target = _Prefix(store, path, work, lease, f"{run}/next", f"{run}/scratch", f"{run}/last")
        target.clean_up()
        target.previous = previous_build(path)
        try:
            yield target
        finally:
            with suppress(StoreError, _LeaseLost):  # the next run cleans up then
                target.clean_up()


class _LeaseLost(ZeromeanError):
    """Another run has taken over, so this one must change nothing more."""


def _require(location: str) -> None:
    if not storage.at(location).kind(location):
        raise _LeaseLost("this build was silent for so long that another took its place.", "Run it again.")


def _copy(task: tuple[str, str, str]) -> None:
    source, copy, fence = task
    _require(fence)  # a task may run late, or twice
    store_for(source).copy(source, copy)


@dataclass
class _Prefix:
    store: Remote
    path: str
    work: str
    lease: str
    staging: str
    scratch: str
    backup: str
    previous: Manifest | None = None

    def publish(self, manifest: Manifest, engine: Engine) -> None:
        present, incoming = set(self.store.walk(self.path)), {*manifest.outputs, files.MANIFEST}
        ours = replaceable(present, self.previous, manifest)
        if taken := (present - ours) & incoming:
            raise name_taken(f"{self.path}/{min(taken)}")
        _require(self.lease)
        storage.write(f"{self.staging}/{files.MANIFEST}", files.encoded(manifest))
        self._copy_build("back up", self.path, self.backup, present & ours, f"{self.path}/{files.MANIFEST}", engine)
        journal = Journal(backup=self.backup[self.path.rindex("/") + 1 :], incoming=sorted(incoming))
        _require(self.lease)
        storage.write(f"{self.path}/{JOURNAL}", files.encoded(journal))
        self._remove([files.MANIFEST])
        self._remove((present & ours) - incoming)
        self._copy_build("publish", self.staging, self.path, incoming, self.lease, engine)

    def _copy_build(self, label: str, source: str, to: str, names: set[str], fence: str, engine: Engine) -> None:
        """Copies only while the file `fence` exists. Params and manifest go last, since they mark a whole build."""
        tasks = {name: (f"{source}/{name}", f"{to}/{name}", fence) for name in sorted(names)}
        records = [tasks.pop(name) for name in (files.PARAMS, files.MANIFEST) if name in tasks]
        list(engine.map(label, _copy, list(tasks.values())))
        for record in records:
            _copy(record)

    def _remove(self, names: Iterable[str]) -> None:
        _require(self.lease)
        self.store.remove(f"{self.path}/{name}" for name in names)

    def clean_up(self) -> None:
        """Undoes a publishing that did not end, and removes what this run or a killed one left."""
        _require(self.lease)
        if journal := Journal.pending(self.path):
            backup = journal.backup_of(self.path)
            self.store.remove_folder(f"{backup.rpartition('/')[0]}/next")  # a late task then has nothing to copy
            last = set(self.store.walk(backup))
            self._remove(name for name in journal.incoming if name not in last and BUILD_FILE.fullmatch(name))
            with LocalEngine(_RESTORED_AT_ONCE) as threads:  # the workers may be what failed
                self._copy_build("restore", backup, self.path, last, self.lease, threads)
        leftovers = [f"{self.work}/{name}" for name in self.store.walk(self.work)]
        self._remove([JOURNAL])
        self.store.remove(leftovers)
        self.store.remove_empty_folders(self.work)
