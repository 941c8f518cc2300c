"""From `load.path` to the files that hold data, and what kind they are."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import compress
from typing import BinaryIO

from zeromean.core.errors import BadInput, OptionError, ZeromeanError
from zeromean.core.hashing import digest_of
from zeromean.core.source import Context
from zeromean.core.wording import counted
from zeromean.readers.archives.members import Member
from zeromean.readers.arrays.paths import HDF5, file_and_key, is_zarr, zarr_as_files
from zeromean.readers.layouts import kinds, versions
from zeromean.readers.names import Names, slabs
from zeromean.readers.patterns import FieldMatcher, as_glob, fields_in
from zeromean.readers.trees import Tree
from zeromean.readers.unpacking import COMPRESSED
from zeromean.readers.walking import clutter, inside_archive, members_without, walk, without
from zeromean.routing.load import Load
from zeromean.system import storage
from zeromean.system.filenames import portable

_READ = "jpg jpeg jpe jfif mpo png apng webp bmp gif tif tiff heic heif hif avif jp2 j2k ppm pgm pbm pnm dcm dicom ima"
#: Pictures that no decoder here reads. They are bad files, and never left out in silence.
UNREAD = (
    "nii nrrd mha czi nd2 lif fits psd jxl jxr exr hdr svg tga ico pcx dds qoi "
    "dng cr2 cr3 crw nef nrw arw sr2 srf orf raf rw2 rwl pef srw x3f 3fr iiq erf kdc mrw"
)
FEATHER = ("feather", "ftr", "arrow", "arrows", "ipc")
_SUFFIXES = {
    "image": f"{_READ} {UNREAD}",
    "table": "csv tsv tab parquet pq jsonl ndjson xlsx xlsm xls ods " + " ".join(FEATHER),
    "array": "npy npz idx zarr " + " ".join(HDF5),
    "archive": "zip tar tgz txz tbz2 7z rar",
    "other": "txt md json xml yaml yml cls db ini html pdf py ipynb log names aux ovr tfw prj xmp mp4 mov aae",
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
#: The usual spellings, which spare most names the slower `suffix_of`.
_BY_ENDING = {f".{spelling}": kind for suffix, kind in _KINDS.items() for spelling in (suffix, suffix.upper())}
#: The name of a part of a build.
PART = re.compile(r"(^|/)part-\d{5,}\.(parquet|npz)$")
_TABLE_ENDINGS = tuple(f".{suffix}{packing}" for suffix in _SUFFIXES["table"].split() for packing in ("", *COMPRESSED))
_PICTURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|II[*+]\0|MM\0[*+]|BM....\0{4}|RIFF....WEBP|....ftyp(hei|mif|avif)|.{128}DICM", re.S
)


@dataclass(frozen=True)
class Listing:
    """One path's files of one kind, sorted."""

    #: The key of a mapping, or None where the folders may tell.
    split: str | None
    tree: Tree
    names: Names
    kind: str
    ignored: list[str]
    shown: str
    #: The path that the names lie below, as a pipeline would give it.
    start: str
    #: Reads the fields of a pattern out of the names.
    matcher: FieldMatcher | None = None
    #: The array or group that the path names in each file, as `images` in data.h5/images.
    key: str = ""
    #: Facts for the summary.
    notes: tuple[str, ...] = ()

    @cached_property
    def folder(self) -> str:
        """Goes before a name in a message."""
        return "" if (root := storage.shown(self.tree.root)) == "." else f"{root}/"

    @cached_property
    def folders(self) -> list[tuple[str, Names]]:
        """The runs of names that lie in one folder."""
        return list(self.names.runs(lambda name: name.rpartition("/")[0]))

    def path_of(self, name: str) -> str:
        return f"{self.start}/{name}"

    def open(self, name: str) -> BinaryIO:
        """One of its files or of the ignored ones, which may lie beside its archives."""
        return (self.tree if name in (self.tree.members or ()) else Tree(self.tree.root)).open(name)

    def read(self, name: str, size: int = -1) -> bytes:
        with suppress(OSError, BadInput), self.open(name) as file:
            return file.read(size)
        return b"unreadable"


