"""Finds annotations and splits in a format that no reader takes, such as MATLAB's. Only the user goes without them."""

from pathlib import PurePosixPath

from zeromean.core.errors import listed
from zeromean.core.source import Context
from zeromean.readers.layouts import Reading
from zeromean.readers.layouts.classes import options_with
from zeromean.readers.layouts.lists import unread_splits
from zeromean.readers.layouts.pictures import Pictures
from zeromean.readers.layouts.words import speaks_of_masks
from zeromean.readers.listing import Listing
from zeromean.routing.load import Load


def find_unread(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """Asks if a folder that is named like `labels` has namesakes of the pictures, and no option has taken any."""
    if load.masks or load.boxes or load.labels or load.join or load.files:
        return None
    if not (unread := [name for listing in listings for name in _namesakes(listing)]):
        return None
    pictures = Pictures(listings, context.one_split)
    fact = f"{listed(unread, 2)} seem to annotate the pictures, but are not masks or COCO, YOLO or VOC boxes."
    alone = Reading("the pictures alone", options_with("{label}/*", pictures.groups, load))
    return pictures.choose(fact, [], [alone])


def find_unread_splits(load: Load, listings: list[Listing], context: Context) -> Reading | None:
    """Asks before it fits all pictures beside a file that is named as if it held some out."""
    if load.lists or load.labels or load.join or isinstance(load.boxes, dict) or not unread_splits(listings[0]):
        return None
    pictures = Pictures(listings, context.one_split)
    if not pictures.is_undivided:
        return None
    parts = {option: value for option, value in {"masks": load.masks, "boxes": load.boxes}.items() if value}
    whole = Reading("all pictures in train", {"path": {"train": load.path}} | parts)
    return pictures.choose("holds no split folders or lists.", [], [whole])


def _namesakes(listing: Listing) -> list[str]:
    folders = {name.rpartition("/")[0] for name in listing.ignored}
    # Beside a picture, a namesake is as often its caption or its metadata.
    apart = set(filter(speaks_of_masks, folders)).difference(folder for folder, _ in listing.folders)
    if not apart:
        return []
    stems = {PurePosixPath(name).stem for name in listing.names}
    return [name for name in listing.ignored if name.rpartition("/")[0] in apart and PurePosixPath(name).stem in stems]
