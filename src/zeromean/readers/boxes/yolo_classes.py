"""The names of YOLO's class numbers, from a classes.txt or a data.yaml near the labels."""

import re
from collections.abc import Iterator

import yaml

from zeromean.core.errors import BadInput, ZeromeanError
from zeromean.core.source import Context
from zeromean.readers.boxes.annotation import distinct
from zeromean.readers.layouts.words import split_in
from zeromean.readers.listing import Listing, is_archive, list_path
from zeromean.readers.trees import Tree
from zeromean.system import storage

_FILES = ("classes.txt", "data.yaml", "data.yml", "dataset.yaml", "config.yaml", "obj.names", "_darknet.labels")


def class_names(labels: Listing, context: Context) -> list[str]:
    """By the nearest such file. There are none if there is no file."""
    for tree, name in _candidates(labels, context):
        [content] = tree.read_each([name])
        place = storage.shown(f"{tree.root}/{name}")
        if isinstance(content, BadInput):
            raise ZeromeanError(content.fact, content.remedy, place=place)
        try:
            text = content.decode("utf-8-sig")
            names = _of_yaml(text) if name.endswith((".yaml", ".yml")) else text.strip().splitlines()
        except (ValueError, KeyError, yaml.YAMLError):
            remedy = "Save it as UTF-8, with a name for each number from 0."
            raise ZeromeanError("the names of the classes cannot be read.", remedy, place=place) from None
        if names:
            return distinct([(number, name.strip()) for number, name in enumerate(names)])
    return []


def _of_yaml(text: str) -> list[str]:
    document = yaml.load(text, yaml.BaseLoader)  # it reads all as text, so a class `no` stays one
    names = document.get("names", []) if isinstance(document, dict) else []
    if isinstance(names, dict):
        return [str(names[str(number)]) for number in range(len(names))]
    return list(map(str, names)) if isinstance(names, list) else []


def _candidates(labels: Listing, context: Context) -> Iterator[tuple[Tree, str]]:
    """Among the labels, the highest first. Then one folder up, or two if one of them is a split's."""
    among = [name for name in labels.names if name.rpartition("/")[2] in _FILES]
    yield from ((labels.tree, name) for name in sorted(among, key=lambda name: name.count("/")))
    parts = labels.tree.root.replace("\\", "/").split("/")
    levels = 2 if any(map(split_in, parts[-2:])) else 1
    for level in range(1, levels + 1):
        yield from _in_folder(parts[:-level], labels.tree, context)
    # One higher still, the file may be another dataset's, so it must name the folder that these labels are in.
    for tree, name in _in_folder(parts[: -levels - 1], labels.tree, context):
        [content] = tree.read_each([name])
        if isinstance(content, bytes) and re.search(
            rf"[\s'\"/]{re.escape(parts[-levels - 1])}/", content.decode(errors="replace")
        ):
            yield tree, name


def _in_folder(parts: list[str], labels: Tree, context: Context) -> Iterator[tuple[Tree, str]]:
    folder = "/".join(parts)
    if labels.members is not None and any(map(is_archive, parts)):
        listing = list_path(folder, None, context, (), "other")
        yield from ((listing.tree, name) for name in _FILES if name in (listing.tree.members or ()))
    elif folder and not folder.endswith((":", ":/")):  # which would be above a bucket or a host
        store = storage.at(folder)
        yield from ((Tree(folder), name) for name in _FILES if store.kind(f"{folder}/{name}") == "file")
