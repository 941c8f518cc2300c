"""Leaves out the pictures that a download's own documents show to be no data: by YOLO's data.yaml, or its README."""

import re
from dataclasses import replace
from posixpath import basename, splitext

from zeromean.core.errors import listed
from zeromean.readers.layouts.figures import plain_figures
from zeromean.readers.layouts.words import split_in
from zeromean.readers.listing import Listing
from zeromean.readers.names import Names


def without_undeclared(listing: Listing) -> Listing:
    if listing.matcher:
        return listing
    listing = _without(listing, plain_figures(listing), "shown in the README")
    return _without(listing, _outside_data_yaml(listing), "outside the folders that data.yaml names")


def _without(listing: Listing, others: set[str], reason: str) -> Listing:
    if not others:
        return listing
    names = Names.of(name for name in listing.names if name not in others)
    note = f"left out {listed(sorted(others), 2)}, {reason}"
    # The labels of a copy must not pass for those of its original.
    labels = {splitext(name)[0].replace("/images/", "/labels/") + ".txt" for name in others if "/images/" in name}
    ignored = [name for name in listing.ignored if name not in labels]
    return replace(listing, names=names, ignored=ignored + sorted(others), notes=(*listing.notes, note))


def _outside_data_yaml(listing: Listing) -> set[str]:
    """Such as the plots in runs/. There are none if one has a label file or lies in a split, unless it is a copy."""
    folders = _declared_folders(listing.read("data.yaml")) if "data.yaml" in listing.ignored else {}
    if "train" not in folders or not any(name.startswith(folders["train"]) for name in listing.names):
        return set()
    tops = {folder.partition("/")[0] for folder in folders.values()}
    others = {name for name in listing.names if name.partition("/")[0] not in tops}
    if not others:
        return set()
    declared = {basename(name): name for name in listing.names if name not in others}
    labelled = {splitext(basename(name))[0] for name in listing.ignored if name.endswith(".txt")}
    for name in others:
        if split_in(name.partition("/")[0]) or splitext(basename(name))[0] in labelled:
            original = declared.get(basename(name))
            if original is None or listing.read(original) != listing.read(name):
                return set()
    return others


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
