"""The first pass: each piece is decoded once, or taken from the cache, and checked."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.core.picture import Picture, from_batch
from zeromean.core.schema import Schema
from zeromean.core.source import Engine, Fault, Findings, Piece, Source
from zeromean.routing.load import Load
from zeromean.run import chunks
from zeromean.run.cache import Cache, Entry

_SHOWN, _ENOUGH = 50, 1000


class _Task(NamedTuple):
    piece: Piece
    cache: Cache
    #: Known unless the piece is sure to be new.
    key: str | None
    #: For each of its samples that an earlier piece held, that piece's key.
    holders: dict[str, str]
    stem: str

    def __str__(self) -> str:
        return str(self.piece)


class _Earlier:
    """The pictures of earlier pieces, by the hash of their file. Neighbours mostly share a piece, so one is held."""

    def __init__(self, task: _Task) -> None:
        self._task, self._key, self.recalled = task, "", 0
        self._pictures: dict[str, dict[str, Picture]] = {}

    def __call__(self, digest: str) -> list[Picture] | None:
        if (key := self._task.holders.get(digest)) is None:
            return None
        if key != self._key:
            self._key, self._pictures, cache = key, {}, self._task.cache
            for chunk in entry.chunks if (entry := cache.get(key)) else ():
                for batch in chunks.batches_in(f"{cache.folder}/{chunk.name}"):
                    for content, picture in zip(batch.columns["content"].tolist(), from_batch(batch), strict=True):
                        self._pictures.setdefault(content.decode(), {})[picture.place] = picture
        self.recalled += digest in self._pictures
        return list(self._pictures[digest].values()) if digest in self._pictures else None


def _load(task: _Task) -> tuple[Entry, int]:
    """The piece's entry, and how many of its files or rows were not decoded."""
    if task.key and (entry := task.cache.get(task.key)):
        return entry, entry.findings.count
    findings, earlier = Findings(), _Earlier(task)
    stored = chunks.store(task.cache.folder, task.stem, task.piece.read(findings, earlier))
    entry = Entry(task.piece.key(findings.digests), findings, stored)
    task.cache.put(entry)
    return entry, earlier.recalled


def identify(piece: Piece) -> list[str]:
    return piece.identify()


@dataclass
class Loaded:
    entries: list[Entry] = field(default_factory=list)
    #: Entries that a later build can use too: those of pieces that had to be read twice.
    superseded: list[Entry] = field(default_factory=list)
    reused: list[int] = field(default_factory=list)
    faults: list[tuple[str, Fault]] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(entry.findings.count for entry in self.entries)


def load_all(
    source: Source,
    load: Load,
    engine: Engine,
    cache: Cache,
    digests: Sequence[Sequence[str]] | None,
    scaled: Callable[[Schema], set[str]],
    one_size: bool,
) -> Loaded:
    """`digests` is each piece's, if they are known. With `one_size`, a second image size is an error."""
    holders = cache.holders(cache.entries()) if source.has_samples and digests else {}
    run, loaded, sizes = os.urandom(6).hex(), Loaded(), dict[tuple[int, int], str]()

    def results(places: Sequence[int], label: str) -> Iterator[tuple[Entry, int]]:
        tasks = []
        for at in places:
            piece, own = source.pieces[at], digests[at] if digests else ()
            held = {each: holders[each] for each in own if each in holders}
            tasks.append(_Task(piece, cache, piece.key(own) if digests else None, held, f"{run}-{label}-{at}"))
        faults: list[tuple[Piece, Fault]] = []
        for task, (entry, reused) in zip(tasks, engine.map(label, _load, tasks), strict=True):
            if one_size:
                check_sizes(sizes, entry.chunks, task.piece.folder)
            faults += [(task.piece, fault) for fault in entry.findings.faults]
            if load.on_error == "fail" and len(faults) >= _ENOUGH:
                raise _bad_input(faults, "at least ", _SKIP)
            yield entry, reused

    for entry, reused in results(range(len(source.pieces)), "load"):
        loaded.entries.append(entry)
        loaded.reused.append(reused)
    again = source.settle([entry.findings for entry in loaded.entries], scaled)
    for at, (entry, reused) in zip(again, results(again, "retype"), strict=True):
        loaded.superseded.append(loaded.entries[at])
        loaded.entries[at], loaded.reused[at] = entry, reused
    faults = [
        (piece, fault)
        for piece, entry in zip(source.pieces, loaded.entries, strict=True)
        for fault in entry.findings.faults
    ]
    check_faults(faults, loaded.count, load)
    loaded.faults = [(piece.split, fault) for piece, fault in faults]
    return loaded


_SKIP = "To leave bad input out, set `on-error: skip` in load."


def check_faults(faults: Sequence[tuple[Piece, Fault]], count: int, load: Load) -> None:
    if faults and load.on_error == "fail":
        raise _bad_input(faults, "", _SKIP)
    if len(faults) > load.max_skipped * count:
        share = f"That is {len(faults) / count:.1%} of the input, more than `max-skipped: {load.max_skipped:g}`."
        raise _bad_input(faults, "", f"{share} Mend the input, or raise that.")


def _bad_input(faults: Sequence[tuple[Piece, Fault]], bound: str, advice: str) -> ZeromeanError:
    lines, remedy = [], ""
    for piece, fault in faults[:_SHOWN]:
        lines.append(
            f"{piece.folder}{fault.place()}: {fault.fact}" + (f"\n  {fault.remedy}" if fault.remedy != remedy else "")
        )
        remedy = fault.remedy
    if len(faults) > 1:
        noun = "files" if faults[0][1].line is None else "rows"
        shown = f", the first {_SHOWN} above" if len(faults) > _SHOWN else ""
        advice = f"There are {bound}{len(faults):,} bad {noun}{shown}. {advice}"
    return ZeromeanError("\n".join([*lines, advice]))


def check_sizes(sizes: dict[tuple[int, int], str], stored: Sequence[chunks.Chunk], folder: str = "") -> None:
    """Adds the chunks' image sizes to `sizes`, which may hold only one."""
    for height, width, name in (size for chunk in stored for size in chunk.sizes):
        sizes.setdefault((height, width), folder + name)
    if len(sizes) > 1:
        one, other = (f"{name} is {height} x {width}" for (height, width), name in list(sizes.items())[:2])
        raise ZeromeanError(
            f"{one}, but {other}. A build needs one size.\n"
            "  Add `resize: {shorter: 256}` and `center-crop: {size: 224}`, or `pad` or `tile`."
        )
