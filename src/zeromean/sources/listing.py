"""From `load.path` to the files that hold data, and what kind they are."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import translate
from functools import cache

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.core.source import Context
from zeromean.routing.load import Load
from zeromean.sources.trees import COMPRESSED, Member, Tree
from zeromean.system import storage

#: Pictures that no decoder here reads. They are bad files, and never left out in silence.
UNREAD = "dcm dicom nii dng cr2 cr3 nef arw orf raf rw2 pef srw psd jxl exr hdr svg tga ico czi nd2 fits"
_SUFFIXES = {
    "image": f"jpg jpeg jpe jfif mpo png apng webp bmp gif tif tiff heic heif avif jp2 ppm pgm pbm pnm {UNREAD}",
    "table": "csv tsv tab parquet pq jsonl ndjson xlsx xlsm xls ods",
    "array": "npy npz idx",
    "archive": "zip tar tgz txz",
    "other": "txt md json xml yaml yml cls db ini html pdf py ipynb log names aux ovr tfw prj xmp mp4 mov aae",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_CLUTTER = ("/.", "/~$", "/__MACOSX/", "/@eaDir/", "/_temporary/", "/_delta_log/")
_PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(hei|mif|avif)|.{128}DICM", re.S)


@dataclass(frozen=True)
class Listing:
    """One path's files of one kind, sorted."""

    #: The key of a mapping, or None where the folders may tell.
    split: str | None
    tree: Tree
    names: list[str]
    kind: str
    ignored: list[str]
    shown: str
    #: Goes before a name in a message.
    folder: str


def suffix_of(name: str) -> str:
    """The suffix under any compression, in lower case."""
    name = name.rpartition("/")[2].lower()
    stem, dot, suffix = (name.rpartition(".")[0] if name.endswith(COMPRESSED) else name).rpartition(".")
    return "idx" if re.search(r"idx\d-\w+$", stem + dot + suffix) else suffix if dot else ""


@cache
def _kind_of_ending(ending: str) -> str | None:
    return _KINDS.get(ending.lower())


def list_inputs(load: Load, context: Context) -> list[Listing]:
    paths: dict[str | None, str] = {**load.path} if isinstance(load.path, dict) else {None: load.path}  # type: ignore[dict-item]
    if not paths:
        raise ZeromeanError("load: `path` is empty. Name a file, a folder or a glob.")
    masks = load.masks.values() if isinstance(load.masks, dict) else [load.masks] if load.masks else []
    excluded = (*context.excluded, *(storage.resolve(context.base, path) for path in masks))
    wanted = "table" if load.id or load.target or load.types or load.names else "image" if load.masks else None
    if isinstance(load.labels, dict) and "column" in load.labels:
        wanted = "image"
    first, *others = sorted(paths, key=lambda split: split != "train")
    listings = [list_path(paths[first], first, context, excluded, wanted)]
    for split in others:
        listings.append(list_path(paths[split], split, context, excluded, listings[0].kind))
        if listings[-1].kind != listings[0].kind:
            kinds = f"{listings[0].shown} holds {listings[0].kind}s and {listings[-1].shown} {listings[-1].kind}s"
            raise ZeromeanError(f"load: {kinds}. Give every split the same kind of data.")
    return listings


def list_path(path: str, split: str | None, context: Context, excluded: tuple[str, ...], wanted: str | None) -> Listing:
    location = storage.resolve(context.base, path)
    shown, ignored = storage.shown(location), list[str]()
    form = storage.at(location).kind(location)
    if form == "file":
        root, name = location.rsplit("/", 1) if storage.is_url(location) else os.path.split(location)
        names = [name]
    else:
        root, names = _walk(location, form == "folder", excluded, ignored)
    tree, folder = Tree(root), "" if storage.shown(root) == "." else storage.shown(root) + "/"
    by_kind = _by_kind(tree, names, form == "file")
    if _choose(by_kind, wanted) == "archive":
        archives = by_kind.pop("archive")
        ignored += [name for names in by_kind.values() for name in names]
        tree = Tree(root, _members(root, archives, form == "file", context))
        names, folder = list(tree.members or ()), f"{shown}/" if form == "file" else folder
        by_kind = _by_kind(tree, names, False)
        by_kind["other"] += by_kind.pop("archive", [])
    if (kind := _choose(by_kind, wanted)) is None:
        found = Counter("." + suffix_of(name) for name in names)
        contents = ", ".join(f"{count:,} {suffix}" for suffix, count in found.most_common(6)) or "no files"
        raise ZeromeanError(
            f"{shown}: holds no images, tables or arrays, but {contents}.\n  Name a folder of pictures, a zip or tar, "
            "or CSV, Parquet, JSON Lines, Excel, npy, npz or IDX files. A text table of any name can be named directly."
        )
    chosen = sorted(by_kind.pop(kind))
    ignored += [name for names in by_kind.values() for name in names if not name.endswith(".cls")]
    return Listing(split, tree, chosen, kind, ignored, shown, folder)


