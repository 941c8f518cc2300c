"""Opens the annotations that a path of `boxes` holds, with the reader of their format."""

from zeromean.core.errors import BadInput, ZeromeanError, listed
from zeromean.core.source import Context
from zeromean.readers.boxes.annotation import Annotations
from zeromean.readers.boxes.coco import Coco
from zeromean.readers.boxes.formats import SUFFIXES, files_by_format, has_yolo_boxes
from zeromean.readers.boxes.voc import Voc
from zeromean.readers.boxes.yolo import Yolo
from zeromean.readers.boxes.yolo_classes import class_names
from zeromean.readers.listing import list_path
from zeromean.readers.names import Names
from zeromean.system import storage

_REMEDY = "Name a COCO JSON file, or a folder of YOLO's text files or of VOC's XML files."


def open_annotations(path: str, context: Context) -> Annotations:
    listing = list_path(path, None, context, context.excluded, "other")
    # A file that is named directly gets the errors of its reader.
    is_named = len(listing.names) == 1 and path.lower().endswith(".json")
    found = {"COCO": list(listing.names)} if is_named else files_by_format(listing, listing.names)
    if not found:
        raise ZeromeanError("holds no boxes that zeromean reads.", _REMEDY, place=listing.shown)
    if len(found) > 1:
        globs = " or ".join(f"`{path.rstrip('/')}/**/*{SUFFIXES[format]}`" for format in found)
        raise ZeromeanError(f"holds boxes as {' and '.join(found)}.", f"Choose with {globs}.", place=listing.shown)
    [(format, names)] = found.items()
    if format == "YOLO":
        return Yolo(listing.tree, Names.of(names), class_names(listing, context), has_yolo_boxes(listing, names))
    if format == "VOC":
        return Voc(listing.tree, Names.of(names))
    if len(names) > 1:
        remedy = "Name one, or one for each split, as in `boxes: {train: train.json, val: val.json}`."
        raise ZeromeanError(f"holds the COCO files {listed(names)}.", remedy, place=listing.shown, names_option=True)
    shown = storage.shown(f"{listing.tree.root}/{names[0]}")
    try:
        with listing.tree.open(names[0]) as file:
            return Coco(file, shown)
    except OSError as error:
        raise ZeromeanError(
            f"cannot be read: {error.strerror}.", "Check `boxes`.", place=shown, names_option=True
        ) from None
    except BadInput as error:
        raise ZeromeanError(error.fact, error.remedy, place=shown) from None
