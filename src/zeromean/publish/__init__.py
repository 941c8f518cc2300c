"""Publishes a build atomically, one run at a time: to a local `folder`, or to a prefix in an object `store`."""

import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.source import Engine
from zeromean.record import files
from zeromean.record.manifest import Manifest
from zeromean.system import storage

RECORDS = (files.MANIFEST, files.PARAMS, files.INPUTS, files.SKIPPED, files.DRIFT)
#: The names that zeromean gives to files in a build.
BUILD_FILE = re.compile(rf"(([^/]+/)?part-\d{{5,}}\.(parquet|npz)|{'|'.join(RECORDS)})(\.\w{{8}}\.unfinished)?")
_MARK = re.compile(rb'"made-by":\s*"zeromean"')


def replaceable(names: Iterable[str], previous: Manifest | None, new: Manifest) -> set[str]:
    """The files of the last build. If its manifest is damaged, only what is named like the new build's own."""
    if previous:
        return {*previous.outputs, files.MANIFEST}
    return {name for name in names if BUILD_FILE.fullmatch(name) and name.rpartition("/")[0] in ("", *new.splits)}


class Target(Protocol):
    """The folder or prefix that a build is written to, while one run has its lock."""

    #: The folder in which the new build is written, and one for temporary files.
    staging: str
    scratch: str
    #: The manifest of the build that is there, if it is readable.
    previous: Manifest | None

    def publish(self, manifest: Manifest, engine: Engine) -> None:
        """Adds the manifest to the staged files, and replaces the last build with them."""


def work_folder(path: str) -> str:
    """The hidden folder next to a build in which the next one is made."""
    parent, name = path.rsplit("/", 1) if storage.is_url(path) else os.path.split(os.path.realpath(path))
    return f"{parent}/.{name}.zeromean"


def claim(path: str) -> AbstractContextManager[Target]:
    """Waits for the lock on a build's path, and repairs what a killed run has left there."""
    if storage.is_url(path):
        from zeromean.publish.store import claim_prefix

        return claim_prefix(path)
    from zeromean.publish.folder import claim_folder

    return claim_folder(os.path.realpath(path))


def check_target(path: str) -> None:
    """Raises what `claim` would, and changes nothing."""
    if storage.is_url(path):
        from zeromean.publish.store import check_prefix

        check_prefix(path)
    else:
        from zeromean.publish.folder import check_folder

        check_folder(os.path.realpath(path))
    if not storage.at(path).kind(work_folder(path)):  # otherwise a build is under way, or was cut short
        previous_build(path)


def name_taken(location: str) -> ZeromeanError:
    return ZeromeanError(
        "zeromean did not write it, and needs its name.", "Move it away.", place=storage.shown(location)
    )


def previous_build(path: str) -> Manifest | None:
    """The manifest of the build at `path`, if it has a readable one. Refuses a folder that zeromean did not write."""
    store = storage.at(path)
    kind, fact = store.kind(path), "is a file."
    if kind is None:
        return None
    if kind == "folder":
        if _is_build(path):
            with suppress(ZeromeanError):
                return Manifest.read(path)
            return None  # a damaged one
        names = [name for name in store.walk(path, lambda folder: folder.count("/") < 8) if name != ".gitkeep"]
        if not names:
            return None
        fact = f"holds {listed(sorted(names), 3)} and is not a zeromean build."
    raise ZeromeanError(fact, "Nothing was changed. Write to a new or empty folder.", place=storage.shown(path))


def _is_build(path: str) -> bool:
    store = storage.at(path)
    if store.kind(f"{path}/{files.MANIFEST}") != "file":
        return False
    start = storage.read(f"{path}/{files.MANIFEST}", 0, 200)
    if _MARK.search(start):
        return True
    # A power cut leaves a file that had not reached the disk empty, or full of zeros.
    return not start.strip(b"\0") and all(store.kind(f"{path}/{name}") for name in (files.PARAMS, files.INPUTS))