def suffix_of(name: str) -> str:
    """The suffix under any compression, in lower case."""
    name = name.rpartition("/")[2].lower()
    stem, dot, suffix = (name.rpartition(".")[0] if name.endswith(COMPRESSED) else name).rpartition(".")
    return "idx" if re.search(r"idx\d-\w+$", stem + dot + suffix) else suffix if dot else ""


def is_archive(name: str) -> bool:
    return _KINDS.get(suffix_of(name)) == "archive"


def is_array_file(name: str) -> bool:
    return _KINDS.get(suffix_of(name)) == "array"


def is_table(name: str) -> bool:
    return name.lower().endswith(_TABLE_ENDINGS)


def list_inputs(load: Load, context: Context) -> list[Listing]:
    paths: dict[str | None, str] = {**load.path} if isinstance(load.path, dict) else {None: load.path}  # type: ignore[dict-item]
    if not paths:
        raise OptionError("`path` is empty.", "Name a file, a folder or a glob.")

    def glob(path: str) -> str:
        return storage.resolve(context.base, as_glob(path) if _has_fields(path, context) else path)

    # Masks and the second image of a pair may lie among the images.
    label_tables = load.labels.get("path") if isinstance(load.labels, dict) else None
    named = [paths for paths in (load.masks, label_tables, *(load.files or {}).values()) if paths]
    globs = [glob(path) for option in named for path in (option.values() if isinstance(option, dict) else [option])]
    partners = [other for other in globs if not any(fnmatchcase(glob(path), other) for path in paths.values())]
    excluded = (*context.excluded, *(() if _kind_asked_for(load, context) == "table" else partners))
    first, *others = sorted(paths, key=lambda split: split != "train")
    # What is held out may lie within the path of train, and must not be fitted.
    held_out = [glob(paths[split]) for split in others if paths[split] != paths[first]]
    listings = [list_with_key(paths[first], first, context, (*excluded, *held_out), _kind_asked_for(load, context))]
    for split in others:
        listings.append(list_with_key(paths[split], split, context, excluded, listings[0].kind))
        if listings[-1].kind != listings[0].kind:
            fact = f"{listings[0].shown} holds {listings[0].kind}s and {listings[-1].shown} {listings[-1].kind}s."
            raise OptionError(fact, "Give every split the same kind of data.")
    return listings


def _has_fields(path: str, context: Context) -> bool:
    """A real folder may have braces in its name."""
    location = storage.resolve(context.base, path)
    return bool(fields_in(path)) and storage.at(location).kind(location) is None


def _kind_asked_for(load: Load, context: Context) -> str | None:
    if load.layout and not load.files:
        return "array"
    has_label_table = isinstance(load.labels, dict) and "id" in load.labels
    if has_label_table or any(_has_fields(path, context) for path in load.paths):
        return "image"
    if load.files:
        return "table"
    if load.masks or load.boxes or load.lists:
        return "image"
    if any(column.is_image for column in (context.expected or {}).values()):
        return None  # the fit's `id`, `target` and `types` were for a table beside its pictures
    return "table" if load.id or load.target or load.types or load.names else None


def list_with_key(
    path: str, split: str | None, context: Context, excluded: tuple[str, ...], wanted: str | None
) -> Listing:
    """The path may lead into files of several arrays."""
    path, key = file_and_key(path, context.base)
    return replace(_list(path, split, context, excluded, "array" if key else wanted), key=key)


def _list(path: str, split: str | None, context: Context, excluded: tuple[str, ...], wanted: str | None) -> Listing:
    """Of a pattern, the files that match it."""
    if not _has_fields(path, context):
        return list_path(path, split, context, excluded, wanted)
    listing = list_path(as_glob(path), split, context, excluded, wanted)
    # The names start at the last folder that has no wildcard.
    below = storage.resolve(context.base, path).replace(os.sep, "/")[len(listing.tree.root) :].lstrip("/")
    matcher = FieldMatcher(below)
    names = Names.of(filter(matcher.fields_of, listing.names))
    if not names:
        raise ZeromeanError("no file matches.", "Check the pattern.", place=path)
    unmatched = (
        [name for name in listing.names if not matcher.fields_of(name)] if len(names) < len(listing.names) else []
    )
    return replace(listing, names=names, ignored=listing.ignored + unmatched, matcher=matcher)


