"""Preserves the files that a user keeps in a build's folder when that folder is swapped for the new build."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from zeromean.publish import BUILD_FILE
from zeromean.system import platform


def link(build: str, staging: str, outgoing: set[str]) -> bool:
    """Gives `staging` hard links to all in `build` but the files `outgoing`. Returns False if that cannot be done."""
    try:
        _link_folder(build, staging, outgoing, "")
    except (OSError, NotImplementedError):  # not every file system has hard links
        return False
    return True


def _link_folder(build: str, staging: str, outgoing: set[str], prefix: str) -> None:
    original, copy = f"{build}/{prefix}", f"{staging}/{prefix}"
    with os.scandir(original) as scan:
        entries = list(scan)
    kept = [entry for entry in entries if prefix + entry.name not in outgoing]
    if not os.access(original, os.W_OK):
        raise PermissionError(original)  # its read-only copy could not be removed
    if entries and not kept and not os.path.exists(copy):
        return  # a split that the new build lacks
    os.makedirs(copy, exist_ok=True)
    for entry in kept:
        if entry.is_dir(follow_symlinks=False):
            _link_folder(build, staging, outgoing, f"{prefix}{entry.name}/")
        else:
            os.link(entry.path, copy + entry.name, follow_symlinks=False)
    shutil.copymode(original, copy)


def swap_folders_back(last: str, build: str, outgoing: set[str]) -> None:
    """Swaps the user's original folders back in for their copies, to keep their owners, times and open handles."""
    splits = {name.partition("/")[0] for name in outgoing}
    for folder in list(Path(last).iterdir()):
        if folder.name not in splits and folder.is_dir() and not any(Path(build, folder.name).glob("part-*")):
            with suppress(OSError):  # then the copy stays
                platform.exchange(str(folder), f"{build}/{folder.name}")


def rescue(leftover: str, build: str) -> None:
    """Moves into the build any file that was saved during the swap, and so landed in the folder that is to go."""
    for parent, _, names in os.walk(leftover):
        for name in names:
            relative = Path(parent, name).relative_to(leftover).as_posix()
            if not BUILD_FILE.fullmatch(relative) and not os.path.lexists(f"{build}/{relative}"):
                os.makedirs(os.path.dirname(f"{build}/{relative}"), exist_ok=True)
                os.rename(f"{parent}/{name}", f"{build}/{relative}")
