"""Tells which format a path of `boxes` holds, and opens it."""

from collections.abc import Callable
from contextlib import suppress

from zeromean.core.errors import BadInput, ZeromeanError, listed
from zeromean.core.source import Context
from zeromean.readers.boxes.annotation import Annotations
from zeromean.readers.boxes.coco import Coco, starts_like_coco
from zeromean.readers.boxes.voc import Voc, starts_like_voc
from zeromean.readers.boxes.yolo import Yolo, starts_like_labels
from zeromean.readers.boxes.yolo_classes import class_names
from zeromean.readers.listing import Listing, list_path
from zeromean.readers.names import Names
from zeromean.readers.walking import clutter
from zeromean.system import storage

#: The suffix of each format's files, and a test of their first bytes.
_FORMATS: dict[str, tuple[str, Callable[[bytes], bool]]] = {
    "COCO": (".json", starts_like_coco),
    "VOC": (".xml", starts_like_voc),
    "YOLO": (".txt", starts_like_labels),
}
_FILES_TRIED, _BYTES_TRIED = 32, 1 << 16
_REMEDY = "Name a COCO JSON file, or a folder of YOLO's text files or of VOC's XML files."


def box_format(path: str, context: Context) -> str | None:
    """`COCO`, `VOC` or `YOLO` for a file, folder, glob or archive that holds just that, by the start of a few files."""
    try:
        found = _files_by_format(list_path(path, None, context, context.excluded, "other"))
    except ZeromeanError:
        return None
    return next(iter(found)) if len(found) == 1 else None


def open_annotations(path: str, context: Context) -> Annotations:
    listing = list_path(path, None, context, context.excluded, "other")
    # A file that is named directly gets the errors of its reader.
    is_named = len(listing.names) == 1 and path.lower().endswith(".json")
    found = {"COCO": listing.names} if is_named else _files_by_format(listing)
    if not found:
        raise ZeromeanError("holds no boxes that zeromean reads.", _REMEDY, place=listing.shown)
    if len(found) > 1:
        globs = " or ".join(f"`{path.rstrip('/')}/**/*{_FORMATS[format][0]}`" for format in found)
        raise ZeromeanError(f"holds boxes as {' and '.join(found)}.", f"Choose with {globs}.", place=listing.shown)
    [(format, names)] = found.items()
    if format == "YOLO":
        return Yolo(listing.tree, names, class_names(listing, context))
    if format == "VOC":
        return Voc(listing.tree, names)
    if len(names) > 1:
        remedy = "Name one, or one for each split, as in `boxes: {train: train.json, val: val.json}`."
        raise ZeromeanError(f"holds the COCO files {listed(names)}.", remedy, place=listing.shown)
    shown = storage.shown(f"{listing.tree.root}/{names[0]}")
    try:
        with listing.tree.open(names[0]) as file:
            return Coco(file, shown)
    except OSError as error:
        raise ZeromeanError(f"cannot be read: {error.strerror}.", "Check `boxes`.", place=shown) from None
    except BadInput as error:
        raise ZeromeanError(error.fact, error.remedy, place=shown) from None


def _files_by_format(listing: Listing) -> dict[str, Names]:
    hidden, found = clutter(listing.names), {}
    for format, (suffix, recognises) in _FORMATS.items():
        names = Names.of(name for name in listing.names if name.lower().endswith(suffix) and name not in hidden)
        tried = [names[number] for number in range(0, len(names), len(names) // _FILES_TRIED + 1)]
        recognised = [name for name in tried if recognises(_start(listing, name))]
        if recognised:
            found[format] = Names.of(recognised) if format == "COCO" else names
    return found


def _start(listing: Listing, name: str) -> bytes:
    with suppress(OSError, BadInput), listing.tree.open(name) as file:
        return file.read(_BYTES_TRIED)
    return b"unreadable"
