"""Finds COCO, YOLO and VOC annotations among the pictures. Each format that is there is a candidate reading."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from zeromean.core.errors import listed
from zeromean.core.source import Context
from zeromean.readers.boxes.formats import files_by_format, has_yolo_boxes
from zeromean.readers.layouts import Reading
from zeromean.readers.layouts.classes import options_with
from zeromean.readers.layouts.pictures import Companions, Pictures, companions_in
from zeromean.readers.layouts.words import split_of_path
from zeromean.readers.listing import Listing
from zeromean.routing.load import Load


def find_boxes(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """None if no file holds boxes for the pictures."""
    if not (files := annotations_in(listings)):
        return None
    pictures = Pictures(listings, context.one_split)
    if (readings := box_readings(files, pictures)) is None:
        return None
    candidates, fallbacks = readings
    fallbacks.append(Reading("the pictures with no boxes", options_with("{label}/*", pictures.groups, load)))
    return pictures.choose("holds annotations, but not just one set for all pictures.", candidates, fallbacks)


def annotations_in(listings: list[Listing]) -> dict[str, Companions]:
    """By format."""
    files = defaultdict[str, dict[str, str | None]](dict)
    for listing in listings:
        for format, names in files_by_format(listing, listing.ignored).items():
            if format == "COCO":
                names = [name for name in names if _has_coco_boxes(listing, name)]
                files[format] |= {listing.path_of(name): listing.split or split_of_path(name) for name in names}
            elif format == "VOC" or has_yolo_boxes(listing, names):
                files[format] |= companions_in(listing, names)
    return {format: paths for format, paths in files.items() if paths}


def box_readings(files: dict[str, Companions], pictures: Pictures) -> tuple[list[Reading], list[Reading]] | None:
    """The candidates and the fallbacks, or None if the files are for other pictures."""
    all_files = list(chain(*files.values()))
    pairs_of = {format: pictures.pair(files[format]) for format in ("VOC", "YOLO") if format in files}
    if "COCO" not in files and not any(pairs_of.values()):
        return None
    candidates, fallbacks = list(_coco_readings(files.get("COCO", {}), pictures)), list[Reading]()
    for format, pairs in pairs_of.items():
        path, images = pictures.narrowed(pairs)
        globs = pictures.globs_of(pairs, files[format], all_files)
        if path is None or not globs:
            continue
        bare = sorted(images.intersection(chain(*(pictures.by_split.get(split, ()) for split in globs))) - pairs.keys())
        gives = f"the boxes of the {format} files" + (f", and none in {listed(bare, 1)}" if bare else "")
        reading = Reading(gives, path | {"boxes": pictures.one_or_each(globs)}, pictures.other_than(images))
        # YOLO gives a picture with no objects no file. VOC gives it one. Only a held-out split may have none at all.
        is_doubtful = (bare and format == "VOC") or ("train" in pictures.by_split and "train" not in globs)
        (fallbacks if is_doubtful else candidates).append(reading)
    return candidates, fallbacks


def _has_coco_boxes(listing: Listing, name: str) -> bool:
    """Captions and classes come in this format too."""
    with listing.open(name) as file:
        return any(b'"bbox"' in block for block in iter(lambda: file.read(1 << 20), b""))


def _coco_readings(files: Companions, pictures: Pictures) -> Iterator[Reading]:
    """One file for each split, or else any one file. Beside COCO's own `instances` lie its keypoints."""
    names = [name for name in files if "instances" in name.rpartition("/")[2]] or list(files)
    if not names or (path := pictures.narrowed()[0]) is None:
        return
    by_split = {pictures.split_like(files[name]) or files[name] or "": name for name in names}
    is_one_each = len(by_split) == len(names)
    has_train_folder = any(split_of_path("/".join(group.path)) for group in pictures.groups)
    if is_one_each and "train" in by_split and pictures.is_undivided and not has_train_folder:
        choices = [{split: name for split, name in by_split.items() if split}]  # they divide the pictures
    elif is_one_each and by_split.keys() & pictures.by_split.keys():
        choices = [{split: by_split[split] for split in pictures.by_split if split in by_split}]
    else:
        splits = {name: pictures.split_like(files[name]) for name in names}
        choices = [dict.fromkeys([split] if split else pictures.by_split, name) for name, split in splits.items()]
    for chosen in choices:
        left_out = [name for name in names if name not in chosen.values()] + pictures.unplaced
        gives = f"the boxes of {listed(dict.fromkeys(chosen.values()))}"
        yield Reading(gives, path | {"boxes": pictures.one_or_each(chosen)}, left_out)