def _walk(location: str, is_folder: bool, excluded: tuple[str, ...], ignored: list[str]) -> tuple[str, list[str]]:
    """The files in a folder or of a glob, and the folder that their names start from."""
    root, pattern = location, []
    if not is_folder:
        parts = location.replace(os.sep, "/").split("/")
        fixed = len(parts)
        while fixed > 1 and re.search(r"[*?\[]", "/".join(parts[:fixed])):
            if fixed < len(parts) and storage.at(location).kind("/".join(parts[:fixed])):
                break  # a real folder may have brackets in its name
            fixed -= 1
        root, pattern = "/".join(parts[:fixed]) or "/", parts[fixed:]
        if not pattern or storage.at(root).kind(root) != "folder":
            raise ZeromeanError(f"{storage.shown(location)}: there is no such file or folder. Check the path.")
    real = root if storage.is_url(root) else os.path.realpath(root)
    barred = {each if storage.is_url(each) else os.path.realpath(each) for each in excluded}

    def enter(name: str) -> bool:
        if f"{real}/{name}".replace("/", "/" if storage.is_url(real) else os.sep) in barred:
            return False
        if _clutter([f"{name}/"]):
            ignored.append(f"{name}/")
            return False
        depth = name.count("/")
        return not pattern or "**" in pattern[: depth + 1] or bool(_matcher(pattern[: depth + 1])(name))

    names = storage.at(root).walk(root, enter)
    # An earlier build is never input, unless it is the very folder that was named.
    records = set(names) if (found := [name for name in names if name.endswith("/manifest.json")]) else set()
    builds = tuple(name[:-13] for name in found if name[:-13] + "params.json" in records)
    if builds:
        names = [name for name in names if not name.startswith(builds)]
    if pattern and not (names := list(filter(_matcher(pattern), names))):
        raise ZeromeanError(f"{storage.shown(location)}: no file matches. Check the pattern.")
    return root, names


def _matcher(pattern: list[str]) -> Callable[[str], object]:
    """Matches what the glob does, and all that lies below it. `*` stays within a folder and `**` does not."""
    parts = (r"(?:[^/]+/)*" if part == "**" else rf"(?=[^/]+/){translate(part)[4:-3]}/" for part in pattern)
    compiled = re.compile("".join(part.replace(".*", "[^/]*") for part in parts), re.S)
    return lambda name: compiled.match(name + "/")


def _clutter(names: list[str]) -> set[str]:
    """Hidden files, and what editors and file systems leave behind."""
    everything = "/" + "\0/".join(names)
    return {name for mark in _CLUTTER if mark in everything for name in names if mark in "/" + name}


def _by_kind(tree: Tree, names: list[str], named_directly: bool) -> dict[str, list[str]]:
    by_kind: dict[str, list[str]] = defaultdict(list)
    clutter = set() if named_directly else _clutter(names)
    for name in names:
        kind = _kind_of_ending(name.rpartition(".")[2]) or _KINDS.get(suffix_of(name))
        if name in clutter:
            kind = "other"
        elif kind is None or (kind == "other" and named_directly):
            kind = _sniff(tree, name) or ("table" if named_directly else "other")
        by_kind[kind].append(name)
    return by_kind


def _sniff(tree: Tree, name: str) -> str | None:
    try:
        with tree.open(name) as file:
            start = file.read(132)
    except (OSError, BadInput):
        return None
    return "image" if _PICTURE.match(start) else "table" if start.startswith(b"PAR1") else None


def _choose(by_kind: dict[str, list[str]], wanted: str | None) -> str | None:
    """The kind that the options ask for, else the commonest."""
    if wanted and by_kind.get(wanted):
        return wanted
    if wanted and by_kind.get("archive"):
        return "archive"
    kinds = [kind for kind in ("image", "array", "table", "archive") if by_kind.get(kind)]
    return max(kinds, key=lambda kind: len(by_kind[kind]), default=None)


def _members(root: str, names: list[str], alone: bool, context: Context) -> dict[str, Member]:
    from zeromean.sources.archives import Archive, index

    archives = [Archive(root, name, f"{context.scratch}/{digest_of(root, name)}.members") for name in sorted(names)]
    return {
        name if alone else f"{archive.name}/{name}": member
        for archive, members in zip(archives, context.engine.map("list", index, archives), strict=True)
        for name, member in members.items()
    }


def is_archive(name: str) -> bool:
    return _KINDS.get(suffix_of(name)) == "archive"
