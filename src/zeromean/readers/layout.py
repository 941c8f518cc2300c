"""What the folders of a listing say: each file's split and class."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import countOf
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError, listed
from zeromean.readers.listing import Listing, is_archive
from zeromean.readers.names import Names

SPLITS = ("train", "val", "valid", "validation", "test")
_MAPPING = "Say which is which, as in `path: {train: ..., test: ...}`."


class Group(NamedTuple):
    """Neighbouring files of one split and class."""

    listing: Listing
    split: str
    label: str | None
    names: Names


def split_in(name: str) -> str | None:
    """The split that the name of a table, array or archive tells of, as `test-00001.parquet` does."""
    words = re.findall("t10k|[a-z]+", name.rpartition("/")[2].lower())
    told = {{"t10k": "test", "training": "train", "testing": "test"}.get(word, word) for word in words} & set(SPLITS)
    return told.pop() if len(told) == 1 else None


def splits_of_files(names: Iterable[str], shown: str) -> dict[str, str]:
    """Each file's split, where their names tell of several. Joining those would leak the test set into the fit."""
    told = {name: split_in(name) for name in names}
    if len(set(told.values())) < 2 or set(told.values()) == {"train", None}:
        return {}
    if None in told.values():
        held_out = [name for name, split in told.items() if split not in (None, "train")]
        others = [name for name, split in told.items() if split is None]
        raise ZeromeanError(f"{shown}: {listed(held_out, 3)} may be held out, beside {listed(others, 3)}. {_MAPPING}")
    return {name: split for name, split in told.items() if split}


class _Folder(NamedTuple):
    listing: Listing
    split: str
    #: Its way down from the split's own folder.
    path: list[str]
    names: Names


def arrange(listings: list[Listing], one_split: bool = False) -> list[Group]:
    """Every file in a group, in the order of the names."""
    folders = [folder for listing in listings for folder in _folders(listing, one_split)]
    depths = _class_depths(folders)
    return [
        Group(listing, "train" if one_split else split, next(iter(path[depths[split] :]), None), names)
        for listing, split, path, names in folders
    ]


def _folders(listing: Listing, one_split: bool) -> Iterator[_Folder]:
    """A split is told by a mapping, else by folders, else by the names of tables or archives."""
    runs = list(_alike(listing.names, lambda name: name.rpartition("/")[0]))
    paths = {folder: [part for part in folder.split("/") if part and not is_archive(part)] for folder, _ in runs}
    by_folder = {} if listing.split else _split_folders(paths, listing.shown, one_split)
    by_name: dict[str, str] = {}
    if not (listing.split or by_folder or one_split):
        holders = listing.names if listing.kind == "table" else filter(None, map(_archive_of, paths))
        by_name = splits_of_files(holders, listing.shown)
    for folder, names in runs:
        split = listing.split or by_folder.get(folder) or by_name.get(_archive_of(folder)) or "train"
        for own, alike in _alike(names, lambda name: by_name.get(name, "")) if by_name else [("", names)]:
            yield _Folder(listing, own or split, paths[folder], alike)


def _alike(names: Names, key: Callable[[str], str]) -> Iterator[tuple[str, Names]]:
    """The runs of neighbours with one key."""
    stop = 0
    for own, run in groupby(map(key, names)):
        start, stop = stop, stop + countOf(run, own)
        yield own, names[start:stop]


def _class_depths(folders: list[_Folder]) -> dict[str, int]:
    """For each split, how many wrapping folders lie above its classes."""
    by_split: dict[str, list[_Folder]] = {}
    for folder in folders:
        by_split.setdefault(folder.split, []).append(folder)
    depths = {}
    for split, own in by_split.items():
        depth = _wrappers([folder.path for folder in own])
        tops = {"".join(folder.path[depth : depth + 1]) for folder in own}
        depths[split] = depth + (len(tops) == 1 and _names_the_whole(tops.pop(), own[0].listing))
    # A split of one class must not lose it as a wrapper: that folder's name is a class elsewhere.
    classes = {path[depths[split]] for _, split, path, _ in folders if len(path) > depths[split]}
    return {
        split: next((at for at in range(depths[split]) if own[0].path[at] in classes), depths[split])
        for split, own in by_split.items()
    }


def _names_the_whole(folder: str, listing: Listing) -> bool:
    """Whether a lone folder is no class, as `photos` in photos.zip and `test` in the split test are not."""
    archive = listing.shown.rpartition("/")[2]
    return bool(folder and (split_in(folder) or (is_archive(archive) and archive.startswith(f"{folder}."))))


def _archive_of(folder: str) -> str:
    return next(filter(is_archive, folder.split("/")), "")


def _wrappers(paths: list[list[str]]) -> int:
    """How many lone folders, which hold only folders, lie above the rest."""
    depth = 0
    while all(len(path) > depth + 1 and path[depth] == paths[0][depth] for path in paths):
        depth += 1
    return depth


def _word(folder: str) -> str:
    """Hive writes the folder of a split as `split=train`."""
    return folder.rpartition("=")[2].lower()


def _split_folders(paths: dict[str, list[str]], shown: str, lenient: bool) -> dict[str, str]:
    """The split of each folder, if the top folders are splits. Their paths then lose that part."""
    first = next(iter(paths.values()))
    deepest = _wrappers(list(paths.values()))
    for depth in range(deepest + 1):
        tops = {_word(path[depth]) if len(path) > depth else "" for path in paths.values()}
        # A lone `train` may wrap the real splits.
        if tops <= set(SPLITS) and not (depth < deepest and _word(first[depth + 1]) in SPLITS):
            splits = {folder: _word(path[depth]) for folder, path in paths.items()}
            for path in paths.values():
                del path[: depth + 1]
            return splits
    if len(named := tops & set(SPLITS)) > 1 and not lenient:
        others = sorted(top or "loose files" for top in tops - named)
        raise ZeromeanError(
            f"{shown}: {listed(sorted(named))} look like splits, but lie beside {listed(others)}. {_MAPPING}"
        )
    return {}
