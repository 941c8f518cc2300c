"""The files in a folder, or those that a glob matches."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import compress, takewhile
from typing import cast

from zeromean.core.errors import ZeromeanError
from zeromean.readers.names import Names
from zeromean.system import storage

_WILDCARD = re.compile(r"[*?\[{]")
_RANGE = re.compile(r"\{(\d{1,6})\.\.(\d{1,6})\}")
_RECORDS = ("/manifest.json", "/params.json", "/inputs.tsv")
_CLUTTER = ("/.", "/~$", "/__MACOSX/", "/@eaDir/", "/_temporary/", "/_delta_log/", "/DICOMDIR")


def clutter(names: Sequence[str]) -> set[str]:
    """Hidden files, and what editors and file systems leave behind."""
    everything = "/" + "\0/".join(names)  # one search tells that there is none, as is usual
    return {name for mark in _CLUTTER if mark in everything for name in names if mark in "/" + name}


def walk(location: str, is_folder: bool, excluded: Sequence[str], ignored: list[str]) -> tuple[str, Names]:
    """The folder that the names start from, and the names, sorted. Folders of clutter are added to `ignored`."""
    root, pattern = (location, []) if is_folder else _split_glob(location)
    real_root, barred = _real(root), set(map(_real, excluded))

    def enter(folder: str) -> bool:
        if f"{real_root}/{folder}" in barred:
            return False
        if clutter([f"{folder}/"]):
            ignored.append(f"{folder}/")
            return False
        so_far = pattern[: folder.count("/") + 1]
        return not pattern or "**" in so_far or bool(_matcher(so_far)(folder))

    names = _outside_builds(Names.of(storage.at(root).walk(root, enter)))
    for other in excluded:
        if other.startswith(root) or _WILDCARD.search(other):
            with suppress(ZeromeanError):  # a glob that leads nowhere gets its error when it is listed
                names = _without(names, root, other)
    return root, _matching(names, pattern, location) if pattern else names


def inside_archive(names: Collection[str], path: str, location: str) -> tuple[str, Names]:
    """The members that a path or glob inside an archive names, and the folder that they start from."""
    if found := Names.of(name for name in names if name.startswith(f"{path}/")):  # a real folder may have brackets
        return f"{path}/", found
    parts = path.split("/")
    found = _matching(names, parts, location)
    if len(found) == 1 and found[0] == path:
        parts.pop()
    folder = "".join(f"{part}/" for part in takewhile(lambda part: not _WILDCARD.search(part), parts))
    return folder, found


def _matching(names: Iterable[str], pattern: list[str], location: str) -> Names:
    if not (found := Names.of(filter(_matcher(pattern), names))):
        raise ZeromeanError(f"{storage.shown(location)}: no file matches. Check the pattern.")
    return found


def _without(names: Names, root: str, other: str) -> Names:
    """Without the files that another path or glob names, such as masks or a test file among the rest."""
    real_root, form = f"{_real(root)}/", storage.at(other).kind(other)
    if form == "file":
        folder, name = other.replace(os.sep, "/").rsplit("/", 1)
        start, matches = f"{_real(folder)}/", cast(Callable[[str], object], name.__eq__)
    elif form is None and _WILDCARD.search(other):
        folder, pattern = _split_glob(other)
        start, matches = f"{_real(folder)}/", _matcher(pattern)
    else:
        return names  # a folder was not entered
    paths = (real_root + name for name in names)
    return Names.of(compress(names, (not (path.startswith(start) and matches(path[len(start) :])) for path in paths)))


def _real(location: str) -> str:
    return location if storage.is_url(location) else os.path.realpath(location).replace(os.sep, "/")


def _split_glob(location: str) -> tuple[str, list[str]]:
    """The folder before the first wildcard, and the parts from there on. A real folder may have brackets."""
    parts, store = location.replace(os.sep, "/").split("/"), storage.at(location)
    for fixed in range(len(parts) - 1, 0, -1):
        root = "/".join(parts[:fixed]) or "/"
        if _WILDCARD.search(parts[fixed]) and store.kind(root) == "folder":
            return root, parts[fixed:]
    raise ZeromeanError(f"{storage.shown(location)}: there is no such file or folder. Check the path.")


def _matcher(pattern: list[str]) -> Callable[[str], object]:
    """Matches what the glob does, and all that lies below it. `*` stays within a folder and `**` does not."""
    from fsspec.utils import glob_translate

    glob = "/".join(part if part == "**" else re.sub(r"\*+", "*", part) for part in pattern)
    # `{000..009}` is a range of numbers, as WebDataset's users write it. A zero byte holds its place.
    ranges = iter(_RANGE.findall(glob))
    expression = re.sub("\0", lambda _: _numbers(*next(ranges)), glob_translate(_RANGE.sub("\0", glob) + "/**"))
    compiled = re.compile(expression)
    return lambda name: compiled.match(name + "/")


def _numbers(first: str, last: str) -> str:
    return "(?:{})".format("|".join(f"{number:0{len(first)}}" for number in range(int(first), int(last) + 1)))


def _outside_builds(names: Names) -> Names:
    """An earlier build is never input, unless it is the very folder that was named."""
    if b"/manifest.json" not in bytes(names):
        return names
    records = Counter(name[: name.rfind("/") + 1] for name in names if name.endswith(_RECORDS))
    builds = tuple(folder for folder, count in records.items() if count == len(_RECORDS))
    return Names.of(name for name in names if not name.startswith(builds))
