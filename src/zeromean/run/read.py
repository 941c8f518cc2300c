"""The pass that reads the input's table: each piece is parsed or taken from the cache, and the types are settled."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from zeromean.core.batch import Batch
from zeromean.core.errors import ZeromeanError, listed
from zeromean.core.hashing import digest_of
from zeromean.core.source import Fault, Findings, Piece
from zeromean.record.params import options_of
from zeromean.run import chunks, faults, keys
from zeromean.run.cache import Cache, CachedPiece
from zeromean.run.job import Job

#: What `stats` and `init` make of a piece's batches, in place of storing them.
Summarize = Callable[[Iterator[Batch]], Any]


class Outcome(NamedTuple):
    """What a task of the `read` or the `decode` pass returns."""

    piece: CachedPiece
    #: How many of its rows came from the cache.
    reused: int = 0
    summary: Any = None


class _Task(NamedTuple):
    piece: Piece
    key: str | None
    cache: Cache
    #: Where the chunks go, and how their names start.
    folder: str
    stem: str
    summarize: Summarize | None

    def __str__(self) -> str:
        return str(self.piece)


def _read(task: _Task) -> Outcome:
    cached = task.cache.get(task.key) if task.key and not task.summarize else None
    if cached:
        return Outcome(cached, cached.findings.count)
    findings = Findings()
    batches = (batch for batch, _ in task.piece.read(findings))
    if task.summarize:
        return Outcome(CachedPiece("", findings, []), summary=task.summarize(batches))
    piece = CachedPiece(task.key or "", findings, chunks.store(task.folder, task.stem, batches))
    if task.key:
        task.cache.put(piece)
    return Outcome(piece)


def keys_of(job: Job) -> list[str | None]:
    """Each piece's cache key. For a table that names files it covers load's options, which the recipe then omits."""
    options = options_of(job.pipeline.entries[0]) if job.source.file_columns else None
    return [key and digest_of(key, options) for key in (piece.key() for piece in job.source.pieces)]


def run(job: Job, summarize: Summarize | None = None, as_numbers: Callable[..., set[str]] | None = None) -> list[Any]:
    """Reads every piece, and again those that were read with a type that the other pieces contradict.

    Args:
        summarize: Is applied to each piece in place of storing it. Its results are returned.
        as_numbers: Picks the columns that must hold numbers, in place of the plan. The caller then checks the faults.
    """
    source, first_keys = job.source, keys_of(job)
    job.folders = {piece.split: piece.folder for piece in source.pieces}
    first = _read_pieces(job, range(len(source.pieces)), "load", summarize)
    findings = [outcome.piece.findings for outcome in first.values()]
    proposed = source.propose(findings)
    numeric = as_numbers(proposed) if as_numbers else job.planned(proposed).reads(as_numbers=True, choosing=True)
    final = first | _read_pieces(job, source.settle(findings, numeric), "retype", summarize)
    # The next build will read a piece that was typed wrongly twice too, so the cache keeps both.
    job.cached += [outcome.piece for outcome in (*first.values(), *final.values()) if outcome.piece.key]
    job.table_keys, job.notes = list(first_keys), list(source.notes)

    reading = chunks.Reading(
        source.types, keys.key_columns(source.schema), source.numbers_in_text, keys.fold_columns(source.schema)
    )
    for piece, (cached, reused, _) in zip(source.pieces, final.values(), strict=True):
        folder = job.cache.folder if cached.key else job.scratch
        job.splits.setdefault(piece.split, []).extend(chunks.whole(folder, chunk, reading) for chunk in cached.chunks)
        job.faults += [(piece.split, fault) for fault in cached.findings.faults]
        job.count += cached.findings.count
        job.reused += reused
    job.decoded = job.count - job.reused
    if not source.file_columns:
        job.cache.keep_only(job.cached)
    if not as_numbers:
        faults.check_faults(job)
        settle_plan(job)
    return [outcome.summary for outcome in final.values()]


def _read_pieces(job: Job, numbers: Sequence[int], label: str, summarize: Summarize | None) -> dict[int, Outcome]:
    if not numbers:
        return {}
    pieces, piece_keys = job.source.pieces, keys_of(job)
    run_name, tasks = os.urandom(6).hex(), []
    for number in numbers:
        folder = job.cache.folder if piece_keys[number] else job.scratch
        tasks.append(_Task(pieces[number], piece_keys[number], job.cache, folder, f"{run_name}-{number}", summarize))
    outcomes, found = {}, list[tuple[str, Fault]]()
    for number, outcome in zip(numbers, job.engine.map(label, _read, tasks), strict=True):
        outcomes[number] = outcome
        if not summarize:
            found += [(pieces[number].split, fault) for fault in outcome.piece.findings.faults]
            faults.stop_at_many(job, found)
    return outcomes


def settle_plan(job: Job) -> None:
    """Plans again, now that the schema of all the data is known."""
    if not any(job.splits.values()):
        raise ZeromeanError(
            "the input has no rows.", "Check the path and the options.", place=str(job.pipeline.entries[0])
        )
    job.plan = job.planned(job.source.schema)
    if job.saved and job.plan.ready:
        unfitted = [name for step in job.plan.ready for name in step.names]
        raise ZeromeanError(
            f"the saved fit has nothing for {listed(unfitted)}.",
            "Give them their earlier types, with `types` in load.",
            names_option=True,
        )
