"""The last pass: each task transforms a run of rows and writes it as one part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zeromean.core.source import Conform, Engine
from zeromean.core.stage import ImageStage
from zeromean.formats import sink
from zeromean.plan.output import Output
from zeromean.plan.program import Program
from zeromean.plan.step import Step
from zeromean.record.manifest import File
from zeromean.run import chunks
from zeromean.run.chunks import Chunk, Rows
from zeromean.run.loading import check_sizes
from zeromean.system import storage

_MB = 1 << 20


class _Part(NamedTuple):
    location: str
    pieces: list[Rows]
    conform: Conform
    steps: Sequence[Step]
    output: Output


def _row_bytes(pieces: Sequence[Rows], output: Output) -> int:
    """The schema does not know how long text is, so the size of the loaded rows counts too."""
    loaded = sum(each.bytes for each in pieces) // sum(each.length for each in pieces)
    return max(output.row_bytes(), loaded // 2)


def _write(part: _Part) -> File:
    write, rows = part.output.write, sum(each.length for each in part.pieces)
    row_bytes = _row_bytes(part.pieces, part.output)
    # Each column of a batch has a cost of its own, so a wide table takes larger batches.
    batch_bytes = max(sink(write.format).BATCH_BYTES, min(4096 * len(part.output.schema), 32 * _MB))
    batches = chunks.resized(chunks.read(part.pieces, part.conform), max(batch_bytes // row_bytes, 1))
    with storage.create(part.location) as file:
        sink(write.format).write(
            file, map(Program(part.steps, part.output), batches), rows, part.output.schema, write.compression
        )
    return File(file.digest, file.size, rows)


def _edges(pieces: Sequence[Rows], output: Output) -> list[int]:
    """Where parts begin and end. By default there are enough to keep a machine busy, and about 1,000 at most."""
    rows, size = sum(each.length for each in pieces), output.write.shard_size
    row_bytes = _row_bytes(pieces, output)
    if size is not None:
        each = size if isinstance(size, int) else max((output.write.shard_bytes() or 0) // row_bytes, 1)
        return [*range(0, rows, each), rows]
    total = rows * row_bytes
    part_bytes = min(max(total // 16, 16 * _MB, 4096 * len(output.schema)), max(64 * _MB, total // 1024), 1024 * _MB)
    parts = min(-(-total // part_bytes), rows)
    even, ends = np.arange(parts + 1) * rows // parts, np.cumsum([0, *(each.length for each in pieces)])
    # An edge moves to the end of a chunk where one is near, which spares each side a sliver of a batch.
    nearest = ends[np.searchsorted((ends[:-1] + ends[1:]) / 2, even)]
    return sorted(set(np.where(2 * abs(nearest - even) * parts <= rows, nearest, even).tolist()))


def write_parts(
    splits: Mapping[str, Sequence[Rows]],
    lacking: Mapping[str, set[str]],
    conform: Conform,
    steps: Sequence[Step],
    output: Output,
    folder: str,
    engine: Engine,
) -> dict[str, File]:
    """Each split goes into a folder of its name, without the columns that it is `lacking`."""
    parts = {}
    for split, pieces in splits.items():
        own = replace(
            output,
            schema={name: column for name, column in output.schema.items() if name not in lacking.get(split, ())},
        )
        runs = chunks.cut(pieces, _edges(pieces, output))
        digits = max(5, len(str(len(runs) - 1)))  # so that the names sort in row order
        for at, run in enumerate(runs):
            name = f"{split}/part-{at:0{digits}}.{output.write.format}".removeprefix("/")
            parts[name] = _Part(f"{folder}/{name}", run, conform, steps, own)
    return dict(zip(parts, engine.map("write", _write, list(parts.values())), strict=True))


def _reshape(task: tuple[list[Rows], Conform, Sequence[Step], str, str]) -> list[Chunk]:
    pieces, conform, steps, folder, stem = task
    return chunks.store(folder, stem, map(Program(steps), chunks.read(pieces, conform)))


def reshape(
    splits: Mapping[str, Sequence[Rows]], steps: Sequence[Step], conform: Conform, engine: Engine, scratch: str
) -> tuple[dict[str, list[Rows]], tuple[Step, ...], tuple[int, int]]:
    """Runs the steps up to the last image stage, since parts can be cut only once the rows and their size are known.

    Returns the new rows, the steps that remain, and the image size.
    """
    count = max(at + 1 for at, step in enumerate(steps) if isinstance(step.stage, ImageStage))
    owners = [(split, rows) for split, pieces in splits.items() for rows in pieces]
    tasks = [([rows], conform, steps[:count], scratch, f"reshaped-{at}") for at, (_, rows) in enumerate(owners)]
    result: dict[str, list[Rows]] = {split: [] for split in splits}
    sizes: dict[tuple[int, int], str] = {}
    for (split, _), stored in zip(owners, engine.map("reshape", _reshape, tasks), strict=True):
        check_sizes(sizes, stored)
        result[split] += [chunks.whole(scratch, chunk) for chunk in stored]
    return result, tuple(steps[count:]), next(iter(sizes))
