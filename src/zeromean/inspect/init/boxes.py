"""Finds COCO, YOLO and VOC annotations among pictures."""

import posixpath
from collections import defaultdict

from zeromean.core.errors import BadInput, listed
from zeromean.core.source import Context
from zeromean.inspect.init.draft import Draft
from zeromean.readers.boxes import yolo
from zeromean.readers.boxes.finding import box_format
from zeromean.readers.images.appearance import spread
from zeromean.readers.images.pairing import partners
from zeromean.readers.layout import arrange
from zeromean.readers.listing import Listing, list_inputs
from zeromean.readers.splits import split_of_path

#: More JSON files than this are notes on single pictures.
_MOST_COCO_FILES = 16


def add_boxes(draft: Draft, context: Context) -> bool:
    """Returns whether load has changed."""
    if len(listings := list_inputs(draft.load, context)) > 1 or listings[0].kind != "image" or listings[0].matcher:
        return False
    pictures = defaultdict[str, list[str]](list)
    for group in arrange(listings):
        pictures[group.split] += group.names
    found = {
        "COCO": _coco_files(listings[0], list(pictures), draft, context),
        "VOC": _folders(listings[0], pictures, ".xml", context),
        "YOLO": _folders(listings[0], pictures, ".txt", context),
    }
    for format, paths in found.items():
        if paths:
            is_one = paths.keys() == pictures.keys() and len(set(paths.values())) == 1
            paths = dict(sorted(paths.items(), key=lambda item: item[0] != "train"))
            return draft.set("boxes", next(iter(paths.values())) if is_one else paths, f"in the format of {format}")
    return False


def _coco_files(listing: Listing, splits: list[str], draft: Draft, context: Context) -> dict[str, str]:
    """The files may also divide one folder of pictures into splits. COCO's captions have no boxes."""
    names = [name for name in listing.ignored if name.lower().endswith(".json") and "captions" not in name]
    names = [name for name in names if "instances" in name] or names
    if len(names) > _MOST_COCO_FILES:
        return {}
    names = [name for name in names if box_format(f"{listing.start}/{name}", context) == "COCO"]
    paths = {split_of_path(name) or "": f"{listing.start}/{name}" for name in names}
    if len(names) == 1 and (len(splits) == 1 or "" in paths):
        return dict.fromkeys(splits, *paths.values())
    if len(paths) == len(names) and "" not in paths and (len(splits) == 1 or paths.keys() <= set(splits)):
        return paths
    if len(paths) == len(names) and "" not in paths:  # a download may lack the pictures of some splits
        return {split: path for split, path in paths.items() if split in splits}
    draft.facts.append(f"{listed(names)} hold boxes: name one for each split in `boxes`")
    return {}


def _folders(listing: Listing, pictures: dict[str, list[str]], suffix: str, context: Context) -> dict[str, str]:
    """For each split, the folder of the files that are named after its pictures."""
    names = [name for name in listing.ignored if name.lower().endswith(suffix)]
    paths: dict[str, str] = {}
    for split, ids in pictures.items():
        offered = [name for name in names if split_of_path(posixpath.dirname(name)) in (split, None)]
        paired = [offered[place] for place in partners(ids, offered) if place is not None] if offered else []
        if paired and (suffix != ".txt" or _are_boxes(listing, paired)):
            folder = f"{listing.start}/{posixpath.commonpath(map(posixpath.dirname, paired))}".rstrip("/")
            # The folder may hold another format too.
            path = next((path for path in (folder, f"{folder}/**/*{suffix}") if box_format(path, context)), None)
            paths |= {split: path} if path else {}
    return paths


def _are_boxes(listing: Listing, names: list[str]) -> bool:
    """YOLO's polygons, and captions, have the same names."""
    counts = []
    for content in listing.tree.read_each(spread(names, 16)):
        try:
            counts.append(len(yolo.parse(0, content).corners) if isinstance(content, bytes) else 0)
        except BadInput:
            counts.append(-1)
    return max(counts) > 0 and 2 * counts.count(-1) < len(counts)
