"""Finds COCO, YOLO and VOC annotations among the pictures. Each format that is there is a candidate reading."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from zeromean.core.errors import BadInput, listed
from zeromean.core.source import Context
from zeromean.readers.boxes.formats import files_by_format
from zeromean.readers.layouts import Reading, choose
from zeromean.readers.layouts.classes import options_with
from zeromean.readers.layouts.pictures import Companions, Pictures, companions_in
from zeromean.readers.layouts.words import split_of_path
from zeromean.readers.listing import Listing
from zeromean.readers.names import spread
from zeromean.routing.load import Load


def find_boxes(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """None if no file holds boxes for the pictures."""
    files = defaultdict[str, dict[str, str | None]](dict)
    for listing in listings:
        for format, names in files_by_format(listing, listing.ignored).items():
            if format == "COCO":
                files[format] |= {listing.path_of(name): listing.split or split_of_path(name) for name in names}
            elif format == "VOC" or _has_yolo_boxes(listing, names):
                files[format] |= companions_in(listing, names)
    if not files:
        return None
    pictures = Pictures(listings, context.one_split)
    candidates, fallbacks = list(_coco_readings(files["COCO"], pictures)), list[Reading]()
    for format in ("VOC", "YOLO"):
        pairs = pictures.pair(files[format])
        path, images = pictures.narrowed(pairs)
        globs = pictures.globs_of(
            pairs, files[format], [file for other in files.keys() - {format} for file in files[other]]
        )
        if path is None or not globs:
            continue
        left_out = [picture for picture in pictures.all if picture not in images]
        bare = [
            image
            for split in globs
            for image in pictures.by_split.get(split, ())
            if image in images and image not in pairs
        ]
        gives = f"the boxes of the {format} files" + f", and none in {listed(bare, 1)}" * bool(bare)
        # YOLO gives a picture with no objects no file. VOC gives it one.
        readings = fallbacks if bare and format == "VOC" else candidates
        readings.append(Reading(gives, path | {"boxes": pictures.one_or_each(globs)}, left_out))
    if not candidates and not fallbacks:
        return None
    fallbacks.append(Reading("the pictures with no boxes", options_with("{label}/*", pictures.groups, load)))
    return choose(pictures.place, "holds annotations, but not just one set for all pictures.", candidates, fallbacks)


def _has_yolo_boxes(listing: Listing, names: list[str]) -> bool:
    """Polygons and keypoints come in such files too."""
    from zeromean.readers.boxes import yolo

    for name in spread(names, 32):
        with suppress(BadInput):
            if len(yolo.parse(0, listing.read(name)).corners):
                return True
    return False


def _coco_readings(files: Companions, pictures: Pictures) -> Iterator[Reading]:
    """One file for each split, or else any one file. COCO itself has captions and keypoints in the same format."""
    names = [name for name in files if "captions" not in name.rpartition("/")[2]]
    names = [name for name in names if "instances" in name.rpartition("/")[2]] or names
    by_split = {pictures.split_like(files[name]) or files[name] or "": name for name in names}
    has_train_folder = any(split_of_path("/".join(group.path)) for group in pictures.groups)
    if not (pictures.is_undivided and "train" in by_split and not has_train_folder):  # else they divide the pictures
        by_split = {split: name for split, name in by_split.items() if split in pictures.by_split}
    choices = [by_split] if by_split and len({files[name] for name in names}) == len(names) else []
    choices = choices or [
        {split: name for split in pictures.by_split if pictures.split_like(files[name]) in (split, None)}
        for name in names
    ]
    path, _ = pictures.narrowed()
    for chosen in choices if path is not None else ():
        left_out = [*(name for name in names if name not in chosen.values()), *pictures.unplaced]
        gives = f"the boxes of {listed(dict.fromkeys(chosen.values()))}"
        yield Reading(gives, (path or {}) | {"boxes": pictures.one_or_each(chosen)}, left_out)
