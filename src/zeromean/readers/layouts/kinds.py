"""Which of a folder's files are its data, where it holds several kinds or copies."""

import re

from zeromean.core.errors import ZeromeanError, listed
from zeromean.readers.layouts import Reading, question
from zeromean.readers.layouts.words import split_in
from zeromean.readers.names import Names
from zeromean.readers.unpacking import COMPRESSED

#: So few files beside an archive may be its preview or its labels.
_FEW = 8
_MAYBE_TABLES = (".txt", ".dat", ".data")
#: The files of these formats hold deleted rows too. Only their logs tell which.
_VERSIONED = {"Delta": r"_delta_log/", "Hudi": r"\.hoodie/", "Iceberg": r"metadata/[^/]*\.metadata\.json"}


def choose(by_kind: dict[str, Names], wanted: str | None) -> str | None:
    """The kind that the options ask for, else the commonest."""
    if wanted and by_kind.get(wanted):
        return wanted
    if wanted and by_kind.get("archive"):
        return "archive"
    kinds = [kind for kind in ("image", "array", "table", "archive") if by_kind.get(kind)]
    return max(kinds, key=lambda kind: len(by_kind[kind]), default=None)


def opens_archives(by_kind: dict[str, Names], wanted: str | None) -> bool:
    """Many loose files beside an archive are most likely its content, unpacked."""
    kind = choose(by_kind, wanted)
    are_few = kind is not None and kind != wanted and len(by_kind[kind]) <= _FEW
    if are_few and kind == "image":  # a preview lies at the top, and samples in folders
        are_few = sum("/" in name for name in by_kind[kind]) < 2
    return kind == "archive" or ("archive" in by_kind and are_few)


def check_not_both(path: str, loose: dict[str, Names], members: dict[str, Names], archives: Names) -> None:
    """Tables or arrays beside an archive of others may be the data as well as those."""
    kind = choose(members, None)
    inside = {name.rpartition("/")[2] for name in members.get(kind or "", ())} if kind != "image" else set()
    others = [name for name in loose.get(kind or "", ()) if name.rpartition("/")[2] not in inside]
    if inside and (others := [name for name in others if not is_sample_submission(name)]):
        readings = [Reading(f"{name!r} alone", {"path": f"{path}/{name}"}) for name in [*archives[:4], *others]]
        raise question(path, f"holds {kind}s both in {listed(archives, 3)} and beside.", readings)


def without_copies(names: Names, ignored: list[str]) -> Names:
    """Without a compressed file that lies beside its unpacked form, and a competition's sample of an answer."""
    everything = set(names)
    spare = {name for name in names if name.endswith(COMPRESSED) and name.rpartition(".")[0] in everything}
    if "train" in bytes(names).decode(errors="replace").lower():
        spare |= {name for name in names if is_sample_submission(name) and "train" not in name.rpartition("/")[2]}
    if len(spare) == len(names):
        return names
    ignored += sorted(spare)
    return Names.of(name for name in names if name not in spare)


def check_no_text_splits(names: list[str], start: str) -> None:
    """train.txt and test.txt may be tables or prose. Whoever names train's file alone loses the others."""
    by_split = [(split_in(name), name) for name in names if name.lower().endswith(_MAYBE_TABLES) and split_in(name)]
    paths = {split: f"{start}/{name}" for split, name in sorted(by_split, key=lambda pair: pair[0] != "train")}
    if "train" in paths and len(paths) == len(by_split):
        left_out = [name for name in names if f"{start}/{name}" not in paths.values()]
        reading = Reading("a table in each", {"path": paths}, left_out)
        raise question(start, "holds text files that are named like splits, but not like tables.", [reading])


def check_not_versioned(others: list[str], shown: str) -> None:
    for format, mark in _VERSIONED.items():
        if any(re.search(f"(^|/){mark}", name) for name in others):
            remedy = "Export its current rows as plain Parquet files, with the library that wrote it."
            raise ZeromeanError(f"is a table of {format}, whose files hold deleted rows too.", remedy, place=shown)


def is_sample_submission(name: str) -> bool:
    """A competition's example of an answer, which is not data."""
    return "submission" in name.rpartition("/")[2].lower()
