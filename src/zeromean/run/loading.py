"""The first pass: each piece is decoded once, or taken from the cache, and checked."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zeromean.core.errors import ZeromeanError
from zeromean.core.hashing import apart
from zeromean.core.picture import Picture, from_batch
from zeromean.core.schema import Schema
from zeromean.core.source import Engine, Fault, Findings, Piece, Source
from zeromean.routing.load import Load
from zeromean.run import chunks
from zeromean.run.cache import Cache, Entry
from zeromean.run.chunks import Rows

_SHOWN, _ENOUGH = 50, 1000


class _Task(NamedTuple):
    piece: Piece
    cache: Cache
    #: Known unless the piece is sure to be new.
    key: str | None
    #: For the hash of each of its files that an earlier piece held, that piece's key.
    holders: dict[str, str]
    stem: str

    def __str__(self) -> str:
        return str(self.piece)


class _Earlier:
    """The pictures of earlier pieces, by the hash of their file. Neighbours mostly share a piece, so one is held."""

    def __init__(self, task: _Task) -> None:
        self._task, self._key, self.recalled = task, "", 0
        #: By hash and by name, since two files may have one content.
        self._pictures: dict[str, dict[str, list[Picture]]] = {}

    def __call__(self, digest: str) -> list[Picture] | None:
        if (key := self._task.holders.get(digest[:32])) is None:
            return None
        if key != self._key:
            self._key, self._pictures, cache = key, {}, self._task.cache
            for chunk in entry.chunks if (entry := cache.get(key)) else ():
                for batch in chunks.batches_in(f"{cache.folder}/{chunk.name}"):
                    contents, names = batch.columns["content"].tolist(), batch.columns["scene"].tolist()
                    for content, name, picture in zip(contents, names, from_batch(batch), strict=True):
                        self._pictures.setdefault(content.decode(), {}).setdefault(name, []).append(picture)
        self.recalled += digest in self._pictures
        return next(iter(self._pictures.get(digest, {}).values()), None)


def _load(task: _Task) -> tuple[Entry, int]:
    """The piece's entry, and how many of its files or rows were not decoded."""
    if task.key and (entry := task.cache.get(task.key)):
        return entry, entry.findings.count
    findings, earlier = Findings(), _Earlier(task)
    stored = chunks.store(task.cache.folder, task.stem, task.piece.read(findings, earlier))
    entry = Entry(task.piece.key(findings.digests), findings, stored)
    task.cache.put(entry)
    return entry, earlier.recalled


def _identify(piece: Piece) -> bytes:
    return piece.identify()


def identify_all(source: Source, engine: Engine) -> list[bytes]:
    """Each piece's digests, with nothing decoded. A table was hashed when it was cut."""
    return list(engine.map("hash", _identify, source.pieces)) if source.has_samples else [b""] * len(source.pieces)


@dataclass(frozen=True)
class Loaded:
    splits: dict[str, list[Rows]]
    #: The height and width of the first image.
    size: tuple[int, int]
    #: For each piece, its key and the hashes of its samples.
    keys: list[str]
    digests: list[bytes]
    faults: list[tuple[str, Fault]]
    #: The files or rows that were read, and those of them that were not decoded.
    count: int
    reused: int


def load_all(
    source: Source,
    load: Load,
    engine: Engine,
    cache: Cache,
    digests: Sequence[bytes] | None,
    scaled: Callable[[Schema], set[str]],
    one_size: bool,
) -> Loaded:
    """`digests` is each piece's, if there may be work to reuse. With `one_size`, a second image size is an error."""
    keys = [piece.key(own) for piece, own in zip(source.pieces, digests, strict=True)] if digests else []
    # A file that has moved was in a piece that is no more.
    holders = (
        cache.holders(sorted(set(cache.entries()) - set(map(cache.name, keys)))) if source.has_samples and keys else {}
    )
    run, sizes = os.urandom(6).hex(), dict[tuple[int, int], str]()

    def task(at: int, label: str) -> _Task:
        piece, own = source.pieces[at], digests[at] if digests else b""
        held = {each: holders[each] for each in apart(own) if each in holders} if holders else {}
        return _Task(piece, cache, piece.key(own) if digests else None, held, f"{run}-{label}-{at}")

    def results(places: Sequence[int], label: str) -> Iterator[tuple[int, tuple[Entry, int]]]:
        faults: list[tuple[Piece, Fault]] = []
        for at, (entry, reused) in zip(
            places, engine.map(label, _load, [task(at, label) for at in places]), strict=True
        ):
            if one_size:
                check_sizes(sizes, entry.chunks, source.pieces[at].folder)
            faults += [(source.pieces[at], fault) for fault in entry.findings.faults]
            if load.on_error == "fail" and len(faults) >= _ENOUGH:
                raise _bad_input(faults, "at least ", _SKIP)
            yield at, (entry, reused)

    first = dict(results(range(len(source.pieces)), "load"))
    again = source.settle([entry.findings for entry, _ in first.values()], scaled)
    final = first | dict(results(again, "retype"))
    # The next build will read a piece that was typed wrongly twice too, so both entries are kept.
    cache.keep_only(entry for entry, _ in (*first.values(), *final.values()))
    splits: dict[str, list[Rows]] = {}
    faults = []
    for piece, (entry, _) in zip(source.pieces, final.values(), strict=True):
        splits.setdefault(piece.split, []).extend(chunks.whole(cache.folder, chunk) for chunk in entry.chunks)
        faults += [(piece, fault) for fault in entry.findings.faults]
    count = sum(entry.findings.count for entry, _ in final.values())
    check_faults(faults, count, load)
    return Loaded(
        splits,
        next(iter(sizes), (1, 1)),
        [entry.key for entry, _ in first.values()],
        [entry.findings.digests for entry, _ in first.values()],
        [(piece.split, fault) for piece, fault in faults],
        count,
        sum(reused for _, reused in final.values()),
    )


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
