"""Split lists: text files such as ImageSets/Main/val.txt, whose lines name the pictures of a split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from zeromean.readers.images.pairing import partners, plain
from zeromean.readers.layouts import Reading
from zeromean.readers.layouts.words import SPLITS, speaks_of_masks
from zeromean.readers.listing import Listing, is_table

#: The lists of one folder: each split with the names on its lines.
Lists: TypeAlias = dict[str, list[str]]


def lists_among(listing: Listing, names: Iterable[str]) -> dict[str, Lists]:
    """By the path of their folder. trainval.txt stands in for a train.txt that is not there."""
    by_folder = defaultdict[str, Lists](dict)
    for name in names:
        word, _, suffix = name.rpartition("/")[2].lower().partition(".")
        if suffix == "txt" and word in (*SPLITS, "trainval"):
            lines = listing.read(name).decode("utf-8-sig", "replace").splitlines()
            lists = by_folder[listing.path_of(name).rpartition("/")[0]]
            lists.setdefault(SPLITS.get(word, "train"), [line.split()[0] for line in lines if line.strip()])
    return by_folder


def pictures_by_split(lists: Lists, pictures: Sequence[str]) -> dict[str, list[str]]:
    """A line with no folder or suffix names all pictures of that name."""
    by_split, stems = {}, list(map(_stem, pictures))
    for split, lines in lists.items():
        places, bare = partners(pictures, dict.fromkeys(lines)), set(lines)
        rows = zip(pictures, places, stems, strict=True)
        by_split[split] = [picture for picture, place, stem in rows if place is not None or stem in bare]
    return by_split


def split_of_each(lists: Lists, pictures: Sequence[str]) -> dict[str, str]:
    """A picture on two lists is held out. One on no list has no split, unless train has no list."""
    by_split = pictures_by_split(lists, pictures)
    splits = dict.fromkeys(by_split.pop("train", pictures), "train")
    return splits | {picture: split for split, members in by_split.items() for picture in members}


def keeping_lists(readings: Iterable[Reading], listing: Listing, by_key: dict[str, list[str]]) -> Iterator[Reading]:
    """Adds `lists` to the readings, since a folder below the lists or a pattern would not find them again.

    `by_key` has the pictures by their key in `path`. Where folders give the splits, lists do not count.
    """
    by_folder = lists_among(listing, listing.ignored) if len(by_key) == 1 and not listing.split else {}
    pictures = list(chain(*by_key.values())) if by_folder else []
    stems, named = set(map(_stem, pictures)), {}
    for folder, lists in by_folder.items():
        if any(not stems.isdisjoint(map(_stem, lines)) for split, lines in lists.items() if split != "train"):
            named[folder] = {_stem(line) for lines in lists.values() for line in lines} if "train" in lists else stems
    for reading in readings:
        path = reading.options.get("path")
        has_own_splits = (isinstance(path, dict) and len(path) > 1) or "lists" in reading.options
        if not named or has_own_splits or not (path or reading.left_out):
            yield reading
        elif not (isinstance(path, str) and (is_table(path) or path.endswith(".txt"))):  # lists divide no table
            yield _with_lists(reading, named, pictures)


def _with_lists(reading: Reading, named: dict[str, set[str]], pictures: Sequence[str]) -> Reading:
    """`named` has the stems on each folder's lists. VOC has one folder for masks, and others for other tasks."""
    left_out = set(reading.left_out)
    taken = {_stem(picture) for picture in pictures if picture not in left_out}

    def fit(folder: str) -> tuple[bool, int]:
        is_for_masks = speaks_of_masks(folder.rpartition("/")[2])
        return is_for_masks == ("masks" in reading.options), -len(named[folder] ^ taken)

    folder = max(named, key=fit)
    options = reading.options | {"lists": folder}
    if named[folder] <= taken:  # what would have been skipped is on no list
        options = {option: value for option, value in options.items() if option not in ("on-error", "max-skipped")}
    unlisted = [picture for picture in pictures if picture not in left_out and _stem(picture) not in named[folder]]
    gives = reading.gives + ", as far as the lists go" * bool(unlisted)
    return Reading(gives, options, [*reading.left_out, *unlisted])


def _stem(name: str) -> str:
    """A list may or may not give the suffix."""
    return re.sub(r".*[/\\]|\.[A-Za-z]\w{1,4}$", "", plain(name))
