"""Where a pipeline's cache lies, and the upkeep of the folder that holds it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.routing.pipeline import Pipeline
from zeromean.run.locking import locked
from zeromean.system import storage

_OWNER = ".owner"


def work_folder(pipeline: Pipeline, shared: bool = False) -> str | None:
    """With `shared`, other machines must reach it, so for a build in an object store it lies beside the build."""
    if not pipeline.cache:
        return None
    if isinstance(pipeline.cache, str):
        return storage.resolve(pipeline.base, pipeline.cache)
    target = storage.resolve(pipeline.base, pipeline.write.path)
    return (
        f"{target.rpartition('/')[0]}/.zeromean"
        if shared and storage.is_url(target)
        else storage.resolve(pipeline.base, ".zeromean")
    )


@contextmanager
def cache_folder(pipeline: Pipeline, root: str) -> Iterator[str]:
    """A folder of this pipeline's own in `root`. It lasts as long as its YAML file does, or else its build."""
    owner = pipeline.file or storage.resolve(pipeline.base, pipeline.write.path)
    if storage.is_url(root):
        from zeromean.run.leasing import leased

        target = storage.resolve(pipeline.base, pipeline.write.path)
        folder = f"{root}/cache-{digest_of(storage.redacted(target))[:16]}"
        # A build in a store holds a lease already. The lock of one on a disk does not reach other machines.
        with nullcontext() if storage.is_url(target) else leased(f"{folder}.lock", folder):
            yield folder
        return
    is_own = root == storage.resolve(pipeline.base, ".zeromean")
    if is_own and not storage.is_url(owner):
        with suppress(ValueError):  # another drive
            owner = os.path.relpath(owner, root)  # so the cache moves with the project
    folder = f"{root}/cache-{digest_of(owner)[:16]}"
    os.makedirs(folder, exist_ok=True)
    if (is_own or all(name.startswith("cache-") for name in os.listdir(root))) and not os.path.exists(
        f"{root}/.gitignore"
    ):
        Path(root, ".gitignore").write_text("*\n")
    with locked(f"{folder}.lock", folder):
        Path(folder + _OWNER).write_bytes(os.fsencode(storage.redacted(owner)))
        _remove_orphans(root, folder)
        yield folder


def _remove_orphans(root: str, own: str) -> None:
    for name in os.listdir(root):
        if (
            re.fullmatch(r"cache-[0-9a-f]{16}\.owner", name)
            and (folder := f"{root}/{name.removesuffix(_OWNER)}") != own
        ):
            with suppress(OSError, ValueError, ZeromeanError):
                owner = os.fsdecode(Path(root, name).read_bytes())
                if not storage.is_url(owner) and not os.path.exists(os.path.join(root, owner)):
                    with locked(f"{folder}.lock", folder):
                        storage.at(folder).remove_folder(folder)
                        os.unlink(folder + _OWNER)
