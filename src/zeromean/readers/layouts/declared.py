"""A YOLO download's data.yaml says which folders are its data. Pictures elsewhere, such as plots in runs/, are none."""

import re
from dataclasses import replace
from posixpath import basename, splitext

from zeromean.core.errors import listed
from zeromean.readers.layouts.words import split_in
from zeromean.readers.listing import Listing
from zeromean.readers.names import Names


def without_undeclared(listing: Listing) -> Listing:
    """The listing stays whole if one of those pictures has a label file, or lies in a split's folder."""
    if listing.matcher or "data.yaml" not in listing.ignored:
        return listing
    folders = _declared_folders(listing.read("data.yaml"))
    if "train" not in folders or not any(name.startswith(folders["train"]) for name in listing.names):
        return listing
    tops = {folder.partition("/")[0] for folder in folders.values()}
    others = {name for name in listing.names if name.partition("/")[0] not in tops}
    labelled = {splitext(basename(name))[0] for name in listing.ignored if name.endswith(".txt")}
    if not others or any(
        split_in(name.partition("/")[0]) or splitext(basename(name))[0] in labelled for name in others
    ):
        return listing
    names = Names.of(name for name in listing.names if name not in others)
    note = f"left out {listed(sorted(others), 2)}, outside the folders that data.yaml names"
    return replace(listing, names=names, ignored=[*listing.ignored, *sorted(others)], notes=(note,))


def _declared_folders(content: bytes) -> dict[str, str]:
    """By split. Roboflow writes `../train/images` for the folder train/images beside the file."""
    import yaml

    try:
        document = yaml.load(content, yaml.BaseLoader)
    except yaml.YAMLError:
        return {}
    paths = {split: path for split, path in document.items() if split_in(split)} if isinstance(document, dict) else {}
    if not all(isinstance(path, str) for path in paths.values()):
        return {}
    return {split: re.sub(r"^(\.\.?/)+", "", path).rstrip("/") + "/" for split, path in paths.items()}
