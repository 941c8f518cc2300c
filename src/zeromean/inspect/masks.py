"""Finds folders of masks beside folders of images, which are not two classes."""

import re

from zeromean.core.source import Source
from zeromean.readers.listing import is_archive
from zeromean.routing.load import Load, Paths
from zeromean.system import storage

_FOLDER = re.compile(r"(?<![^/])(?:(masks?|annotations|labels|segmentation)|[^/]*im(?:g|age)[^/]*)/", re.I)


def with_masks(load: Load, source: Source) -> tuple[Paths, Paths] | None:
    """The `path` and the `masks` that `load` should have, if in each split all files lie in such a pair."""
    if load.masks or load.files or load.join or not isinstance(load.path, str) or not _can_lead_into(load.path):
        return None
    from zeromean.readers.listed import ListedPiece

    images, masks = dict[str, set[str]](), dict[str, set[str]]()
    for piece in source.pieces:
        if not isinstance(piece, ListedPiece):  # as those of a build are not
            return None
        for folder in {name[: name.rfind("/") + 1] for name in piece.ids}:
            if not (found := list(_FOLDER.finditer(folder))):
                return None
            path = f"{load.path.rstrip('/')}/{folder[: found[-1].end() - 1]}"
            (masks if found[-1][1] else images).setdefault(piece.split, set()).add(path)
    if not masks or masks.keys() - images.keys() or any(len(own) > 1 for own in (*images.values(), *masks.values())):
        return None
    paths, mask_paths = ({split: own.pop() for split, own in each.items()} for each in (images, masks))
    return (paths["train"], mask_paths["train"]) if list(paths) == ["train"] else (paths, mask_paths)


def _can_lead_into(path: str) -> bool:
    location = storage.resolve(".", path)
    return storage.at(location).kind(location) == ("file" if is_archive(path) else "folder")
