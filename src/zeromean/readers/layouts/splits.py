"""Finds each file's split by the names of archives, else of folders, else of the files, else by lists of names.

Nothing that stands beside a split joins train unasked.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from zeromean.core.errors import listed
from zeromean.readers.layouts import Reading, question
from zeromean.readers.layouts.globs import glob_of
from zeromean.readers.layouts.lists import lists_among, pictures_by_split, split_of_each
from zeromean.readers.layouts.words import HOLDERS, besides_split, is_no_class, speaks_of_masks, split_in
from zeromean.readers.listing import Listing, is_archive

#: In place of a split, for a folder beside the splits that is none of them.
UNPLACED = ""


class Splits(NamedTuple):
    """The splits of a listing. A folder that is not here has the listing's own split, or train."""

    by_folder: Mapping[str, str] = {}
    #: For each folder within a split's folder, the level of that in its path.
    levels: Mapping[str, int] = {}
    #: The split of every file, where those of one folder differ.
    by_name: Mapping[str, str] = {}
    #: Whether those come from lists.
    are_listed: bool = False


def find_splits(listing: Listing, one_split: bool, may_leave_out: bool) -> Splits:
    """With `one_split` nothing is asked. With `may_leave_out`, what stands beside train's folder is `UNPLACED`."""
    if listing.split:
        return Splits()
    paths = {folder: folder.split("/") if folder else [] for folder, _ in listing.folders}
    archives = {folder: _archive_of(folder) for folder in paths}
    archive_splits = set(map(split_in, set(archives.values())))
    if None not in archive_splits and len(archive_splits) > 1 and not one_split:
        return Splits({folder: split_in(archive) or "train" for folder, archive in archives.items()})
    levels = _split_levels(paths, listing)
    by_folder = {folder: split_in(paths[folder][level]) or "train" for folder, level in levels.items()}
    if one_split or listing.matcher:
        return Splits(by_folder, levels)
    if may_leave_out and "train" in by_folder.values():
        _check_split_folders({folder: paths[folder] for folder in levels}, levels, listing)
        return Splits(dict.fromkeys(paths, UNPLACED) | by_folder, levels)
    if levels:
        _check_split_folders(paths, levels, listing)
        return Splits(by_folder, levels)
    if listing.kind != "table":
        splits_of_files(sorted(set(archives.values())), listing.start)  # asks if only some archives name a split
    if listing.kind == "table" or (listing.kind == "image" and all(map(split_in, listing.names))):
        return Splits(by_name=splits_of_files(listing.names, listing.start))
    return Splits(by_name=_splits_by_lists(listing, may_leave_out) if listing.kind == "image" else {}, are_listed=True)


def _archive_of(folder: str) -> str:
    """The path up to the archive that the folder lies in, if any."""
    parts = folder.split("/")
    return next(("/".join(parts[: level + 1]) for level, part in enumerate(parts) if is_archive(part)), "")


def splits_of_files(names: Iterable[str], start: str) -> dict[str, str]:
    """Each file's split, if their names tell of several. `start` is the path that the names lie below."""
    splits = {name: split_in(name) for name in names}
    if len(set(splits.values())) < 2:
        return {}
    named = {name: split for name, split in splits.items() if split}
    if others := [name for name in splits if name not in named]:
        fact = f"{listed(others, 3)} may or may not belong with {listed(named, 3)}."
        raise question(start, fact, _readings(splits, start))
    return named