def list_path(path: str, split: str | None, context: Context, excluded: tuple[str, ...], wanted: str | None) -> Listing:
    """The files of the `wanted` kind if there are any, else of the commonest. Archives give way to their members."""
    location = storage.resolve(context.base, path)
    form, ignored = storage.at(location).kind(location), list[str]()
    outer, inner = (location, "") if form else _split_at_archive(location)
    if is_file := form == "file" or bool(inner) or (form == "folder" and is_zarr(location)):
        root, name = outer.rsplit("/", 1) if storage.is_url(outer) else os.path.split(outer)
        names = Names.of([name if storage.is_url(outer) else portable(name)])
    else:
        root, names = walk(location, form == "folder", excluded, ignored)
        names = without(names, root, [other for other in excluded if other not in context.excluded])
    for name in dict.fromkeys([*names[:1], *names[-1:]]):
        context.engine.check_input(f"{root}/{name}")
    tree, names = Tree(root), zarr_as_files(names)
    by_kind = {_kind_of_file(tree, names[0]): names} if is_file else _by_kind(tree, names)
    _set_aside_bystanders(by_kind, wanted)
    if kinds.opens_archives(by_kind, wanted):
        archives = by_kind.pop("archive")
        packed = _inside(root, archives[0], inner, context) if is_file else _inside_all(root, archives, context)
        members = _by_kind(packed, members_without(sorted(packed.members or ()), packed.root, excluded))
        members["nested"] = members.pop("archive", Names.of([]))
        if kinds.choose(members, wanted) or not kinds.choose(by_kind, wanted):
            ignored += [name for others in by_kind.values() for name in others]
            kinds.check_not_both(path, by_kind, members, archives)
            tree, by_kind = packed, members
        else:
            ignored += archives
    if (kind := kinds.choose(by_kind, wanted)) is None:
        unknown = [name for others in by_kind.values() for name in others]
        if split is None and tree.members is None:
            kinds.check_no_text_splits(unknown, _as_typed(root, path, context))
        raise _no_data(storage.shown(location), unknown)
    chosen = by_kind.pop(kind)
    if kind != "image" and not is_file:
        chosen = kinds.without_copies(chosen, ignored)
    if context.output and kind != "image" and tree.members is None:
        _check_not_replaced(root, chosen, context.output)
    ignored += [name for others in by_kind.values() for name in others if not name.endswith(".cls")]
    if kind == "table":
        kinds.check_not_versioned(ignored, storage.shown(location))
    start = _as_typed(tree.root, path, context)
    if kind == "table" and form:  # a glob is the user's choice
        if tree.members is None:
            versions.check_one_format(chosen, start)
        if split is None and not context.one_split:
            versions.check_one_version(chosen, start)
    return Listing(split, tree, chosen, kind, ignored, storage.shown(location), start)


def _as_typed(root: str, path: str, context: Context) -> str:
    """Relative to the pipeline, if `path` is."""
    if storage.is_url(root):
        return root
    is_absolute = os.path.isabs(os.path.expanduser(path.removeprefix("file://")))
    return (root if is_absolute else os.path.relpath(root, context.base)).replace(os.sep, "/")


def _check_not_replaced(root: str, names: Names, output: str) -> None:
    """A link among the input may lead to a part of the last build."""
    for name in names:
        if name.endswith((".parquet", ".npz", ".tsv")) and storage.lies_in(f"{root}/{name}", output):
            fact = f"leads into {storage.shown(output)}, which the build replaces."
            raise ZeromeanError(fact, "Write somewhere else.", place=storage.shown(f"{root}/{name}"))


def _split_at_archive(location: str) -> tuple[str, str]:
    """The archive that a path such as all.zip/images leads into, and the rest of the path."""
    parts = location.replace(os.sep, "/").split("/")
    for level, part in enumerate(parts[:-1], 1):
        archive = "/".join(parts[:level])
        if is_archive(part) and storage.at(location).kind(archive) == "file":
            return archive, "/".join(parts[level:])
    return location, ""


