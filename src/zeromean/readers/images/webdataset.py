"""WebDataset shards. The members that share a name up to its first dot, the key, are the columns of one row."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zeromean.core.batch import Array, Cells
from zeromean.core.errors import BadInput, ZeromeanError, listed
from zeromean.core.schema import Column, mask_of, pixels
from zeromean.core.source import Context, FileSet
from zeromean.formats import npy
from zeromean.readers.file_columns import NamedFiles
from zeromean.readers.layouts import Reading, appearance, question
from zeromean.readers.layouts.words import speaks_of_masks
from zeromean.readers.listing import Listing, suffix_of
from zeromean.readers.names import Names, spread
from zeromean.readers.runs import Run, Runs
from zeromean.readers.tables.naming import free_name, kept
from zeromean.readers.trees import Tree
from zeromean.routing.load import Load

_TAR = re.compile(r"\.(tar(\.\w+)?|tgz|txz|tbz2)(/|$)", re.I)
_TEXT = ("txt", "text", "json", "transcript", "caption", "cls", "cls2", "index", "id")
#: The text of this many rows is read at a time.
_RUN_ROWS = 1 << 12


def key_and_extension(name: str) -> tuple[str, str]:
    """
    >>> key_and_extension("v1.0/007.seg.png")
    ('v1.0/007', 'seg.png')
    """
    folder, slash, base = name.rpartition("/")
    stem, _, extension = base.partition(".")
    return folder + slash + stem, extension


def _role(extension: str, by_format: bool) -> str:
    """`seg` for `seg.png`. One picture may be a JPEG in one key and a PNG in the next, unless keys have both."""
    return extension if by_format else extension.rpartition(".")[0]


@dataclass(frozen=True)
class Shards:
    """The members of one listing."""

    listing: Listing
    #: For each role of a picture and each extension of another member, the member of each key.
    pictures: dict[str, dict[str, str]]
    others: dict[str, dict[str, str]]


def shards_in(listing: Listing) -> Shards | None:
    """None for a plain archive, in which `cat.0.jpg` and `cat.1.jpg` are two samples."""
    members = listing.tree.members
    if not members or listing.matcher or not _TAR.search(f"{listing.tree.root}/{listing.names[0]}"):
        return None
    parts = list(map(key_and_extension, listing.names))
    keys = {key for key, _ in parts}
    by_format = len({(key, _role(extension, False)) for key, extension in parts}) < len(parts)
    pictures, others = dict[str, dict[str, str]](), dict[str, dict[str, str]]()
    for name, (key, extension) in zip(listing.names, parts, strict=True):
        pictures.setdefault(_role(extension, by_format), {})[key] = name
    for name in members.keys() - set(listing.names):
        key, extension = key_and_extension(name)
        if key in keys and suffix_of(name) in (*_TEXT, "npy"):
            others.setdefault(extension, {})[key] = name
    if len(pictures) == 1 and not others:
        return None
    has_plain_member = "" in pictures or any("." not in extension for extension in others)
    if not has_plain_member and (len(keys) < 2 or any(re.search(r"(^|\.)\d|\d\d", role) for role in pictures)):
        return None
    # A role recurs. One that a single key has among many is a part of that file's name.
    if any(len(by_key) < min(2, len(keys) - 1) for by_key in pictures.values()):
        return None
    if not any(len(by_key) == len(keys) for by_key in pictures.values()):
        return None
    return Shards(listing, dict(sorted(pictures.items())), dict(sorted(others.items())))


def plain(listing: Listing) -> Shards:
    """A split that has only the images, beside splits with more members."""
    return Shards(listing, {"": {name: name for name in listing.names}}, {})


def _member_named(masks: object, shards: Shards) -> str | None:
    """The role that `masks` names, as `seg` or `seg.png`."""
    for role, by_key in shards.pictures.items():
        if masks in (role, key_and_extension(next(iter(by_key.values())))[1]):
            return role
    return None


def picture_columns(shards: Shards, load: Load, context: Context) -> dict[str, str]:
    """The column of each role, with the image first. `mask` is the one that `masks` names or that looks like one."""
    named = _member_named(load.masks, shards) if load.masks else None
    roles = [role for role in shards.pictures if role in ("", named) or kept([role], load)]
    # The image is a picture that every key has, and if there is a choice, one that is not named like a mask.
    roles.sort(key=lambda role: (role == named, -len(shards.pictures[role]), speaks_of_masks(role)))
    masks = [named] if named is not None else [] if load.masks else _masks_among(roles, shards, context)
    if len(masks) > 1:
        readings = (Reading(f"{role!r} as the mask, and the others as images", {"masks": role}) for role in masks)
        raise question(shards.listing.shown, f"the members {listed(masks)} could all be the masks.", readings)
    images = [role for role in roles if role not in masks]
    columns = {role: "image" if not role or len(images) == 1 else role for role in images}
    return columns | dict.fromkeys(masks, "mask")


def _masks_among(roles: list[str], shards: Shards, context: Context) -> list[str]:
    if len(roles) < 2:
        return []
    tree, rows = shards.listing.tree, len(shards.listing.names)
    samples = [spread(list(shards.pictures[role].values()), appearance.LOOKS) for role in roles]
    looks = [appearance.look_at(tree, names, context.engine, rows) for names in samples]
    return list(compress(roles[1:], appearance.which_are_masks(roles, looks)[1:]))


def one_name_a_key(shards: Shards, image_role: str) -> Listing:
    if image_role not in shards.pictures:
        fact = f"has no members KEY.{image_role}, as the other shards do."
        raise ZeromeanError(fact, "Give every split the same members.", place=shards.listing.shown)
    return replace(shards.listing, names=Names.of(shards.pictures[image_role].values()))


def add_members(found: Runs, all_shards: list[Shards], columns: dict[str, str], load: Load) -> None:
    """Gives each run, which has one picture a key so far, the other members as columns."""
    image = next(iter(columns.values()))
    picture = found.schema.pop("image")
    found.schema = {name: mask_of(image) if name == "mask" else picture for name in columns.values()} | found.schema
    extensions = sorted({extension for shards in all_shards for extension in shards.others} - {"cls"})
    taken = ["id", "label", *found.schema]
    others = {extension: free_name(extension.removesuffix(".npy"), taken) for extension in extensions}
    others = {extension: name for extension, name in others.items() if kept([name], load)}
    for shards in all_shards:
        taken_members = {name for extension in others for name in shards.others.get(extension, {}).values()}
        shards.listing.ignored[:] = [name for name in shards.listing.ignored if name not in taken_members]
    runs: list[Run] = []
    for run in found.runs:
        shards = next(shards for shards in all_shards if shards.listing.split in (run.split, None))
        run.files = {image: run.files.pop("image"), **run.files}
        keys = [key_and_extension(name)[0] for name in run.files[image][1]]
        tree, texts = shards.listing.tree, dict[str, list[str | None]]()
        for role, name in list(columns.items())[1:]:
            _add_files(run, name, NamedFiles(tree), keys, shards.pictures.get(role, {}))
        for extension, name in others.items():
            by_key = shards.others.get(extension, {})
            if suffix_of(f".{extension}") != "npy":
                found.schema[name], found.types[name] = Column(kind="text", dtype="string"), pa.string()
                texts[name] = [by_key.get(key) for key in keys]
            elif _add_files(run, name, _Arrays(NamedFiles(tree)), keys, by_key) and name not in found.schema:
                found.schema[name] = _array_column(shards.listing, min(by_key.values()))
        runs += _with_texts(run, tree, texts) if texts else [run]
    found.runs = runs


def _add_files(run: Run, column: str, files: FileSet, keys: list[str], by_key: dict[str, str]) -> bool:
    """A split may lack a member. A key that lacks one which others of its split have is a bad row."""
    example = next(filter(None, map(by_key.get, keys)), None)
    if example:
        extension = key_and_extension(example)[1]
        run.files[column] = files, Names.of(by_key.get(key, f"{key}.{extension}") for key in keys)
    return bool(example)


def _with_texts(run: Run, tree: Tree, texts: dict[str, list[str | None]]) -> Iterator[Run]:
    for start in range(0, len(run.ids), _RUN_ROWS):
        rows = slice(start, start + _RUN_ROWS)
        members = {column: names[rows] for column, names in texts.items()}
        needed = tree.only([name for names in members.values() for name in names if name])
        yield replace(
            run,
            ids=run.ids[rows],
            labels=run.labels[rows],
            files={column: (files, names[rows]) for column, (files, names) in run.files.items()},
            columns={column: cells[rows] for column, cells in run.columns.items()},
            read_more=partial(_read_texts, needed, run.folder, members),
        )


def _read_texts(tree: Tree, folder: str, members: dict[str, list[str | None]]) -> dict[str, Cells]:
    columns = {}
    for column, names in members.items():
        contents = tree.read_each([name for name in names if name])
        columns[column] = pa.array([name and _text(next(contents), folder + name) for name in names], pa.string())
    return columns


def _text(content: bytes | BadInput, place: str) -> str:
    if isinstance(content, BadInput):
        raise ZeromeanError(content.fact, content.remedy, place=place)
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise ZeromeanError(
            "is not UTF-8 text.", "Save it so, or `drop` its column.", place=place, names_option=True
        ) from None


class _Arrays(NamedTuple):
    """Members in the npy format."""

    files: NamedFiles

    def only(self, names: Sequence[str]) -> "_Arrays":
        return _Arrays(self.files.only(names))

    def size(self, name: str) -> int:
        return self.files.size(name)

    def read_each(self, names: Sequence[str]) -> Iterator[Array | BadInput]:
        return (
            content if isinstance(content, BadInput) else _array(content) for content in self.files.read_each(names)
        )


def _array(content: bytes) -> Array | BadInput:
    try:
        array = np.atleast_1d(npy.read_array(io.BytesIO(content)))
    except (ValueError, MemoryError) as error:
        return BadInput(f"is not an array of numbers ({error}).", "Save it again, or `drop` its column.")
    if array.dtype.kind not in "uif" or array.ndim > 3:
        return BadInput(f"holds {array.dtype} of the shape {array.shape}.", "`drop` its column.")
    return array[..., None] if array.ndim == 2 else array


def _array_column(listing: Listing, name: str) -> Column:
    """A vector, or with two or three axes an image."""
    [array] = _Arrays(NamedFiles(listing.tree)).read_each([name])
    if isinstance(array, BadInput):
        raise ZeromeanError(array.fact, array.remedy, place=listing.folder + name)
    if array.ndim == 1:
        return Column(kind="number", dtype=array.dtype.name, shape=array.shape)
    return pixels(array.dtype.name, (None, None, None))