def _split_levels(paths: dict[str, list[str]], listing: Listing) -> dict[str, int]:
    """For each folder within a split's folder, the level of that in its path."""
    if not any(map(split_in, {part for path in paths.values() for part in path})):
        return {}
    children = defaultdict[tuple[str, ...], set[str]](set)
    for path in paths.values():
        for level, part in enumerate(path):
            children[tuple(path[:level])].add(part)
    splits = {}
    for parent, names in children.items():
        holds_files = any("/".join([*parent, name]) in paths for name in names if split_in(name))
        splits[parent] = _splits_among(names, may_be_classes=holds_files and listing.kind != "table")
    field_levels = listing.matcher.field_levels if listing.matcher else ()
    levels: dict[str, int] = {}
    for folder, path in paths.items():
        for level, part in enumerate(path):
            parent = tuple(path[:level])
            if part not in splits[parent] or level in field_levels:
                continue
            # Below a split, `train` is a class. But a folder `train` may be divided once more.
            if folder not in levels or (split_in(path[levels[folder]]) == "train" and _are_splits(children[parent])):
                levels[folder] = level
    counting = _counting_levels(paths, levels, listing)
    return {folder: level for folder, level in levels.items() if level in counting}


def _counting_levels(paths: dict[str, list[str]], levels: dict[str, int], listing: Listing) -> set[int]:
    """Where a split has folders at two levels, only one level counts, with all of its splits.

    It is not the few plots in runs/detect/train, nor a lone train/ from which split/train and split/val were made.
    """
    splits, sizes = defaultdict[int, set[str]](set), Counter[int]()
    for folder, names in listing.folders:
        if (level := levels.get(folder)) is not None:
            splits[level].add(str(split_in(paths[folder][level]))[:3])
            sizes[level] += len(names)
    largest, counting = max(sizes.values(), default=0), set[int]()
    for level in sorted(splits, key=lambda level: (2 * sizes[level] < largest, -len(splits[level]), level)):
        if all(splits[level].isdisjoint(splits[other]) for other in counting):
            counting.add(level)
    return counting


def _are_splits(siblings: set[str]) -> bool:
    splits = {None if is_archive(name) else split_in(name) for name in siblings}
    return None not in splits and len(splits) > 1


def _splits_among(siblings: set[str], may_be_classes: bool) -> set[str]:
    """Those of some neighbouring folders that are splits. `bullet_train` beside `bus` is none."""
    if _are_splits(siblings):
        return siblings
    named = {name for name in siblings if split_in(name) and not is_archive(name)}
    if len(siblings) == 1:
        return {name for name in named if besides_split(name) <= {"split"}}
    # `seg` in `seg_train` does no harm if another split has it too.
    rests = Counter(rest for rest, _ in {(besides_split(name), split_in(name)) for name in named})
    named = {name for name in named if besides_split(name) <= HOLDERS or rests[besides_split(name)] > 1}
    # `train` beside `bus` is a vehicle. Beside `unlabeled` it is not.
    is_only_train = [name.lower() for name in named] == ["train"]
    if may_be_classes and is_only_train and not any(map(is_no_class, siblings - named)):
        return set()
    return named


