"""The files of a folder are parts of one table. This asks where they may be versions of it, or different tables."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from zeromean.readers.layouts import Reading, question
from zeromean.readers.layouts.globs import exact_glob
from zeromean.readers.layouts.words import split_of_path
from zeromean.readers.unpacking import COMPRESSED

#: Where a file's name could end: before a separator, or between a word and a number.
_NAME_END = re.compile(r"(?<=[^\W_])(?=[\W_])|(?<=[^\W\d_])(?=\d)")
#: More files than this are parts of one table.
_MOST_TABLES = 20


def check_one_format(names: Sequence[str], start: str) -> None:
    """a.csv beside a.parquet is most likely the same table, whose rows must not count twice."""
    first_of_stem: dict[str, str] = {}
    for name in names:
        stem, _, suffix = name.rpartition(".")
        if stem and not name.endswith(COMPRESSED) and (first := first_of_stem.setdefault(stem, suffix)) != suffix:
            readings = [Reading(f"the .{one} files", {"path": f"{start}/**/*.{one}"}) for one in (first, suffix)]
            raise question(start, f"{name!r} may be a copy of {f'{stem}.{first}'!r}.", readings)


def check_one_version(names: Sequence[str], start: str) -> None:
    """bank.csv may be a sample of bank-full.csv, and train_clean.csv may have the rows of train.csv."""
    if not (originals := dict(_with_originals(names))):
        return
    version, original = next(iter(originals.items()))
    if any(map(split_of_path, names)):
        readings = [
            *_by_split(f"splits with {original!r}", names, originals.keys(), start),
            *_by_split(f"splits with {version!r}", names, set(originals.values()), start),
        ]
    else:
        readings = [_alone(original, start), _alone(version, start)]
    readings.append(Reading("the rows of all files", {"path": f"{start}/**/*"}))
    raise question(start, f"{version!r} may be another version of {original!r}.", readings)


def each_alone(names: Sequence[str], start: str) -> list[Reading]:
    """For files whose columns differ. There are none if that would lose a split."""
    if len(names) > _MOST_TABLES or any(map(split_of_path, names)):
        return []
    return [_alone(name, start) for name in names]


def _alone(name: str, start: str) -> Reading:
    return Reading(f"{name!r} alone", {"path": f"{start}/{name}"})


def _with_originals(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each file whose name continues that of a neighbour in its split, with that neighbour.

    >>> list(_with_originals(["1.csv", "10.csv", "a.csv", "a (2).csv.gz", "a_test.csv", "ab.csv"]))
    [('a (2).csv.gz', 'a.csv')]
    """
    by_stem = {_stem(name): name for name in names}
    for stem, name in by_stem.items():
        for end in _NAME_END.finditer(stem, stem.rfind("/") + 1):
            original = by_stem.get(stem[: end.start()])
            if original and split_of_path(original) == split_of_path(name):
                yield name, original


def _stem(name: str) -> str:
    unpacked = name.rpartition(".")[0] if name.endswith(COMPRESSED) else name
    return unpacked.rpartition(".")[0]


def _by_split(gives: str, names: Sequence[str], without: Collection[str], start: str) -> Iterator[Reading]:
    """The other files that name a split, if train is among them and globs can tell them apart."""
    paths, left_out = defaultdict[str, list[str]](list), []
    for name in names:
        if name not in without and (split := split_of_path(name)):
            paths[split].append(f"{start}/{name}")
        else:
            left_out.append(name)
    everything = [f"{start}/{name}" for name in names]
    splits = sorted(paths, key=lambda split: split != "train")
    globs = {split: exact_glob(paths[split], everything, paths[split][0]) for split in splits}
    if "train" in globs and all(globs.values()):
        yield Reading(gives, {"path": globs}, left_out)
