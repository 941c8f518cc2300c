"""Which split the names of files and folders tell of. It follows the rule in `questions.py`."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from zeromean.core.errors import listed
from zeromean.readers.images.pairing import partners
from zeromean.readers.listing import Listing, is_archive
from zeromean.readers.questions import Reading, question

_SPLITS = {word: word for word in ("train", "val", "valid", "validation", "dev", "eval", "holdout", "test")}
_SPLITS |= {"training": "train", "testing": "test", "t10k": "test", "validate": "val", "evaluation": "eval"}
_WORD = re.compile(r"t10k|(?:train|val|test)(?=(?:set|data|im[ag]|annot|mask|label))|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
#: Folders named with these words alone hold pictures of any class.
_HOLDERS = {"image", "images", "img", "imgs", "jpeg", "jpg", "png", "data", "dataset", "set", "part", "split"}
_UNLABELLED = {"unlabeled", "unlabelled", "unknown", "extra", "pred", "predict", "prediction", "public", "private"}


def words_in(name: str) -> list[str]:
    """
    >>> words_in("JPEGImages/trainannot_2017")
    ['jpeg', 'images', 'train', 'annot']
    """
    return [word.lower() for word in _WORD.findall(name)]


def split_in(name: str) -> str | None:
    """The split that a file's or a folder's name tells of, as `test-00001.parquet` and `Training` do."""
    told = {_SPLITS[word] for word in words_in(name.rpartition("/")[2]) if word in _SPLITS}
    return told.pop() if len(told) == 1 else None


def split_of_path(path: str) -> str | None:
    """By the first of its folders that tells one, or else by its name."""
    return next(filter(None, map(split_in, path.split("/"))), None)


def besides_split(name: str) -> frozenset[str]:
    return frozenset(words_in(name)).difference(_SPLITS)


def splits_of_files(names: Iterable[str], start: str) -> dict[str, str]:
    """Each file's split, where their names tell of several. `start` is the path that the names lie below."""
    told = {name: split_in(name) for name in names}
    if len(set(told.values())) < 2:
        return {}
    if None in told.values():
        named = [name for name in told if told[name]]
        fact = f"{listed((name for name in told if not told[name]), 3)} may or may not belong with {listed(named, 3)}."
        raise question(start, fact, _split_readings(told, start))
    return {name: split for name, split in told.items() if split}


def _split_readings(told: Mapping[str, str | None], start: str) -> Iterator[Reading]:
    """For files or folders of which only some tell their split."""
    by_split = defaultdict[str | None, list[str]](list)
    for name, split in told.items():
        by_split[split].append(name)
    others = by_split.pop(None, [])
    paths = {str(split): f"{start}/{glob_of(names)}" for split, names in by_split.items()}
    paths = dict(sorted(paths.items(), key=lambda item: item[0] != "train"))
    if "train" in paths:
        yield Reading(f"the splits {listed(paths)} and nothing else", {"path": paths})
    more = {re.sub(r"\W+", "-", name.partition(".")[0]).strip("-"): f"{start}/{name}" for name in others if name}
    if "train" in paths and 0 < len(more) <= 8 and more.keys().isdisjoint(paths):
        yield Reading(f"{listed(more)} held out as well", {"path": paths | more})
    if "train" not in paths or all(os.path.splitext(name)[1] for name in told):  # folders would become classes
        held_out = {split: path for split, path in paths.items() if split != "train"}
        yield Reading("all the rest in train", {"path": {"train": start} | held_out})


def glob_of(names: Sequence[str]) -> str:
    """Level by level, what the names begin and end with."""
    levels = []
    for level in zip(*(name.split("/") for name in names), strict=False):
        first = _shared_start(level)
        last = _shared_start([part[len(first) :][::-1] for part in level])[::-1]
        middle = next((f"*{word}*" for word in _SPLITS if all(word in part[len(first) :] for part in level)), "*")
        levels.append(first if len(set(level)) == 1 else first + (middle if not split_in(first + last) else "*") + last)
    return "/".join(levels)