def _check_split_folders(paths: dict[str, list[str]], levels: dict[str, int], listing: Listing) -> None:
    """Asks unless every folder lies in a split's folder, each split has one, and none is still in an archive."""
    tops = sorted({"/".join(paths[folder][: level + 1]) for folder, level in levels.items()})
    parents = {"/".join(top.split("/")[:level]) for top in tops for level in range(top.count("/") + 1)}
    splits = {top: split_in(top) for top in tops}
    for folder in sorted(paths.keys() - levels.keys()):
        ancestors = ("/".join(paths[folder][: level + 1]) for level in range(len(paths[folder])))
        splits[next((ancestor for ancestor in ancestors if ancestor not in parents), "")] = None
    places = Counter((os.path.dirname(top), splits[top]) for top in tops)
    twins = [top for top in tops if places[os.path.dirname(top), splits[top]] > 1]
    archives = [name for name in listing.ignored if name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz"))]
    packed = {name: split_in(name) for name in archives if split_in(name) not in (None, *splits.values())}
    if others := [name or "loose files" for name, split in splits.items() if split is None]:
        fact = f"{listed(others, 3)} may or may not belong with {listed(tops, 3)}."
        readings = [*_largest_alone(splits, listing), *_readings(splits, listing.start)]
    elif twins and not (listing.kind == "table" and set(splits.values()) == {"train"}):
        fact = f"{listed(twins, 4)} are named for the same splits."
        shortest = min(tops, key=lambda top: (splits[top] != "train", len(top)))
        readings = list(_readings(splits | dict.fromkeys(twins) | {shortest: "train"}, listing.start))
        # trainA and trainB may be parts of a table, or classes of pictures.
        joined = next(_readings(splits, listing.start)).options["path"]
        if listing.kind != "table" and all(len(paths[folder]) > level + 1 for folder, level in levels.items()):
            joined = {split: path + "/{label}/*" for split, path in joined.items()}
        elif listing.kind != "table":
            joined = {split: "{label}".join(path.rsplit("*", 1)) + "/*" for split, path in joined.items()}
        if len(set(joined.values())) == len(joined):  # else no glob tells the splits apart
            readings.append(Reading("each split's folders together", {"path": joined}))
    elif packed and "train" in splits.values():
        fact = f"{listed(packed, 3)} may be another split, beside {listed(tops, 3)}."
        raise question(
            listing.shown, fact, [*_readings(splits | packed, listing.start), *_readings(splits, listing.start)]
        )
    else:
        return
    may_be_classes = not any("/" in folder for folder in paths) and not any(
        besides_split(top) & HOLDERS for top in tops
    )
    if listing.kind != "table" and may_be_classes:
        readings.append(Reading("each folder as a class of train", {"path": listing.start + "/{label}/*"}))
    raise question(listing.shown, fact, readings)


def _largest_alone(splits: Mapping[str, str | None], listing: Listing) -> Iterator[Reading]:
    """With no train, a folder named test may be that of some code, and the data all in another."""
    if "train" in splits.values():
        return
    for top in (top for top, split in splits.items() if top and split is None):
        others = [name for name in listing.names if not name.startswith(f"{top}/")]
        if 10 * len(others) >= len(listing.names):
            continue
        loses_labels = any(speaks_of_masks(name) for name in listing.ignored if not name.startswith(f"{top}/"))
        if not loses_labels:
            yield Reading(f"{top!r} alone", {"path": listing.path_of(top)}, others)


def _readings(splits: Mapping[str, str | None], start: str) -> Iterator[Reading]:
    """For files or folders of which only some name their split."""
    by_split = defaultdict[str | None, list[str]](list)
    for name, split in sorted(splits.items(), key=lambda item: item[1] != "train"):
        by_split[split].append(name)
    others = by_split.pop(None, [])
    paths = {str(split): f"{start}/{glob_of(names)}" for split, names in by_split.items()}
    more = {re.sub(r"\W+", "-", name.partition(".")[0]).strip("-"): f"{start}/{name}" for name in others if name}
    if "train" in paths:
        yield Reading(f"the splits {listed(paths)} and nothing else", {"path": dict(paths)})
    if "train" in paths and 0 < len(more) <= 8 and more.keys().isdisjoint(paths):
        yield Reading(f"{listed(more)} held out as well", {"path": paths | more})
    are_files = all(os.path.splitext(name)[1] for name in splits)  # folders beside train's would become classes
    if "train" not in paths or are_files:
        paths.pop("train", None)
        yield Reading("all the rest in train", {"path": {"train": start} | paths})


def _splits_by_lists(listing: Listing, may_leave_out: bool) -> dict[str, str]:
    """By the lists that name each picture once. With `may_leave_out`, other lists are not asked about yet."""
    readings = []
    for folder, lists in lists_among(listing, listing.ignored).items():
        names = list(listing.names)
        pictures = pictures_by_split(lists, names)
        splits = {picture: split for split in pictures for picture in pictures[split]}
        if len(splits) == len(names) == sum(map(len, pictures.values())):
            return splits
        if any(pictures[split] for split in pictures if split != "train"):
            unlisted = sorted(set(names).difference(split_of_each(lists, names)))
            readings.append(Reading(f"the splits that {folder!r} lists", {"lists": folder}, unlisted))
    if readings and not may_leave_out:
        fact = "has lists of pictures to hold out, but they do not name each picture once."
        raise question(listing.shown, fact, sorted(readings, key=lambda reading: len(reading.left_out)))
    return {}
