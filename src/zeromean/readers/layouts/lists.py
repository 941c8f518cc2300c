"""Split lists: text files such as ImageSets/Main/val.txt, whose lines name the pictures of a split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from zeromean.core.errors import listed
from zeromean.readers.images.pairing import partners, plain
from zeromean.readers.layouts import Reading
from zeromean.readers.layouts.words import SPLITS, speaks_of_masks, words_in
from zeromean.readers.listing import Listing, is_table

#: The lists of one folder: each split with the names on its lines.
Lists: TypeAlias = dict[str, list[str]]

_LAST_WORD = re.compile(r"[-_.][A-Za-z][A-Za-z\d]*(?=\.\w+$)")


def lists_among(listing: Listing, names: Iterable[str]) -> dict[str, Lists]:
    """By the path of their folder. trainval.txt stands in for a train.txt that is not there."""
    by_folder = defaultdict[str, Lists](dict)
    for name in names:
        word, _, suffix = name.rpartition("/")[2].lower().partition(".")
        if suffix == "txt" and word in (*SPLITS, "trainval"):
            lists = by_folder[listing.path_of(name).rpartition("/")[0]]
            lists.setdefault(SPLITS.get(word, "train"), names_on(listing.read(name)))
    return by_folder


def names_on(text: bytes) -> list[str]:
    """The first word of each line. A class or a mask's name may follow it."""
    return [line.split()[0] for line in text.decode("utf-8-sig", "replace").splitlines() if line.strip()]


def pictures_by_split(lists: Lists, pictures: Sequence[str]) -> dict[str, list[str]]:
    """A line with no folder or suffix names all pictures of that name."""
    by_split, as_listed = {}, _as_listed(pictures, chain(*lists.values()))
    stems = {name: _stem(name) for name in as_listed.values()}
    for split, lines in lists.items():
        places, bare = partners(list(stems), dict.fromkeys(lines)), set(lines)
        named = {name for name, place in zip(stems, places, strict=True) if place is not None or stems[name] in bare}
        by_split[split] = [picture for picture in pictures if as_listed[picture] in named]
    return by_split


def _as_listed(pictures: Sequence[str], lines: Iterable[str]) -> dict[str, str]:
    """A line that names no picture may name a sample, whose pictures each add a word.

    >>> _as_listed(["a/7_left.png", "a/7_right.png", "a/8.png", "a/8_copy.png"], ["7.png", "8.png"])
    {'a/7_left.png': 'a/7.png', 'a/7_right.png': 'a/7.png', 'a/8.png': 'a/8.png', 'a/8_copy.png': 'a/8_copy.png'}
    """
    as_listed, stems = {picture: picture for picture in pictures}, set(map(_stem, lines))
    if samples := stems.difference(map(_stem, pictures)):
        for picture in pictures:
            if _stem(sample := _LAST_WORD.sub("", picture)) in samples and _stem(picture) not in stems:
                as_listed[picture] = sample
    return as_listed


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
    all_lines = (line for lists in by_folder.values() for lines in lists.values() for line in lines)
    stem_of = {picture: _stem(name) for picture, name in _as_listed(pictures, all_lines).items()}
    stems, named = set(stem_of.values()), {}
    for folder, lists in by_folder.items():
        if any(not stems.isdisjoint(map(_stem, lines)) for split, lines in lists.items() if split != "train"):
            named[folder] = {_stem(line) for lines in lists.values() for line in lines} if "train" in lists else stems
    for reading in readings:
        path = reading.options.get("path")
        has_own_splits = (isinstance(path, dict) and len(path) > 1) or "lists" in reading.options
        if not named or has_own_splits or not (path or reading.left_out):
            yield reading
        elif not (isinstance(path, str) and (is_table(path) or path.endswith(".txt"))):  # lists divide no table
            yield _with_lists(reading, named, stem_of)


def _with_lists(reading: Reading, named: dict[str, set[str]], stem_of: dict[str, str]) -> Reading:
    """`named` has the stems on each folder's lists. VOC has one folder for masks, and others for other tasks."""
    left_out = set(reading.left_out)
    taken = {stem for picture, stem in stem_of.items() if picture not in left_out}

    def fit(folder: str) -> tuple[bool, int]:
        is_for_masks = speaks_of_masks(folder.rpartition("/")[2])
        return is_for_masks == ("masks" in reading.options), -len(named[folder] ^ taken)

    folder = max(named, key=fit)
    options = reading.options | {"lists": folder}
    if named[folder] <= taken:  # what would have been skipped is on no list
        options = {option: value for option, value in options.items() if option not in ("on-error", "max-skipped")}
    unlisted = [picture for picture, stem in stem_of.items() if picture not in left_out and stem not in named[folder]]
    gives = reading.gives + ", as far as the lists go" * bool(unlisted)
    return Reading(gives, options, [*reading.left_out, *unlisted])


def unread_splits(listing: Listing) -> str:
    """A sentence on the files that are named like train_test_split.yaml, if there are any. No two have one form."""
    names = [name for name in listing.ignored if name.lower().endswith((".json", ".yaml", ".yml", ".mat", ".pkl"))]
    names = [name for name in names if not {"split", "splits"}.isdisjoint(words_in(name.rpartition("/")[2]))]
    return f"{listed(names, 2)} may give splits, but is not read: write them as files for `lists`." if names else ""


def _stem(name: str) -> str:
    """A list may or may not give the suffix."""
    return re.sub(r".*[/\\]|\.[A-Za-z]\w{1,4}$", "", plain(name))