def _shared_start(texts: Sequence[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (of letters, not of folders)


class Told(NamedTuple):
    """The splits of a listing. A folder that is not here has the listing's own split, or train."""

    by_folder: dict[str, str]
    #: For each folder that lies in a split's folder, the level of that.
    levels: dict[str, int]
    #: Where the files of one folder differ: the split of every file.
    by_name: dict[str, str]


def tell_splits(listing: Listing, paths: dict[str, list[str]], one_split: bool) -> Told:
    """By the names of archives, else by folders, else by the files' names or by lists of them.

    Args:
        paths: Each folder that holds files, with the parts of its path.
        one_split: All will be one split, so nothing is asked.
    """
    if listing.split:
        return Told({}, {}, {})
    archives = {folder: archive_of(folder) for folder in paths}
    archive_splits = set(map(split_in, set(archives.values())))
    if None not in archive_splits and len(archive_splits) > 1 and not one_split:
        return Told({folder: split_in(archive) or "train" for folder, archive in archives.items()}, {}, {})
    levels, may_ask = _split_levels(paths, listing), not (one_split or listing.matcher)
    if levels and may_ask:
        _check_split_folders(paths, levels, listing)
    if levels or not may_ask:
        return Told({folder: split_in(paths[folder][level]) or "train" for folder, level in levels.items()}, levels, {})
    if listing.kind != "table":
        splits_of_files(sorted(set(archives.values())), listing.start)  # asks if only some archives tell theirs
    return Told({}, {}, _splits_by_name(listing))


def archive_of(folder: str) -> str:
    parts = folder.split("/")
    return next(("/".join(parts[: level + 1]) for level, part in enumerate(parts) if is_archive(part)), "")


def _split_levels(paths: dict[str, list[str]], listing: Listing) -> dict[str, int]:
    """For each folder that lies in a split's folder, the level of that."""
    if not any(map(split_in, {part for path in paths.values() for part in path})):
        return {}
    siblings = defaultdict[tuple[str, ...], set[str]](set)
    for path in paths.values():
        for level, part in enumerate(path):
            siblings[tuple(path[:level])].add(part)
    splits, dividing = {}, set()
    for parent, names in siblings.items():
        holds_files = any("/".join([*parent, name]) in paths for name in names if split_in(name))
        splits[parent] = _splits_among(names, may_be_classes=holds_files and listing.kind != "table")
        if splits[parent] == names and len(set(map(split_in, names))) > 1:
            dividing.add(parent)
    fixed = listing.matcher.field_levels if listing.matcher else ()
    levels: dict[str, int] = {}
    for folder, path in paths.items():
        for level, part in enumerate(path):
            parent = tuple(path[:level])
            # Below a split, `train` is a class. But a folder `train` may be divided once more.
            is_free = folder not in levels or (parent in dividing and split_in(path[levels[folder]]) == "train")
            if part in splits[parent] and is_free and level not in fixed:
                levels[folder] = level
    return levels


def _splits_among(siblings: set[str], may_be_classes: bool) -> set[str]:
    """Those of some neighbouring folders that are splits. `bullet_train` beside `bus` is none."""
    named = {name for name in siblings if split_in(name) and not is_archive(name)}
    if len(siblings) == 1:
        return {name for name in named if besides_split(name) <= {"split"}}
    if named == siblings and len(set(map(split_in, named))) > 1:
        return named
    rests = Counter(rest for rest, _ in {(besides_split(name), split_in(name)) for name in named})
    named = {name for name in named if besides_split(name) <= _HOLDERS or rests[besides_split(name)] > 1}
    # `train` beside `bus` is a vehicle. Beside `unlabeled` it is not.
    is_only_train = [name.lower() for name in named] == ["train"]
    if may_be_classes and is_only_train and not any(map(is_holder, siblings - named)):
        return set()
    return named


def is_holder(folder: str) -> bool:
    """Whether its name says that it is no class."""
    words = set(words_in(folder))
    return bool(words) and words <= _HOLDERS | _UNLABELLED | _SPLITS.keys()


def _check_split_folders(paths: dict[str, list[str]], levels: dict[str, int], listing: Listing) -> None:
    """Nothing beside a split joins train unasked, and two folders of one split may differ in anything."""
    tops = {"/".join(paths[folder][: level + 1]) for folder, level in levels.items()}
    above = {"/".join(top.split("/")[:level]) for top in tops for level in range(top.count("/") + 1)}
    told: dict[str, str | None] = {top: split_in(top) for top in sorted(tops)}
    for folder in sorted(paths.keys() - levels.keys()):
        ways = ("/".join(paths[folder][: level + 1]) for level in range(len(paths[folder])))
        told[next((way for way in ways if way not in above), "")] = None
    packed = [name for name in listing.ignored if name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz"))]
    packed = [name for name in packed if split_in(name) not in (None, *told.values())]
    places = Counter((top.rpartition("/")[0], told[top]) for top in tops)
    twins = [top for top in told if places[top.rpartition("/")[0], told[top]] > 1]
    if others := [name or "loose files" for name, split in told.items() if split is None]:
        fact = f"{listed(others, 3)} may or may not belong with {listed(sorted(tops), 3)}."
        readings = list(_split_readings(told, listing.start))
    elif twins and not (listing.kind == "table" and set(told.values()) == {"train"}):
        fact = f"{listed(twins, 4)} are named for the same splits."
        apart = {top: None if top in twins else split for top, split in told.items()}
        apart[min(told, key=lambda top: (told[top] != "train", len(top)))] = "train"
        readings = list(_split_readings(apart, listing.start))
        joined = next(_split_readings(told, listing.start)).options["path"]
        if listing.kind == "table":
            readings.append(Reading("each split's folders together", {"path": joined}))
        else:
            classes = {split: "{label}".join(path.rsplit("*", 1)) + "/*" for split, path in joined.items()}
            readings.append(Reading("the rest of their names as classes", {"path": classes}))
    elif packed and "train" in told.values():
        fact = f"{listed(packed, 3)} may be another split, beside {listed(sorted(tops), 3)}."
        with_packed = next(_split_readings(told | {name: split_in(name) for name in packed}, listing.start))
        raise question(listing.shown, fact, [with_packed, *_split_readings(told, listing.start)])
    else:
        return
    if listing.kind != "table" and all(top in paths for top in tops) and len(above) == 1:
        readings.append(Reading("each folder as a class of train", {"path": listing.start + "/{label}/*"}))
    raise question(listing.shown, fact, readings)


def _splits_by_name(listing: Listing) -> dict[str, str]:
    """Each file's split, or nothing."""
    if listing.kind == "table":
        return splits_of_files(listing.names, listing.start)
    if listing.kind != "image":
        return {}
    if all(map(split_in, listing.names)):  # as train_001.png and test_001.png do
        return splits_of_files(listing.names, listing.start)
    return _splits_by_list(listing)


def _splits_by_list(listing: Listing) -> dict[str, str]:
    """By files such as ImageSets/Main/val.txt, whose lines name the pictures."""
    by_folder = defaultdict[str, dict[str, str]](dict)
    for name in listing.ignored:
        folder, _, base = name.lower().rpartition("/")
        if base.endswith(".txt") and (base[:-4] in _SPLITS or base == "trainval.txt"):
            by_folder[folder].setdefault(_SPLITS.get(base[:-4], "train"), name)
    names, doubt = list(listing.names) if by_folder else [], None
    for lists in by_folder.values():
        rows = {split: _listed_in(listing, name, names) for split, name in lists.items()}
        told = {names[row]: split for split in rows for row in rows[split]}
        if len(told) == len(names) == sum(map(len, rows.values())):
            return told
        doubt = doubt or next((lists[split] for split in rows if split != "train" and rows[split]), None)
    if doubt:
        fact = f"{doubt!r} lists pictures to hold out, but the lists do not name each picture once."
        raise question(listing.shown, fact, [Reading("all pictures in train", {"path": {"train": listing.start}})])
    return {}


def _listed_in(listing: Listing, file: str, names: list[str]) -> list[int]:
    is_readable = listing.tree.members is None or file in listing.tree.members
    content = next(listing.tree.read_each([file])) if is_readable else None
    lines = content.decode("utf-8-sig", "replace").splitlines() if isinstance(content, bytes) else []
    places = partners(names, (line.split()[0] for line in lines if line.strip()))
    return [row for row, place in enumerate(places) if place is not None]
