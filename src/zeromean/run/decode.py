"""The pass that turns file columns into tensors. Content that an earlier build decoded is taken from the cache."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from math import ceil
from typing import Any, NamedTuple

import msgspec
import numpy as np

from zeromean.core.batch import CONTENT, LINE, Batch, concatenate
from zeromean.core.errors import listed
from zeromean.core.hashing import split_digests
from zeromean.core.source import FileSet, Findings, Input
from zeromean.core.stage import Geometry, RowStage
from zeromean.geometry.chain import Chain
from zeromean.geometry.sample import Sample, from_batch
from zeromean.readers.decoding.file_rows import FileRows, file_names
from zeromean.readers.decoding.row_decoder import RowDecoder
from zeromean.readers.decoding.tensor_survey import TensorSurvey
from zeromean.readers.images.pairing import plain
from zeromean.run import chunks, faults, read
from zeromean.run.cache import Cache, CachedPiece, FileIndex
from zeromean.run.chunks import Rows
from zeromean.run.job import Job
from zeromean.run.read import Outcome, Summarize

_PIECE_BYTES, _PIECE_ROWS, _LEAST_PIECES = 8 << 20, 1024, 32


class FilePiece(NamedTuple):
    """The rows whose files one task reads."""

    split: str
    folder: str
    rows: list[Rows]
    file_sets: dict[str, FileSet]
    typical_bytes: int
    #: The table's columns that the task needs.
    names: list[str]
    #: The rows themselves, for a worker that cannot reach their chunks.
    carried: Batch | None = None

    def _table(self) -> Batch:
        return concatenate(list(chunks.read(self.rows, self.names))) if self.carried is None else self.carried

    def opened(self) -> FileRows:
        return FileRows(self._table(), self.file_sets, self.typical_bytes)

    def carrying_its_rows(self) -> "FilePiece":
        table = self._table()
        return self._replace(carried=table.take(np.arange(len(table))))  # a slice would travel with its whole chunk

    def __str__(self) -> str:
        return listed((self.folder + name for name in _names(self.rows, next(iter(self.file_sets)))), 64)


def _names(rows: Sequence[Rows], column: str) -> list[str]:
    return [name for batch in chunks.read(rows, [column]) for name in file_names(batch.columns[column])]


def pieces_of(job: Job) -> list[FilePiece]:
    """Cuts the rows into pieces. The cuts do not depend on the workers, and train's do not depend on other splits."""
    if job.file_pieces:
        return job.file_pieces
    # The fingerprint must cover which rows were left out before decoding.
    job.table_keys += [repr(job.dropped), [fault for _, fault in job.faults]]
    source, train_rows = job.source, chunks.count(next(iter(job.splits.values())))
    for split, pieces in job.splits.items():
        total = chunks.count(pieces)
        if not total:
            continue
        file_sets, typical = source.files[split], _typical_bytes(pieces, source.files[split])
        most = ceil((train_rows if split == "train" else job.count) / _LEAST_PIECES)
        step = max(min(most, _PIECE_ROWS, _PIECE_BYTES // max(typical, 1)), 1)
        runs = chunks.cut(pieces, [*range(0, total, step), total]) if source.divisible else [[rows] for rows in pieces]
        names = [name for name in (*source.types, LINE) if name in file_sets or name not in source.file_columns]
        for rows in runs:
            needed = {column: files.only(_LazyNames(rows, column)) for column, files in file_sets.items()}
            job.file_pieces.append(FilePiece(split, job.folders[split], rows, needed, typical, names))
    return job.file_pieces


class _LazyNames(Sequence[str]):
    """File names that are read only when they are used. Most file sets never ask for them."""

    def __init__(self, rows: list[Rows], column: str) -> None:
        self._rows, self._column = rows, column

    def __iter__(self) -> Iterator[str]:
        return iter(_names(self._rows, self._column))

    def __len__(self) -> int:
        return chunks.count(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]


def _typical_bytes(pieces: list[Rows], file_sets: dict[str, FileSet]) -> int:
    """The mean size of about eight files of the first file column."""
    column, files = next(iter(file_sets.items()))
    total, sizes = chunks.count(pieces), []
    for row in range(0, total, total // 8 + 1):
        with suppress(OSError):  # the read will name the file
            sizes.append(files.size(_names(chunks.cut(pieces, [row, row + 1])[0], column)[0]))
    return sum(sizes) // max(len(sizes), 1)


def hash_piece(piece: FilePiece) -> tuple[str, bytes]:
    """The piece's cache key and the hashes of its files. Nothing is decoded."""
    rows = piece.opened()
    digests = rows.digests()
    return rows.key(digests), digests


def file_inputs(job: Job) -> Iterator[Input]:
    """Every file that a row names, with its hash. The first file column's go by split, and the rest by column."""
    for piece, (_, digests) in zip(job.file_pieces, job.hashes or (), strict=True):
        hashes, width = split_digests(digests), len(piece.file_sets)
        for number, column in enumerate(piece.file_sets):
            names = _names(piece.rows, column)
            if not "".join(names).isascii():
                names = list(map(plain, names))
            yield from zip(repeat(column if number else piece.split), names, hashes[number::width])


class _Task(NamedTuple):
    piece: FilePiece
    decoder: RowDecoder
    cache: Cache
    #: Its cache key. None if the cache is empty, since the files were then not hashed beforehand.
    key: str | None
    #: The hashes of its files, likewise.
    digests: bytes
    #: The keys of earlier pieces that held some of its files.
    holders: list[str]
    stem: str
    summarize: Summarize | None

    def __str__(self) -> str:
        return str(self.piece)


class _CachedSamples:
    """Looks up decoded samples by their files' hashes. It holds one cached piece, as neighbours mostly share one."""

    def __init__(self, task: _Task) -> None:
        self._task, self._key, self.count = task, "", 0
        self._holders = task.cache.files_of(task.holders) if task.holders else {}
        hashes, width = split_digests(task.digests), len(task.piece.file_sets)
        by_row = enumerate(hashes[start : start + width] for start in range(0, len(hashes), width))
        #: The rows whose files are all in those pieces, each with their hashes.
        self.rows = {row: "".join(own) for row, own in by_row if self._holders.keys() >= set(own)}
        #: By content and then by tile, which keeps one set of tiles where two rows have the same content.
        self._samples: dict[str, dict[str, Sample]] = {}

    def __call__(self, digests: str) -> list[Sample] | None:
        key = self._holders.get(digests[:32])  # by the row's first file
        if key is None:
            return None
        if key != self._key:
            self._key, self._samples = key, {}
            for batch in self._batches(key):
                decoded = [name for name in batch.columns if name in self._task.decoder.outputs]
                for content, sample in zip(batch.columns[CONTENT].to_pylist(), from_batch(batch, decoded), strict=True):
                    self._samples.setdefault(content, {}).setdefault(sample.place, sample)
        if digests in self._samples:
            self.count += 1
        return list(self._samples.get(digests, {}).values())

    def _batches(self, key: str) -> Iterator[Batch]:
        cache = self._task.cache
        cached = cache.get(key)
        return chunks.read(chunks.whole(cache.folder, chunk) for chunk in (cached.chunks if cached else ()))


def _decode(task: _Task) -> Outcome:
    cached = task.cache.get(task.key) if task.key else None
    if cached:
        return Outcome(cached, cached.findings.count)
    rows, findings, cached_samples = task.piece.opened(), Findings(), _CachedSamples(task)
    batches = rows.decode(task.decoder, findings, cached_samples, cached_samples.rows)
    if task.summarize:
        return Outcome(CachedPiece("", findings, []), summary=task.summarize(batches))
    stored = chunks.store(task.cache.folder, task.stem, batches)
    # The key is computed again, since a file may have changed since it was hashed.
    piece = CachedPiece(rows.key(findings.digests), findings, stored)
    task.cache.put(piece)
    return Outcome(piece, cached_samples.count)


def _tasks(job: Job, outdated: FileIndex, summarize: Summarize | None) -> list[_Task]:
    pieces, run_name, files = pieces_of(job), os.urandom(6).hex(), job.source.file_columns
    schema = job.saved.params.loaded if job.saved else job.source.schema
    columns = {name: column for name, column in schema.items() if name in files or column.follows in files}
    decoder = RowDecoder(job.pipeline.load, columns, Chain(job.plan.early, not job.applies), job.saved is not None)
    hashes: Sequence[tuple[str | None, bytes]] = job.hashes or [(None, b"")] * len(pieces)
    tasks = []
    for number, (piece, (key, digests)) in enumerate(zip(pieces, hashes, strict=True)):
        holders = outdated.pieces_with(digests)
        tasks.append(_Task(piece, decoder, job.cache, key, digests, holders, f"{run_name}-{number}", summarize))
    return tasks


def run(job: Job, summarize: Summarize | None = None) -> list[Any]:
    """With `summarize`, stores nothing and returns each piece's summary. The images then need not be alike."""
    # A file that has moved, or whose row was edited, may still be found in an outdated piece.
    outdated = job.cache.outdated([key for key, _ in job.hashes]) if job.hashes else FileIndex([])
    tasks, survey, outcomes = _tasks(job, outdated, summarize), TensorSurvey(), []
    last_reader = {key: task for task in tasks for key in task.holders}
    # A later stage may yet give the pictures one size, or drop those that differ.
    later = [step for step in job.plan.steps if step.stage_index not in job.plan.before_decoding]
    is_final = not any(isinstance(step.stage, Geometry | RowStage) for step in later)
    for task, outcome in zip(tasks, job.engine.map("decode", _decode, tasks), strict=True):
        outcomes.append(outcome)
        job.faults += [(task.piece.split, fault) for fault in outcome.piece.findings.faults]
        if not summarize:
            found = msgspec.msgpack.decode(outcome.piece.findings.evidence, type=TensorSurvey)
            survey.merge(found, task.piece.folder, is_train=task.piece.split == "train")
            if is_final:
                survey.check_one_size(job.source.schema)
            faults.stop_at_many(job, job.faults)
            # They go as soon as they are copied, so that a rebuild does not hold the cache twice.
            for key in task.holders:
                if last_reader[key] is task:
                    job.cache.remove([job.cache.name(key), *outdated.chunks[key]])
    if not summarize:
        _adopt(job, [outcome.piece for outcome in outcomes], survey)
        job.reused = sum(outcome.reused for outcome in outcomes)
        job.decoded = sum(outcome.piece.findings.count for outcome in outcomes) - job.reused
        job.sizes = survey.first_sizes() if is_final else None
    return [outcome.summary for outcome in outcomes]


def _adopt(job: Job, decoded: list[CachedPiece], survey: TensorSurvey) -> None:
    """Settles the tensors' types, and replaces the job's rows with the decoded ones."""
    job.cache.keep_only([*job.cached, *decoded])
    faults.check_faults(job)
    job.hashes = [(piece.key, piece.findings.digests) for piece in decoded]
    source, saved = job.source, job.saved.params.loaded if job.saved else {}
    types = {name: source.types.get(name) for name in source.schema} | dict.fromkeys(source.file_columns)
    for name in survey.kinds:
        source.schema[name], types[name] = survey.settled(name, source.schema[name], saved.get(name))
    reading = job.file_pieces[0].rows[0].reading._replace(types=types)
    job.splits = {split: [] for split in job.splits}
    for piece, cached in zip(job.file_pieces, decoded, strict=True):
        job.splits[piece.split] += [chunks.whole(job.cache.folder, chunk, reading) for chunk in cached.chunks]
    read.settle_plan(job)