def _no_data(shown: str, names: list[str]) -> ZeromeanError:
    counts = Counter(map(suffix_of, names)).most_common(6)
    files = [
        counted(count, f".{suffix} file" if suffix else "file") + " with no suffix" * (not suffix)
        for suffix, count in counts
    ]
    others = f" It has {', '.join(files)}." if files else ""
    remedy = (
        "Name a folder of pictures, a zip or tar, "
        "or CSV, Parquet, Feather, JSON Lines, Excel, npy, npz, IDX, HDF5 or Zarr files. "
        "A text table of any name can be named directly, or one for each split: `path: {train: a.txt, test: b.txt}`."
    )
    return ZeromeanError(f"has no file that is named like an image, a table or an array.{others}", remedy, place=shown)


def _kind_of_file(tree: Tree, name: str) -> str:
    """A file that is named directly holds data, whatever it is called."""
    kind = _KINDS.get(suffix_of(name), "other")
    return kind if kind != "other" else _sniff(tree, name, zips=True) or "table"


def _by_kind(tree: Tree, names: Iterable[str]) -> dict[str, Names]:
    parts: dict[str, list[Names]] = defaultdict(list)
    for slab in slabs(names):
        hidden = clutter(slab)
        found = [
            "other"
            if name in hidden
            else _BY_ENDING.get(name[name.rfind(".") :]) or _KINDS.get(suffix_of(name)) or _sniff(tree, name) or "other"
            for name in slab
        ]
        for kind in dict.fromkeys(found):
            parts[kind].append(Names.of(compress(slab, map(kind.__eq__, found))))
    return {kind: Names.joined(slabs_of_kind) for kind, slabs_of_kind in parts.items()}


def _set_aside_bystanders(by_kind: dict[str, Names], wanted: str | None) -> None:
    """Beside other data, a few HDF5 files are mostly a model's weights, and a table's namesake in Feather its copy."""
    arrays, tables = by_kind.get("array", ()), by_kind.get("table", ())
    rivals = ("array",) if wanted == "array" else ("array", "image", "table", "archive")
    aside = {name for name in arrays if suffix_of(name) in HDF5}
    if 2 * len(aside) > sum(len(by_kind.get(kind, ())) for kind in rivals):
        aside.clear()
    if feathers := {name for name in tables if suffix_of(name) in FEATHER}:
        stems = {_stem(name) for name in tables if name not in feathers}
        aside |= {name for name in feathers if _stem(name) in stems}
    if aside:
        by_kind["array"] = Names.of(name for name in arrays if name not in aside)
        by_kind["table"] = Names.of(name for name in tables if name not in aside)
        by_kind["bystanders"] = Names.of(sorted(aside))


def _stem(name: str) -> str:
    return name.lower().rpartition(f".{suffix_of(name)}")[0]


def _sniff(tree: Tree, name: str, zips: bool = False) -> str | None:
    if name.rpartition("/")[2] in ("_metadata", "_common_metadata"):
        return None  # Spark's summaries are Parquet footers, whose rows lie in the other files
    try:
        with tree.open(name) as file:
            start = file.read(132)
    except (OSError, BadInput):
        return None
    if zips and start.startswith(b"PK\3\4"):  # in a folder it is more likely an office document
        return "archive"
    return "image" if _PICTURE.match(start) else "table" if start.startswith(b"PAR1") else None


def _inside(root: str, archive: str, path: str, context: Context) -> Tree:
    """The members of one archive, or with a `path`, those that it names."""
    [members] = _indexes(root, [archive], context)
    if not path:
        return Tree(f"{root}/{archive}", members)
    folder, names = inside_archive(members, path, f"{root}/{archive}/{path}")
    return Tree(f"{root}/{archive}/{folder}".rstrip("/"), {name[len(folder) :]: members[name] for name in names})


def _inside_all(root: str, archives: Names, context: Context) -> Tree:
    """Each archive as if it were a folder."""
    indexes = zip(archives, _indexes(root, archives, context), strict=True)
    return Tree(root, {f"{archive}/{name}": member for archive, index in indexes for name, member in index.items()})


def _indexes(root: str, names: Iterable[str], context: Context) -> Iterator[dict[str, Member]]:
    from zeromean.readers.archives.indexing import Archive, index

    archives = [Archive(root, name, f"{context.scratch}/{digest_of(root, name)}.members") for name in names]
    new = [archive for archive in archives if archive.location not in context.archives]
    for archive, members in zip(new, context.engine.map("list", index, new), strict=True):
        context.archives[archive.location] = members
    return (context.archives[archive.location] for archive in archives)
