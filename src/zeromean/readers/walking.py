"""The files in a folder, or those that a glob matches."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress, filterfalse, takewhile

from zeromean.core.errors import ZeromeanError
from zeromean.readers.names import Names
from zeromean.system import storage
from zeromean.system.filenames import native, portable

_WILDCARD = re.compile(r"[*?\[{]")
_RANGE = re.compile(r"\{(\d{1,6})\.\.(\d{1,6})\}")
#: The folders of a cache, which may be kept among the input.
_CACHE = re.compile(r"(^|/)(\.zeromean|cache-[0-9a-f]{16})$")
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
        if f"{real_root}/{folder}" in barred or _CACHE.search(folder):
            return False
        if clutter([f"{folder}/"]):
            ignored.append(f"{folder}/")
            return False
        so_far = pattern[: folder.count("/") + 1]
        return not pattern or "**" in so_far or bool(_matcher(so_far)(folder))

    names = _outside_builds(Names.of(storage.at(root).walk(root, enter)))
    return root, _matching(names, pattern, location) if pattern else names


def without(names: Names, root: str, others: Sequence[str]) -> Names:
    """Without the files that other paths or globs name, such as masks or a test file, by whatever links."""
    taken: set[str] = set()
    for other in others:
        form = storage.at(other).kind(other)
        if form == "file":
            taken.add(_real(other))
        elif not (form == "folder" and _real(root).startswith(f"{_real(other)}/")) and _may_overlap(root, other):
            with suppress(ZeromeanError):  # a path that leads nowhere gets its error when it is listed
                taken.update(_real_paths(*walk(other, form == "folder", (), [])))
    if not taken:
        return names
    return Names.of(compress(names, (path not in taken for path in _real_paths(root, names))))


def members_without(names: Iterable[str], root: str, others: Sequence[str]) -> Iterable[str]:
    """The same for the members of the archives at `root`."""
    for other in others:
        if (path := _real(other)).startswith(start := f"{_real(root)}/"):
            names = filterfalse(_matcher(path.removeprefix(start).split("/")), names)
    return names


def _may_overlap(root: str, other: str) -> bool:
    """A store has no links."""
    return other.startswith(root) or not (storage.is_url(root) or storage.is_url(other))


def _real_paths(root: str, names: Iterable[str]) -> Iterator[str]:
    """Each folder is resolved once, and of its files only the links."""

    @cache
    def resolved(folder: str) -> tuple[str, set[str]]:
        path = f"{root}/{folder}".removesuffix("/")
        if storage.is_url(root):
            return path, set()
        with os.scandir(native(f"{path}/")) as entries:
            return _real(path), {portable(entry.name) for entry in entries if entry.is_symlink()}

    for name in names:
        folder, _, base = name.rpartition("/")
        real_folder, links = resolved(folder)
        yield _real(f"{root}/{name}") if base in links else f"{real_folder}/{base}"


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
        raise ZeromeanError("no file matches. Check the pattern.", place=storage.shown(location))
    return found


def _real(location: str) -> str:
    return location if storage.is_url(location) else portable(os.path.realpath(native(location))).replace(os.sep, "/")


def _split_glob(location: str) -> tuple[str, list[str]]:
    """The folder before the first wildcard, and the parts from there on. A real folder may have brackets."""
    parts, store = location.replace(os.sep, "/").split("/"), storage.at(location)
    for fixed in range(len(parts) - 1, 0, -1):
        root = "/".join(parts[:fixed]) or "/"
        if _WILDCARD.search(parts[fixed]) and store.kind(root) == "folder":
            return root, parts[fixed:]
    raise ZeromeanError("there is no such file or folder. Check the path.", place=storage.shown(location))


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
