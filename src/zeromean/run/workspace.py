"""Chooses a pipeline's cache folder, locks it for a run, and removes the caches of pipelines that are gone."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.publish.folder import check_can_hold
from zeromean.publish.locking import counted_users, shared
from zeromean.routing.pipeline import Pipeline
from zeromean.system import storage

_DEFAULT, _OWNER = ".zeromean", ".owner"


def work_folder(pipeline: Pipeline, remote: bool = False) -> str | None:
    """The folder for all caches, or None if caching is off. For remote workers it is beside a build in a store."""
    if not pipeline.cache:
        return None
    if isinstance(pipeline.cache, str):
        return storage.resolve(pipeline.base, pipeline.cache)
    target = _target(pipeline)
    if remote and storage.is_url(target):
        return f"{target.rpartition('/')[0]}/{_DEFAULT}"
    return storage.resolve(pipeline.base, _DEFAULT)


def check_work_folder(root: str | None) -> None:
    if root and not storage.is_url(root):
        check_can_hold(root)


def cache_folder(pipeline: Pipeline, root: str) -> AbstractContextManager[str]:
    """This pipeline's folder in `root`, held for one run. On a local disk, other runs may use it at the same time."""
    check_work_folder(root)
    return _in_store(pipeline, root) if storage.is_url(root) else _on_disk(pipeline, root)


@contextmanager
def sole_use(folder: str) -> Iterator[bool]:
    """Yields whether no other run uses this cache folder, and so whether files may be removed from it."""
    if storage.is_url(folder) or not os.path.exists(folder + _OWNER):  # it is leased, or this run's scratch
        yield True
        return
    with counted_users(folder) as users:
        yield users <= 1


def _target(pipeline: Pipeline) -> str:
    return storage.resolve(pipeline.base, pipeline.write.path)


def _folder_of(owner: str, root: str) -> str:
    return f"{root}/cache-{digest_of(owner)[:16]}"


@contextmanager
def _in_store(pipeline: Pipeline, root: str) -> Iterator[str]:
    from zeromean.publish.leasing import leased

    target = _target(pipeline)
    folder = _folder_of(storage.redacted(target), root)
    # A build in a store holds a lease already. The lock of one on a disk does not reach other machines.
    with nullcontext() if storage.is_url(target) else leased(f"{folder}.lock", folder):
        yield folder


@contextmanager
def _on_disk(pipeline: Pipeline, root: str) -> Iterator[str]:
    """A cache is kept as long as its owner exists: the YAML file, or else the build."""
    owner, is_default = pipeline.file or _target(pipeline), root == storage.resolve(pipeline.base, _DEFAULT)
    if is_default and not storage.is_url(owner):
        with suppress(ValueError):  # another drive
            owner = os.path.relpath(owner, root)  # so the cache moves with the project
    folder, ignore = _folder_of(owner, root), Path(root, ".gitignore")
    os.makedirs(root, exist_ok=True)
    holds_only_caches = is_default or all(name.startswith("cache-") for name in os.listdir(root))
    if holds_only_caches and not (ignore.exists() and ignore.stat().st_size):
        ignore.write_text("*\n")
    with shared(folder):
        os.makedirs(folder, exist_ok=True)
        Path(folder + _OWNER).write_bytes(os.fsencode(storage.redacted(owner)))
        for note in Path(root).glob(f"cache-{'[0-9a-f]' * 16}{_OWNER}"):
            other = f"{root}/{note.stem}"
            if other != folder:
                with suppress(OSError, ValueError, ZeromeanError):
                    _remove_if_orphaned(other)
        yield folder


def _remove_if_orphaned(folder: str) -> None:
    owner = os.fsdecode(Path(folder + _OWNER).read_bytes())
    if not storage.is_url(owner) and not Path(folder).parent.joinpath(owner).exists():
        with counted_users(folder) as users:
            if not users:
                storage.at(folder).remove_folder(folder)
                os.unlink(folder + _OWNER)
